#include "clientlib/streams/output_grids.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "clientlib/core/internal.hpp"
#include "clientlib/core/states.hpp"
#include "proto/base/masked_exceptions.hpp"
#include "proto/model/elements.hpp"
#include "proto/model/region.hpp"

namespace millrace::client {
namespace {

using proto::fail;
using proto::Range;

template <std::size_t Width>
void gather_elements(const std::byte* source, std::span<const std::size_t> places, std::byte* target) {
  for (const std::size_t place : places) {
    std::memcpy(target, source + place * Width, Width);
    target += Width;
  }
}

detail::GridArray grid_array_of(const ModelVariable& variable, const ModelVariables& model) {
  detail::GridArray array{.name = variable.name,
                          .type = variable.values ? variable.values->type() : Type::float64,
                          .dimensions = variable.dimensions,
                          .shape = model.shape_of(variable),
                          .attributes = variable.attributes_with_fill()};
  array.read = [&variable, shape = array.shape] {
    detail::GridArray::Values values{.shape = shape, .numbers = as_doubles(variable.stored_values())};
    if (variable.grid != nullptr) {
      const detail::DecompositionState& map = detail::Internal::state_of(variable.grid->decomposition);
      values.indices = indices_of(map.segments, map.shares, map.local_size);
    }
    return values;
  };
  return array;
}

}  // namespace

Range stored_range(const proto::StreamDefinition& stream, const std::string& dimension,
                   std::uint64_t length) {
  const auto found = std::ranges::find(stream.region, dimension, &proto::RegionRange::dimension);
  if (found == stream.region.end()) {
    return {.begin = 0, .end = length};
  }
  if (found->end > length) {
    fail(ErrorCode::bounds, stream.place(found->line), ": the region [", found->begin, ", ", found->end,
         "] passes the end of dimension '", dimension, "', which has length ", length);
  }
  return {.begin = found->begin, .end = found->end};
}

Input gather(const Input& values, std::span<const std::size_t> places, std::vector<double>& scratch) {
  scratch.resize(std::max(scratch.size(), places.size()));
  const std::size_t width = size_of(values.type);
  const auto copy = width == 8   ? gather_elements<8>
                    : width == 4 ? gather_elements<4>
                    : width == 2 ? gather_elements<2>
                                 : gather_elements<1>;
  copy(static_cast<const std::byte*>(values.data), places, reinterpret_cast<std::byte*>(scratch.data()));
  return {values.type, scratch.data(), places.size()};
}

proto::Slab stored_slab(const proto::StreamDefinition& stream, const std::vector<std::string>& dimensions,
                        const proto::Shape& shape, Range regridded) {
  proto::Slab slab = proto::whole_slab(shape);
  for (std::size_t d = 0; d < shape.size(); ++d) {
    if (d < regridded.begin || d >= regridded.end) {
      const Range range = stored_range(stream, dimensions[d], shape[d]);
      slab.start[d] = range.begin;
      slab.count[d] = range.size();
    }
  }
  return slab;
}

OutputGrids::WeightFile& OutputGrids::weight_file(const proto::StreamDefinition& stream) {
  if (!weight_files_.contains(stream.regrid)) {
    const proto::WeightGrids grids =
        stream.at_line(stream.regrid_line, [&] { return detail::Regridding::inspect(job_, stream.regrid); });
    weight_files_.emplace(
        stream.regrid, WeightFile{.grids = grids, .source = detail::SourceGrid(job_, stream.regrid, grids)});
  }
  return weight_files_.at(stream.regrid);
}

bool OutputGrids::regrids_totals(const proto::StreamDefinition& stream) {
  return weight_file(stream).grids.conservative &&
         std::ranges::any_of(model_.all(), [&](const ModelVariable& each) {
           return proto::quantity_of(each.attributes) == proto::Quantity::total &&
                  (each.values ||
                   std::ranges::count(stream.variables, each.name, &proto::StreamVariable::from) > 0);
         });
}

const detail::Regridding* OutputGrids::regridding(const proto::StreamDefinition& stream) {
  if (stream.regrid.empty()) {
    return nullptr;
  }
  if (of_streams_.contains(&stream)) {
    return of_streams_.at(&stream);
  }
  const proto::WeightGrids& grids = weight_file(stream).grids;
  const proto::Slab region = stored_slab(stream, grids.destination_dimensions(), grids.destination);
  wire::LoadWeights call;
  to_wire(region, call.mutable_region());
  call.set_min_area(stream.min_area);
  call.set_for_totals(regrids_totals(stream));
  const std::tuple key(stream.regrid, region.start, region.count, stream.min_area, call.for_totals());
  of_streams_[&stream] = stream.at_line(stream.regrid_line, [&] {
    return &regriddings_.try_emplace(key, job_, stream.regrid, grids, call).first->second;
  });
  return of_streams_.at(&stream);
}

void OutputGrids::note_coordinates() {
  coordinates_.emplace();
  for (const ModelVariable& each : model_.all()) {
    if (each.values &&
        detail::SourceGrid::helps_to_locate(each.name, each.attributes, model_.is_listed(each.name), true)) {
      coordinates_->push_back(&each);
      arrays_.emplace(&each, grid_array_of(each, model_));
    }
  }
}

detail::GridLocation OutputGrids::locate(const proto::StreamDefinition& stream, const ModelVariable& field) {
  if (!coordinates_) {
    note_coordinates();
  }
  std::vector<const detail::GridArray*> known;
  for (const ModelVariable* each : own_coordinates(field, *coordinates_)) {
    known.push_back(&arrays_.at(each));
  }
  detail::SourceGrid& source = weight_file(stream).source;
  return stream.at_line(stream.regrid_line,
                        [&] { return source.locate(grid_array_of(field, model_), known); });
}

std::string OutputGrids::obstacle(const proto::StreamDefinition& stream, const ModelVariable& field) {
  const detail::GridLocation location = locate(stream, field);
  const detail::GridArray array = grid_array_of(field, model_);
  WeightFile& file = weight_file(stream);
  if (!location.layout && location.difference.empty()) {
    return proto::concat("the weights '", stream.regrid, "' are for a source grid of ",
                         proto::describe(file.grids.source), " cells, but field '", field.name, "' is ",
                         proto::describe(array.shape));
  }
  const std::string reason =
      location.layout ? file.source.obstacle(array, *location.layout) : location.difference;
  return reason.empty() ? ""
                        : proto::concat("the weights '", stream.regrid, "' cannot regrid field '", field.name,
                                        "': ", reason);
}

const ModelVariable& OutputGrids::as_static_field(const ModelVariable& coordinate) {
  if (!static_fields_.contains(&coordinate)) {
    const proto::Shape shape = model_.shape_of(coordinate);
    const Range block = detail::own_block(*job_, proto::element_count(shape));
    const ModelGrid blocks{.decomposition = keep(detail::block_decomposition(job_, shape)),
                           .dimensions = coordinate.dimensions,
                           .shape = shape};
    auto& [grid, field] = static_fields_.try_emplace(&coordinate, blocks, coordinate).first->second;
    const Type type = coordinate.values->type();
    field.grid = &grid;
    field.values.emplace(
        Input(type, coordinate.values->bytes().data() + block.begin * size_of(type), block.size()));
  }
  return static_fields_.at(&coordinate).second;
}

const ModelVariable& OutputGrids::with_one_marker(const ModelVariable& field, double fill, bool regridded) {
  const auto [entry, is_new] = marked_.try_emplace({&field, regridded});
  if (is_new) {
    const proto::MaskedExceptions masked;
    const Type type = field.values->type();
    auto missing = proto::MissingValues::of(type, field.attributes_with_fill());
    if (!regridded) {
      missing = {.markers = missing.markers, .includes_nan = false};
    }
    const std::string marker = proto::number_as(type, fill).value_or(proto::default_fill(type));
    const std::vector<double> numbers = as_doubles(field.stored_values());
    std::string bytes = field.values->bytes();
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      if (missing.contains(numbers[i])) {
        bytes.replace(i * marker.size(), marker.size(), marker);
      }
    }
    if (bytes != field.values->bytes()) {
      entry->second.emplace(field).values.emplace(Input(type, bytes.data(), numbers.size()));
    }
  }
  return entry->second ? *entry->second : field;
}

