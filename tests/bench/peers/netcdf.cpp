// netCDF-C's parallel API, collective, for workloads of one map in which each rank holds an equal box of
// doubles. A box is a chunk. Optional setting: deflate=LEVEL, with shuffling.
#include <mpi.h>
#include <netcdf.h>
#include <netcdf_par.h>

#include <stdexcept>

#include "driver.hpp"

namespace peers {
namespace {

void check(int status) {
  if (status != NC_NOERR) {
    throw std::runtime_error(nc_strerror(status));
  }
}

class Netcdf : public Library {
 public:
  explicit Netcdf(const Settings& settings)
      : level_(settings.contains("deflate") ? std::stoi(settings.at("deflate")) : 0) {}

  void decompose(const Workload& workload) override {
    const Map& map = workload.maps.at(0);
    start_.assign(map.shape.size() + 1, 0);
    count_.assign(map.shape.size() + 1, 1);
    std::int64_t first = map.indices.front();
    std::int64_t last = map.indices.back();
    for (std::size_t axis = map.shape.size(); axis > 0; --axis) {
      const std::int64_t length = map.shape[axis - 1];
      start_[axis] = first % length;
      count_[axis] = last % length - first % length + 1;
      first /= length;
      last /= length;
    }
  }

  void create(const std::string& path, const Workload& workload) override {
    variables_.clear();
    check(nc_create_par(path.c_str(), NC_NETCDF4, MPI_COMM_WORLD, MPI_INFO_NULL, &file_));
    check(nc_set_fill(file_, NC_NOFILL, nullptr));
    std::vector<int> axes(1);
    check(nc_def_dim(file_, "time", NC_UNLIMITED, axes.data()));
    for (const std::int64_t length : workload.maps[0].shape) {
      const std::string name = dimension_name(0, axes.size() - 1);
      check(nc_def_dim(file_, name.c_str(), length, &axes.emplace_back()));
    }
    for (const Field& field : workload.fields) {
      int& variable = variables_.emplace_back();
      check(nc_def_var(file_, field.name.c_str(), NC_DOUBLE, static_cast<int>(axes.size()), axes.data(),
                       &variable));
      check(nc_def_var_chunking(file_, variable, NC_CHUNKED, count_.data()));
      if (level_ > 0) {
        check(nc_def_var_deflate(file_, variable, 1, 1, level_));
      }
      check(nc_var_par_access(file_, variable, NC_COLLECTIVE));
    }
    check(nc_enddef(file_));
  }

  void write(const Workload&, std::size_t field, int record, void* values) override {
    start_[0] = record;
    check(nc_put_vara(file_, variables_[field], start_.data(), count_.data(), values));
  }

  void open(const std::string& path, const Workload& workload) override {
    variables_.clear();
    check(nc_open_par(path.c_str(), NC_NOWRITE, MPI_COMM_WORLD, MPI_INFO_NULL, &file_));
    for (const Field& field : workload.fields) {
      check(nc_inq_varid(file_, field.name.c_str(), &variables_.emplace_back()));
      check(nc_var_par_access(file_, variables_.back(), NC_COLLECTIVE));
    }
  }

  void read(const Workload&, std::size_t field, int record, void* values) override {
    start_[0] = record;
    check(nc_get_vara(file_, variables_[field], start_.data(), count_.data(), values));
  }

  void close() override { check(nc_close(file_)); }

 private:
  int level_;
  int file_ = 0;
  std::vector<std::size_t> start_;
  std::vector<std::size_t> count_;
  std::vector<int> variables_;
};

}  // namespace

std::unique_ptr<Library> start(const Settings& settings) {
  return std::make_unique<Netcdf>(settings);
}

}  // namespace peers
