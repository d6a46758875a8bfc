#include "clientlib/streams/output_grids.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "clientlib/core/internal.hpp"
#include "clientlib/core/states.hpp"
#include "proto/base/masked_exceptions.hpp"
#include "proto/model/elements.hpp"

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
      values.indices = cells_of(variable);
    }
    return values;
  };
  return array;
}

proto::Cut cut_of(const proto::StreamDefinition& stream, const std::string& dimension, std::uint64_t length,
                  const proto::Cut* picked) {
  const auto found = std::ranges::find(stream.region, dimension, &proto::RegionRange::dimension);
  if (found == stream.region.end()) {
    return picked != nullptr ? *picked : proto::Cut::whole(dimension, length);
  }
  if (picked != nullptr) {
    fail(ErrorCode::invalid, stream.place(found->line), ": the region cuts dimension '", dimension,
         "', which the ", stream.box ? "box cuts" : "points cut", " too");
  }
  if (found->end > length) {
    fail(ErrorCode::bounds, stream.place(found->line), ": the region [", found->begin, ", ", found->end,
         "] passes the end of dimension '", dimension, "', which has length ", length);
  }
  return {.stored_as = dimension, .length = length, .range = {.begin = found->begin, .end = found->end}};
}

}  // namespace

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

void OutputGrids::find_place(const proto::StreamDefinition& stream,
                             std::span<const ModelVariable* const> fields) {
  if (stream.has_place() && stream.regrid.empty()) {
    places_.try_emplace(&stream, *job_, stream, model_, fields);
  }
}

const StreamPlace* OutputGrids::place(const proto::StreamDefinition& stream) const {
  return places_.contains(&stream) ? &places_.at(&stream) : nullptr;
}

std::vector<proto::Cut> OutputGrids::cuts_of(const proto::StreamDefinition& stream,
                                             const ModelVariable& variable, Range regridded) const {
  const StreamPlace* const own = stream.regrid.empty() ? place(stream) : nullptr;
  const proto::Shape shape = model_.shape_of(variable);
  std::vector<proto::Cut> cuts;
  for (std::size_t d = 0; d < shape.size(); ++d) {
    const std::string& name = variable.dimensions[d];
    cuts.push_back(
        d >= regridded.begin && d < regridded.end
            ? proto::Cut::whole(name, shape[d])
            : cut_of(stream, name, shape[d], own != nullptr ? own->cut_of(&variable, name) : nullptr));
  }
  return cuts;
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
  const auto is_total = [](const auto& each) {
    return proto::quantity_of(each.attributes) == proto::Quantity::total;
  };
  const auto is_stored_total = [&](const ModelVariable& each) {
    return is_total(each) &&
           (each.values || std::ranges::count(stream.variables, each.name, &proto::StreamVariable::from) > 0);
  };
  return weight_file(stream).grids.conservative && (std::ranges::any_of(model_.all(), is_stored_total) ||
                                                    std::ranges::any_of(stream.variables, is_total));
}

const detail::Regridding* OutputGrids::regridding(const proto::StreamDefinition& stream) {
  if (stream.regrid.empty()) {
    return nullptr;
  }
  if (of_streams_.contains(&stream)) {
    return of_streams_.at(&stream);
  }
  proto::WeightGrids grids = weight_file(stream).grids;
  const StreamPlace* const own =
      stream.has_place() ? &places_.try_emplace(&stream, job_, stream, grids).first->second : nullptr;
  std::vector<proto::Cut> cuts = grids.whole_destination();
  for (proto::Cut& cut : cuts) {
    cut = cut_of(stream, cut.stored_as, cut.length,
                 own != nullptr ? own->cut_of(nullptr, cut.stored_as) : nullptr);
  }
  wire::LoadWeights call;
  to_wire(cuts, call.mutable_stored());
  call.set_min_area(stream.min_area);
  call.set_for_totals(regrids_totals(stream));
  const std::tuple key(stream.regrid, describe(cuts) + describe_place(stream), stream.min_area,
                       call.for_totals());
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

OutputGrid OutputGrids::cut(const ModelGrid& grid, const proto::Subset& stored) {
  OutputGrid output{.accumulated = grid.decomposition,
                    .written = grid.decomposition,
                    .dimensions = stored.dimensions(),
                    .lengths = stored.shape()};
  if (stored.is_whole()) {
    return output;
  }
  for (const proto::Cut& each : stored.cuts()) {
    output.picked += each.picked ? proto::concat(" #", each.digest) : "";
  }
  const detail::DecompositionState& map = detail::Internal::state_of(grid.decomposition);
  const std::vector<std::int64_t> indices = indices_of(map.segments, map.shares, map.local_size);
  std::vector<std::int64_t> kept;
  proto::Shape elements;
  output.places.emplace();
  for (std::size_t place = 0; place < indices.size(); ++place) {
    stored.elements_of(static_cast<std::uint64_t>(indices[place]),
                       elements);  // a skipped slot lies beyond the grid
    kept.insert(kept.end(), elements.begin(), elements.end());
    output.places->resize(kept.size(), place);
  }
  output.accumulated = keep(detail::derived_decomposition(job_, stored.shape(), kept));
  output.written = output.accumulated;
  return output;
}

// A region along the other dimensions gives the same result before regridding as after it.
const OutputGrid& OutputGrids::of(const proto::StreamDefinition& stream, const ModelVariable& field) {
  const ModelGrid& grid = *field.grid;
  check_not_freed(field);
  const detail::Regridding* const weights = regridding(stream);
  if (const std::string reason = weights != nullptr ? obstacle(stream, field) : ""; !reason.empty()) {
    fail(ErrorCode::invalid, stream.place(stream.regrid_line), ": ", reason);
  }
  const detail::SourceLayout layout =
      weights != nullptr ? *locate(stream, field).layout : detail::SourceLayout();
  const Range axes = layout.axes;
  std::vector<proto::Cut> cuts = cuts_of(stream, field, axes);
  const std::tuple key(&grid, proto::concat(describe(cuts), "/", axes.begin, "/", axes.end), weights,
                       layout.order);
  if (!grids_.contains(key)) {
    OutputGrid output =
        cut(grid, stream.at_line(stream.place_line, [&] { return proto::Subset(std::move(cuts)); }));
    if (weights != nullptr) {
      const auto first = static_cast<std::ptrdiff_t>(axes.begin);
      const auto end = static_cast<std::ptrdiff_t>(axes.end);
      output.written = keep(weights->decomposition(output.accumulated, layout));
      output.replaced.assign(grid.dimensions.begin() + first, grid.dimensions.begin() + end);
      output.dimensions.erase(output.dimensions.begin() + first, output.dimensions.begin() + end);
      output.lengths.erase(output.lengths.begin() + first, output.lengths.begin() + end);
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