OutputGrid OutputGrids::cut(const ModelGrid& grid, const proto::Slab& slab) {
  OutputGrid output{
      .accumulated = grid.decomposition, .written = grid.decomposition, .dimensions = grid.dimensions};
  if (slab.count == grid.shape) {
    return output;
  }
  const detail::DecompositionState& map = detail::Internal::state_of(grid.decomposition);
  const std::vector<std::int64_t> indices = indices_of(map.segments, map.shares, map.local_size);
  const proto::Region region(grid.shape, slab);
  std::vector<std::int64_t> kept;
  output.places.emplace();
  for (std::size_t place = 0; place < indices.size(); ++place) {
    const auto cell = static_cast<std::uint64_t>(indices[place]);  // a skipped slot lies beyond any region
    const std::uint64_t element = region.elements_before(cell);
    if (element < region.size() && region.position_of(element) == cell) {
      kept.push_back(static_cast<std::int64_t>(element));
      output.places->push_back(place);
    }
  }
  output.accumulated = keep(detail::derived_decomposition(job_, slab.count, kept));
  output.written = output.accumulated;
  return output;
}

// A region along the other dimensions gives the same result before regridding as after it.
const OutputGrid& OutputGrids::of(const proto::StreamDefinition& stream, const ModelVariable& field) {
  const ModelGrid& grid = *field.grid;
  if (detail::Internal::state_of(grid.decomposition).freed) {
    fail(ErrorCode::invalid, "the decomposition of field '", field.name, "' has been freed");
  }
  const detail::Regridding* const weights = regridding(stream);
  if (const std::string reason = weights != nullptr ? obstacle(stream, field) : ""; !reason.empty()) {
    fail(ErrorCode::invalid, stream.place(stream.regrid_line), ": ", reason);
  }
  const detail::SourceLayout layout =
      weights != nullptr ? *locate(stream, field).layout : detail::SourceLayout();
  const Range axes = layout.axes;
  const proto::Slab slab = stored_slab(stream, grid.dimensions, grid.shape, axes);
  const std::tuple key(&grid, std::vector<proto::Shape>{slab.start, slab.count, {axes.begin, axes.end}},
                       weights, layout.order);
  if (!grids_.contains(key)) {
    OutputGrid output = cut(grid, slab);
    if (weights != nullptr) {
      const auto first = static_cast<std::ptrdiff_t>(axes.begin);
      const auto end = static_cast<std::ptrdiff_t>(axes.end);
      output.written = keep(weights->decomposition(output.accumulated, layout));
      output.replaced.assign(grid.dimensions.begin() + first, grid.dimensions.begin() + end);
      output.dimensions.erase(output.dimensions.begin() + first, output.dimensions.begin() + end);
    }
    grids_.emplace(key, std::move(output));
  }
  return grids_.at(key);
}

void OutputGrids::free() {
  of_streams_.clear();
  for (Decomposition& decomposition : std::exchange(made_, {})) {
    decomposition.free();
  }
  for (auto& [key, each] : std::exchange(regriddings_, {})) {
    each.free();
  }
}

}  // namespace millrace::client
