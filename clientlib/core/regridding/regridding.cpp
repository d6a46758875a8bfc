#include "clientlib/core/regridding/regridding.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "clientlib/core/internal.hpp"
#include "clientlib/core/states.hpp"
#include "proto/wire/streams.hpp"

namespace millrace::detail {

using proto::element_count;
using proto::Shape;

proto::Range own_block(const JobState& job, std::uint64_t elements) {
  const std::uint64_t part = proto::divide_up(elements, job.settings.size);
  const std::uint64_t first = std::min(elements, part * job.settings.rank);
  return {.begin = first, .end = std::min(elements, first + part)};
}

Decomposition block_decomposition(const std::shared_ptr<JobState>& job, const Shape& shape) {
  const proto::Range block = own_block(*job, element_count(shape));
  std::vector<std::int64_t> indices(block.size());
  std::iota(indices.begin(), indices.end(), static_cast<std::int64_t>(block.begin));
  return derived_decomposition(job, shape, indices);
}

proto::WeightGrids Regridding::inspect(const std::shared_ptr<JobState>& job,
                                       const std::filesystem::path& path) {
  return proto::decode_grids(job->inspect(wire::Inspect::WEIGHT_FILE, path));
}

Regridding::Regridding(std::shared_ptr<JobState> job, const std::filesystem::path& path,
                       proto::WeightGrids grids, const wire::LoadWeights& request)
    : job_(std::move(job)), grids_(std::move(grids)), stored_(from_wire(request.stored())) {
  wire::Call call;
  *call.mutable_load_weights() = request;
  set_path(*call.mutable_load_weights(), *job_, path);
  const std::uint64_t number = job_->call(call).call;
  const client::Outbox::Result result = job_->await(number);
  if (result.error) {
    throw Error(*result.error);
  }
  digest_ = result.payload.text();
  id_ = proto::WeightsId{number};
  if (!grids_.rectangular) {
    read_coordinates(path);
  }
}

std::vector<double> Regridding::read_degrees(const std::shared_ptr<JobState>& job,
                                             const std::filesystem::path& path,
                                             const proto::GridVariable& variable, std::uint64_t size,
                                             std::span<const std::int64_t> cells) {
  std::vector<double> degrees(cells.size());
  File file = open_file(job, path, {});
  Decomposition whole_grid = derived_decomposition(job, {size}, cells);
  file.variable(variable.source).read(whole_grid, degrees);
  whole_grid.free();
  file.close();
  if (variable.radians) {
    std::ranges::transform(degrees, degrees.begin(), proto::degrees_of);
  }
  return degrees;
}

// Each rank takes a block of the stored cells.
void Regridding::read_coordinates(const std::filesystem::path& path) {
  const std::uint64_t cells = stored_.size();
  const proto::Range block = own_block(*job_, cells);
  for (const proto::GridVariable& variable : grids_.variables) {
    const bool is_bounds = variable.name.ends_with("_bnds");
    const std::uint64_t per_cell = is_bounds ? grids_.corners : 1;
    std::vector<std::int64_t> in_weight_file;
    std::vector<std::int64_t> in_output;
    for (std::uint64_t i = block.begin * per_cell; i < block.end * per_cell; ++i) {
      in_weight_file.push_back(
          static_cast<std::int64_t>(stored_.cell_of(i / per_cell) * per_cell + i % per_cell));
      in_output.push_back(static_cast<std::int64_t>(i));
    }
    std::vector<double> degrees =
        read_degrees(job_, path, variable, element_count(grids_.destination) * per_cell, in_weight_file);
    coordinates_.emplace(variable.name,
                         CoordinatePart{.cells = derived_decomposition(job_, {cells * per_cell}, in_output),
                                        .degrees = std::move(degrees)});
  }
}

// Moves each cell to (aggregator, plane, place in that aggregator's part of the source grid), as
// server/steps/files/regridded_writes.hpp explains.
Decomposition Regridding::decomposition(const Decomposition& source, const SourceLayout& layout) const {
  const proto::Range axes = layout.axes;
  const DecompositionState& map = Internal::state_of(source);
  const std::uint64_t cells = element_count(grids_.source);
  const std::uint64_t part = proto::divide_up(cells, job_->aggregators);
  const std::uint64_t planes = element_count(map.shape) / cells;
  const std::uint64_t inner = element_count(std::span(map.shape).subspan(axes.end));
  std::vector<std::int64_t> indices = client::indices_of(map.segments, map.shares, map.local_size);
  for (std::int64_t& index : indices) {
    if (index >= 0) {
      const std::uint64_t outer = static_cast<std::uint64_t>(index) / inner;
      const std::uint64_t cell = layout.order.source_cell(outer % cells);
      const std::uint64_t plane = outer / cells * inner + static_cast<std::uint64_t>(index) % inner;
      index = static_cast<std::int64_t>((cell / part * planes + plane) * part + cell % part);
    }
  }
  Shape regridded = map.shape;
  regridded.erase(regridded.begin() + static_cast<std::ptrdiff_t>(axes.begin),
                  regridded.begin() + static_cast<std::ptrdiff_t>(axes.end));
  regridded.insert(regridded.end(), stored_.shape().begin(), stored_.shape().end());
  return derived_decomposition(job_, {job_->aggregators, planes, part}, indices, id_, regridded);
}

void Regridding::regrid_stored(const File& from, File& to, wire::RegridStored request) const {
  FileState& target = Internal::state_of(to);
  for (const wire::RegridStored::Record& each : request.records()) {
    const proto::VariableId variable{each.to()};
    target.schema.note_write(variable, proto::record_of(each), target.schema.record_shape(variable));
  }
  request.set_from(index_of(Internal::state_of(from).id));
  request.set_to(index_of(target.id));
  request.set_weights(index_of(id_));
  wire::Call call;
  *call.mutable_regrid_stored() = std::move(request);
  job_->call(std::move(call));
  to.check();
}

void Regridding::write_coordinates(File& file) const {
  for (const proto::GridVariable& variable : grids_.variables) {
    if (!grids_.rectangular) {
      const CoordinatePart& part = coordinates_.at(variable.name);
      file.variable(variable.name).write(part.cells, part.degrees);
      continue;
    }
    file.variable(variable.name).put_all(stored_degrees(variable));
  }
}

// Of a rectangular destination.
std::vector<double> Regridding::stored_degrees(const proto::GridVariable& variable) const {
  const std::size_t axis = variable.name.starts_with("lat") ? 0 : 1;
  const std::size_t per_cell = variable.degrees.size() / grids_.destination[axis];
  const proto::Subset along({stored_.cuts()[axis], proto::Cut::whole("", per_cell)});
  std::vector<double> degrees(along.size());
  for (std::size_t element = 0; element < degrees.size(); ++element) {
    degrees[element] = variable.degrees[along.cell_of(element)];
  }
  return degrees;
}

bool Regridding::has_same_longitudes(const File& file, const std::string& name) const {
  const auto found = std::ranges::find(grids_.variables, name, &proto::GridVariable::name);
  if (!grids_.rectangular || found == grids_.variables.end() || !name.starts_with("lon")) {
    return false;
  }
  return std::ranges::equal(file.variable(name).get_all<double>(), stored_degrees(*found),
                            [](double a, double b) { return std::abs(std::remainder(a - b, 360)) < 1e-9; });
}

void Regridding::free() {
  for (auto& [name, part] : coordinates_) {
    part.cells.free();
  }
  wire::Call call;
  call.set_free_weights(index_of(id_));
  job_->call(call);
}

}  // namespace millrace::detail
