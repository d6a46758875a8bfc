#include "output.hpp"

#include <cerrno>
#include <chrono>
#include <fstream>
#include <system_error>
#include <vector>

namespace shallow_water {
namespace {

// `offset` is where in each cell the values lie: 0.5 at the centre, 0 on the lower face.
void add_axis(millrace::Streams& streams, const std::string& name, char axis, std::int64_t length,
              double offset) {
  std::vector<double> positions;
  for (std::int64_t i = 0; i < length; ++i) {
    positions.push_back((static_cast<double>(i) + offset) * cell_size);
  }
  auto coordinate = streams.coordinate(name, {name}, {length}, positions);
  coordinate.set_attribute("standard_name",
                           axis == 'X' ? "projection_x_coordinate" : "projection_y_coordinate");
  coordinate.set_attribute("units", "m");
  coordinate.set_attribute("axis", axis);
}

millrace::Field add_field(millrace::Streams& streams, const char* name, const millrace::Grid& grid,
                          const char* standard_name, const char* units) {
  auto field = streams.field(name, grid);
  field.set_attribute("standard_name", standard_name);
  field.set_attribute("units", units);
  return field;
}

std::string date_of(const Ocean& ocean) {
  using namespace std::chrono;
  const int hour = ocean.step / steps_per_hour;
  const year_month_day day = sys_days(2000y / 1 / 1) + days(hour / 24);
  return std::to_string(int{day.year()}) + "-" + std::to_string(unsigned{day.month()}) + "-" +
         std::to_string(unsigned{day.day()}) + " " + std::to_string(hour % 24) + ":00";
}

}  // namespace

millrace::Decomposition decompose(millrace::Connection& io, const Tile& tile) {
  const millrace::Box box{
      .start = {tile.first_row, tile.first_column}, .count = {tile.rows, tile.columns}, .halo = {1, 1}};
  return io.decomposition({tile.ny, tile.nx}, box);
}

History::History(millrace::Connection& io, const std::filesystem::path& stream_file,
                 const std::filesystem::path& directory, const std::filesystem::path& restart,
                 const millrace::Decomposition& cells, const Ocean& ocean)
    : streams_(io.streams(stream_file,
                          {.start = date_of(ocean), .keys = {{"output", directory}}, .restart = restart})),
      eta_(add_field(streams_, "eta", streams_.grid(cells, {"y", "x"}), "sea_surface_height_above_geoid",
                     "m")),
      u_(add_field(streams_, "u", streams_.grid(cells, {"y", "x_face"}), "barotropic_sea_water_x_velocity",
                   "m s-1")),
      v_(add_field(streams_, "v", streams_.grid(cells, {"y_face", "x"}), "barotropic_sea_water_y_velocity",
                   "m s-1")) {
  streams_.set_attribute("title", "Geostrophic adjustment of a mound of water");
  streams_.set_attribute("source", "Millrace's shallow-water example");
  add_axis(streams_, "y", 'Y', cells.shape()[0], 0.5);
  add_axis(streams_, "x", 'X', cells.shape()[1], 0.5);
  add_axis(streams_, "y_face", 'Y', cells.shape()[0], 0);
  add_axis(streams_, "x_face", 'X', cells.shape()[1], 0);
}

void History::send(const Ocean& ocean) {
  eta_.send(ocean.eta);
  u_.send(ocean.u);
  v_.send(ocean.v);
}

void write_stream_file(const std::filesystem::path& path, const std::string& format) {
  std::ofstream file(path);
  file << R"([[stream]]
file = "{output}/history.nc"
every = "1 hour"
operation = "instant"
initial = true
fields = ["eta", "u", "v"]
format = ")"
       << format << R"("

[[stream]]
file = "{output}/means.nc"
every = "6 hours"
operation = "mean"
fields = ["eta", "u", "v", { name = "eta_max", from = "eta", operation = "maximum" }]
format = ")"
       << format << "\"\n";
  file.close();
  if (!file) {
    throw std::system_error(errno, std::generic_category(), "cannot write '" + path.string() + "'");
  }
}

millrace::Pending write_checkpoint(millrace::Connection& io, const std::filesystem::path& path,
                                   millrace::Format format, const millrace::Decomposition& cells,
                                   const Ocean& ocean) {
  auto file = io.create(path, {.format = format});
  const auto y = file.add_dimension("y", cells.shape()[0]);
  const auto x = file.add_dimension("x", cells.shape()[1]);
  auto step = file.add_variable<int>("step");
  auto eta = file.add_variable<double>("eta", {y, x});
  auto u = file.add_variable<double>("u", {y, x});
  auto v = file.add_variable<double>("v", {y, x});

  step.put_all(ocean.step);
  eta.write(cells, ocean.eta);
  u.write(cells, ocean.u);
  v.write(cells, ocean.v);
  return file.close_async();
}

void read_checkpoint(millrace::Connection& io, const std::filesystem::path& path,
                     const millrace::Decomposition& cells, Ocean& ocean) {
  auto file = io.open(path);
  ocean.step = file.variable("step").get_all<int>().at(0);
  file.variable("eta").read(cells, ocean.eta);
  file.variable("u").read(cells, ocean.u);
  file.variable("v").read(cells, ocean.v);
  file.close();
  ocean.exchange_halos();
}

}  // namespace shallow_water
