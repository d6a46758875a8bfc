#include "output.hpp"

#include <string>
#include <vector>

namespace shallow_water {
namespace {

// `offset` is where in each cell the values lie: 0.5 at the centre, 0 on the lower face.
millrace::Dimension add_axis(millrace::File& file, const std::string& name, char axis, int length,
                             double offset) {
  auto dimension = file.add_dimension(name, length);
  auto coordinate = file.add_variable<double>(name, {dimension});
  coordinate.set_attribute("standard_name",
                           axis == 'X' ? "projection_x_coordinate" : "projection_y_coordinate");
  coordinate.set_attribute("units", "m");
  coordinate.set_attribute("axis", axis);

  std::vector<double> positions(length);
  for (int i = 0; i < length; ++i) {
    positions[i] = (i + offset) * cell_size;
  }
  coordinate.put_all(positions);
  return dimension;
}

millrace::Dimension add_time(millrace::File& file) {
  auto dimension = file.add_dimension("time", millrace::unlimited);
  auto time = file.add_variable<double>("time", {dimension});
  time.set_attribute("standard_name", "time");
  time.set_attribute("units", "hours since 2000-01-01 00:00:00");
  time.set_attribute("calendar", "standard");
  time.set_attribute("axis", "T");
  return dimension;
}

void add_field(millrace::File& file, const char* name, const std::vector<millrace::Dimension>& dimensions,
               const char* standard_name, const char* units) {
  auto field = file.add_variable<float>(name, dimensions);
  field.set_attribute("standard_name", standard_name);
  field.set_attribute("units", units);
}

}  // namespace

millrace::Decomposition decompose(millrace::Connection& io, const Tile& tile) {
  const millrace::Box box{
      .start = {tile.first_row, tile.first_column}, .count = {tile.rows, tile.columns}, .halo = {1, 1}};
  return io.decomposition({tile.ny, tile.nx}, box);
}

History::History(millrace::Connection& io, const std::filesystem::path& path, millrace::Format format,
                 const Tile& tile)
    : file_(io.create(path, {.format = format})) {
  file_.check();  // a missing directory should stop the run now, not at its end
  file_.set_attribute("Conventions", "CF-1.8");
  file_.set_attribute("title", "Geostrophic adjustment of a mound of water");
  file_.set_attribute("source", "Millrace's shallow-water example");

  const auto time = add_time(file_);
  const auto y = add_axis(file_, "y", 'Y', tile.ny, 0.5);
  const auto x = add_axis(file_, "x", 'X', tile.nx, 0.5);
  const auto y_face = add_axis(file_, "y_face", 'Y', tile.ny, 0);
  const auto x_face = add_axis(file_, "x_face", 'X', tile.nx, 0);
  add_field(file_, "eta", {time, y, x}, "sea_surface_height_above_geoid", "m");
  add_field(file_, "u", {time, y, x_face}, "barotropic_sea_water_x_velocity", "m s-1");
  add_field(file_, "v", {time, y_face, x}, "barotropic_sea_water_y_velocity", "m s-1");
}

void History::append(const millrace::Decomposition& cells, const Ocean& ocean) {
  file_.variable("time").put_all(static_cast<double>(ocean.step) / steps_per_hour, {.start = {records_}});
  file_.variable("eta").write(cells, ocean.eta, records_);
  file_.variable("u").write(cells, ocean.u, records_);
  file_.variable("v").write(cells, ocean.v, records_);
  ++records_;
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
