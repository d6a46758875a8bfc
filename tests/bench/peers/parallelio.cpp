// Settings: rearranger=box|subset, tasks=N, and async=1 to give the I/O tasks ranks of their own.
// It builds unchanged against ParallelIO and against our compatible layer. Failures abort, by default.
#include <mpi.h>
#include <pio.h>

#include "driver.hpp"

namespace peers {
namespace {

class ParallelIo : public Library {
 public:
  explicit ParallelIo(const Settings& settings)
      : rearranger_(settings.at("rearranger") == "box" ? PIO_REARR_BOX : PIO_REARR_SUBSET) {
    int size = 0;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const int tasks = std::stoi(settings.at("tasks"));
    if (settings.contains("async")) {
      int computing = size - tasks;
      ranks_ = MPI_COMM_NULL;
      PIOc_init_async(MPI_COMM_WORLD, tasks, nullptr, 1, &computing, nullptr, nullptr, &ranks_, rearranger_,
                      &system_);
    } else {
      PIOc_Init_Intracomm(MPI_COMM_WORLD, tasks, size / tasks, 0, rearranger_, &system_);
    }
  }

  MPI_Comm ranks() const override { return ranks_; }

  void decompose(const Workload& workload) override {
    for (const Field& field : workload.fields) {
      const Map& map = workload.maps[field.map];
      const auto [entry, fresh] = maps_.try_emplace({field.map, field.width});
      if (fresh && !map.whole) {
        const std::vector<int> shape(map.shape.begin(), map.shape.end());
        const std::vector<PIO_Offset> indices(map.indices.begin(), map.indices.end());
        PIOc_init_decomp(system_, type_of(field), static_cast<int>(shape.size()), shape.data(),
                         static_cast<int>(indices.size()), indices.data(), &entry->second, rearranger_,
                         nullptr, nullptr);
      }
    }
  }

  void create(const std::string& path, const Workload& workload) override {
    variables_.clear();
    int type = PIO_IOTYPE_PNETCDF;
    PIOc_createfile(system_, &file_, &type, path.c_str(), PIO_CLOBBER | PIO_64BIT_DATA);
    int time = 0;
    PIOc_def_dim(file_, "time", PIO_UNLIMITED, &time);
    std::vector<std::vector<int>> axes(workload.maps.size());
    for (std::size_t map = 0; map < axes.size(); ++map) {
      for (const std::int64_t length : workload.maps[map].shape) {
        const std::string name = dimension_name(map, axes[map].size());
        PIOc_def_dim(file_, name.c_str(), length, &axes[map].emplace_back());
      }
    }
    for (const Field& field : workload.fields) {
      std::vector<int> dimensions = axes[field.map];
      dimensions.insert(dimensions.begin(), field.records ? 1 : 0, time);
      PIOc_def_var(file_, field.name.c_str(), type_of(field), static_cast<int>(dimensions.size()),
                   dimensions.data(), &variables_.emplace_back());
      for (int number = 0; number < field.attributes; ++number) {
        PIOc_put_att_text(file_, variables_.back(), attribute_name(number).c_str(),
                          static_cast<PIO_Offset>(attribute_text.size()), attribute_text.c_str());
      }
    }
    PIOc_enddef(file_);
  }

  void write(const Workload& workload, std::size_t number, int record, void* values) override {
    const Field& field = workload.fields[number];
    const auto length = static_cast<PIO_Offset>(workload.maps[field.map].indices.size());
    if (workload.maps[field.map].whole) {
      const std::vector<PIO_Offset> start{record, 0};
      const std::vector<PIO_Offset> count{1, length};
      const int skipped = field.records ? 0 : 1;
      PIOc_put_vara(file_, variables_[number], start.data() + skipped, count.data() + skipped, values);
      return;
    }
    if (field.records) {
      PIOc_setframe(file_, variables_[number], record);
    }
    PIOc_write_darray(file_, variables_[number], maps_.at({field.map, field.width}), length, values, nullptr);
  }

  void open(const std::string& path, const Workload& workload) override {
    open_as(PIO_NOWRITE, path, workload);
  }

  void open_to_append(const std::string& path, const Workload& workload) override {
    open_as(PIO_WRITE, path, workload);
  }

  void read(const Workload& workload, std::size_t number, int record, void* values) override {
    const Field& field = workload.fields[number];
    const auto length = static_cast<PIO_Offset>(workload.maps[field.map].indices.size());
    if (workload.maps[field.map].whole) {
      const std::vector<PIO_Offset> start{record, 0};
      const std::vector<PIO_Offset> count{1, length};
      const int skipped = field.records ? 0 : 1;
      PIOc_get_vara(file_, variables_[number], start.data() + skipped, count.data() + skipped, values);
      return;
    }
    if (field.records) {
      PIOc_setframe(file_, variables_[number], record);
    }
    PIOc_read_darray(file_, variables_[number], maps_.at({field.map, field.width}), length, values);
  }

  void sync() override { PIOc_sync(file_); }
  void close() override { PIOc_closefile(file_); }
  void finish() override { PIOc_free_iosystem(system_); }

 private:
  static int type_of(const Field& field) { return field.width == 8 ? PIO_DOUBLE : PIO_FLOAT; }

  void open_as(int mode, const std::string& path, const Workload& workload) {
    variables_.clear();
    int type = PIO_IOTYPE_PNETCDF;
    PIOc_openfile(system_, &file_, &type, path.c_str(), mode);
    for (const Field& field : workload.fields) {
      PIOc_inq_varid(file_, field.name.c_str(), &variables_.emplace_back());
    }
  }

  int rearranger_;
  MPI_Comm ranks_ = MPI_COMM_WORLD;
  int system_ = 0;
  int file_ = 0;
  std::map<std::pair<std::size_t, std::size_t>, int> maps_;  // by map and width
  std::vector<int> variables_;
};

}  // namespace

std::unique_ptr<Library> start(const Settings& settings) {
  return std::make_unique<ParallelIo>(settings);
}

}  // namespace peers
