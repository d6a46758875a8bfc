// Settings: format, and optionally deflate=LEVEL. The rest comes from `millrace run`.
#include <millrace/mpi.hpp>

#include "driver.hpp"

namespace peers {
namespace {

const millrace::OpenOptions open_options{.read_ahead = true};

class Millrace : public Library {
 public:
  explicit Millrace(const Settings& settings)
      : io_(millrace::connect(MPI_COMM_WORLD)),
        format_(settings.at("format") == "netcdf4" ? millrace::Format::netcdf4 : millrace::Format::cdf5) {
    if (settings.contains("deflate")) {
      options_.compression = millrace::deflate(std::stoi(settings.at("deflate")));
    }
  }

  void decompose(const Workload& workload) override {
    for (const Map& map : workload.maps) {
      maps_.push_back(map.whole ? std::nullopt : std::optional(io_.decomposition(map.shape, map.indices)));
    }
  }

  void create(const std::string& path, const Workload& workload) override {
    variables_.clear();
    file_ = io_.create(path, {.format = format_});
    const millrace::Dimension time = file_->add_dimension("time", millrace::unlimited);
    std::vector<std::vector<millrace::Dimension>> axes(workload.maps.size());
    for (std::size_t map = 0; map < axes.size(); ++map) {
      for (const std::int64_t length : workload.maps[map].shape) {
        axes[map].push_back(file_->add_dimension(dimension_name(map, axes[map].size()), length));
      }
    }
    for (const Field& field : workload.fields) {
      std::vector<millrace::Dimension> dimensions = axes[field.map];
      dimensions.insert(dimensions.begin(), field.records ? 1 : 0, time);
      variables_.push_back(file_->add_variable(field.name, type_of(field), dimensions, options_));
      for (int number = 0; number < field.attributes; ++number) {
        variables_.back().set_attribute(attribute_name(number), attribute_text);
      }
    }
  }

  void write(const Workload& workload, std::size_t number, int record, void* values) override {
    const Field& field = workload.fields[number];
    const millrace::Input input(type_of(field), values, workload.maps[field.map].indices.size());
    if (const auto& map = maps_[field.map]) {
      variables_[number].write(*map, input, field.records ? std::optional(record) : std::nullopt);
    } else {
      variables_[number].put_all(input,
                                 field.records ? millrace::Slab{.start = {record, 0}} : millrace::Slab{});
    }
  }

  void open(const std::string& path, const Workload& workload) override {
    variables_.clear();
    file_ = io_.open(path, open_options);
    for (const Field& field : workload.fields) {
      variables_.push_back(file_->variable(field.name));
    }
  }

  void read(const Workload& workload, std::size_t number, int record, void* values) override {
    const Field& field = workload.fields[number];
    const std::size_t count = workload.maps[field.map].indices.size();
    const millrace::Output output(type_of(field), values, count);
    if (const auto& map = maps_[field.map]) {
      variables_[number].read(*map, output, field.records ? std::optional(record) : std::nullopt);
    } else {
      const millrace::Slab one_record{.start = {record, 0}, .count = {1, static_cast<std::int64_t>(count)}};
      variables_[number].get_all(output, field.records ? one_record : millrace::Slab{});
    }
  }

  void close() override { file_->close(); }
  void finish() override { io_.finish(); }

 private:
  static millrace::Type type_of(const Field& field) {
    return field.width == 8 ? millrace::Type::float64 : millrace::Type::float32;
  }

  millrace::Connection io_;
  millrace::Format format_;
  millrace::VariableOptions options_;
  std::vector<std::optional<millrace::Decomposition>> maps_;
  std::optional<millrace::File> file_;
  std::vector<millrace::Variable> variables_;
};

}  // namespace

std::unique_ptr<Library> start(const Settings& settings) {
  return std::make_unique<Millrace>(settings);
}

}  // namespace peers
