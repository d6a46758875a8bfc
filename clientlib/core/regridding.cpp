#include "clientlib/core/regridding.hpp"

#include <algorithm>

#include "clientlib/core/internal.hpp"
#include "clientlib/core/states.hpp"
#include "proto/wire/codec.hpp"

namespace millrace::detail {

using proto::element_count;
using proto::Shape;

proto::WeightGrids Regridding::inspect(const std::shared_ptr<JobState>& job,
                                       const std::filesystem::path& path) {
  return proto::decode_grids(job->inspect(proto::Inspect::What::weight_file, path));
}

Regridding::Regridding(std::shared_ptr<JobState> job, const std::filesystem::path& path,
                       proto::WeightGrids grids, proto::Slab region, double min_area)
    : job_(std::move(job)), grids_(std::move(grids)), region_(std::move(region)) {
  const proto::LoadWeights call{.path = absolute_path(*job_, path), .region = region_, .min_area = min_area};
  const std::uint64_t number = job_->call(call).call;
  if (const std::optional<Error> failure = job_->await(number).error) {
    throw Error(*failure);
  }
  id_ = proto::WeightsId{number};
  if (!grids_.rectangular) {
    read_coordinates(path);
  }
}

// Each rank takes a block of the region's cells.
void Regridding::read_coordinates(const std::filesystem::path& path) {
  const std::uint64_t cells = element_count(region_.count);
  const std::uint64_t part = proto::divide_up(cells, job_->settings.size);
  const std::uint64_t first = std::min(cells, part * job_->settings.rank);
  File file = open_file(job_, path, {});
  for (const proto::GridVariable& variable : grids_.variables) {
    const bool is_bounds = variable.name.ends_with("_bnds");
    const std::uint64_t per_cell = is_bounds ? grids_.corners : 1;
    std::vector<std::int64_t> in_weight_file;
    std::vector<std::int64_t> in_output;
    for (std::uint64_t i = first * per_cell; i < std::min(cells, first + part) * per_cell; ++i) {
      const std::uint64_t cell = i / per_cell;
      const std::uint64_t y =
          region_.start.size() == 1 ? 0 : region_.start.front() + cell / region_.count.back();
      const std::uint64_t x = region_.start.back() + cell % region_.count.back();
      in_weight_file.push_back(
          static_cast<std::int64_t>((y * grids_.destination.back() + x) * per_cell + i % per_cell));
      in_output.push_back(static_cast<std::int64_t>(i));
    }
    std::vector<double> degrees(in_output.size());
    Decomposition whole_grid =
        derived_decomposition(job_, {element_count(grids_.destination) * per_cell}, in_weight_file);
    file.variable(variable.source).read(whole_grid, degrees);
    whole_grid.free();
    if (variable.radians) {
      std::ranges::transform(degrees, degrees.begin(), proto::degrees_of);
    }
    coordinates_.emplace(variable.name,
                         CoordinatePart{.cells = derived_decomposition(job_, {cells * per_cell}, in_output),
                                        .degrees = std::move(degrees)});
  }
  file.close();
}

// Moves each cell to (aggregator, plane, place in that aggregator's part of the source grid), as
// server/steps/regridded_writes.hpp explains.
Decomposition Regridding::decomposition(const Decomposition& source, proto::Range axes) const {
  const DecompositionState& map = Internal::state_of(source);
  const std::uint64_t cells = element_count(grids_.source);
  const std::uint64_t part = proto::divide_up(cells, job_->aggregators);
  const std::uint64_t planes = element_count(map.shape) / cells;
  const std::uint64_t inner = element_count(std::span(map.shape).subspan(axes.end));
  std::vector<std::int64_t> indices = client::indices_of(map.segments, map.shares, map.local_size);
  for (std::int64_t& index : indices) {
    if (index >= 0) {
      const std::uint64_t outer = static_cast<std::uint64_t>(index) / inner;
      const std::uint64_t cell = outer % cells;
      const std::uint64_t plane = outer / cells * inner + static_cast<std::uint64_t>(index) % inner;
      index = static_cast<std::int64_t>((cell / part * planes + plane) * part + cell % part);
    }
  }
  Shape regridded = map.shape;
  regridded.erase(regridded.begin() + static_cast<std::ptrdiff_t>(axes.begin),
                  regridded.begin() + static_cast<std::ptrdiff_t>(axes.end));
  regridded.insert(regridded.end(), lengths().begin(), lengths().end());
  return derived_decomposition(job_, {job_->aggregators, planes, part}, indices, id_, regridded);
}

void Regridding::regrid_stored(const File& from, File& to,
                               std::vector<proto::RegridStored::Record> records) const {
  FileState& target = Internal::state_of(to);
  for (const proto::RegridStored::Record& each : records) {
    target.schema.note_write(each.to, each.record, target.schema.record_shape(each.to));
  }
  job_->call(proto::RegridStored{
      .from = Internal::state_of(from).id, .to = target.id, .weights = id_, .records = std::move(records)});
  to.check();
}

void Regridding::write_coordinates(File& file) const {
  for (const proto::GridVariable& variable : grids_.variables) {
    if (!grids_.rectangular) {
      const CoordinatePart& part = coordinates_.at(variable.name);
      file.variable(variable.name).write(part.cells, part.degrees);
      continue;
    }
    const std::size_t axis = variable.name.starts_with("lat") ? 0 : 1;
    const std::size_t per_cell = variable.degrees.size() / grids_.destination[axis];
    file.variable(variable.name)
        .put_all(std::span(variable.degrees)
                     .subspan(region_.start[axis] * per_cell, region_.count[axis] * per_cell));
  }
}

void Regridding::free() {
  for (auto& [name, part] : coordinates_) {
    part.cells.free();
  }
  job_->call(proto::FreeWeights{id_});
}

}  // namespace millrace::detail
