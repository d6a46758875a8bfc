#include "clientlib/streams/output_grids.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "clientlib/core/internal.hpp"
#include "clientlib/core/states.hpp"

namespace millrace::client {
namespace {

using proto::fail;
using proto::Range;

// The flat index of an element among those within `ranges`, or -1.
std::int64_t index_within(const proto::Shape& shape, std::span<const Range> ranges, std::uint64_t index) {
  std::uint64_t within = 0;
  std::uint64_t stride = 1;
  for (std::size_t d = shape.size(); d > 0; --d) {
    const std::uint64_t along = index % shape[d - 1];
    const Range& range = ranges[d - 1];
    if (along < range.begin || along >= range.end) {
      return -1;
    }
    within += (along - range.begin) * stride;
    stride *= range.size();
    index /= shape[d - 1];
  }
  return static_cast<std::int64_t>(within);
}

template <std::size_t Width>
void gather_elements(const std::byte* source, std::span<const std::size_t> places, std::byte* target) {
  for (const std::size_t place : places) {
    std::memcpy(target, source + place * Width, Width);
    target += Width;
  }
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

std::vector<std::size_t> places_within(const proto::Shape& shape, std::span<const Range> ranges) {
  std::vector<std::size_t> places;
  const std::uint64_t elements = proto::element_count(shape);
  for (std::uint64_t index = 0; index < elements; ++index) {
    if (index_within(shape, ranges, index) >= 0) {
      places.push_back(index);
    }
  }
  return places;
}

const detail::Regridding* OutputGrids::regridding(const proto::StreamDefinition& stream) {
  if (stream.regrid.empty()) {
    return nullptr;
  }
  if (!weight_files_.contains(stream.regrid)) {
    weight_files_[stream.regrid] =
        stream.at_line(stream.regrid_line, [&] { return detail::Regridding::inspect(job_, stream.regrid); });
  }
  const proto::WeightGrids& grids = weight_files_.at(stream.regrid);
  proto::Slab region;
  for (const std::string& dimension : grids.destination_dimensions()) {
    const Range range = stored_range(stream, dimension, grids.destination[region.start.size()]);
    region.start.push_back(range.begin);
    region.count.push_back(range.size());
  }
  return stream.at_line(stream.regrid_line, [&] {
    const std::tuple key(stream.regrid, region.start, region.count, stream.min_area);
    return &regriddings_.try_emplace(key, job_, stream.regrid, grids, region, stream.min_area).first->second;
  });
}

OutputGrid OutputGrids::cut(const ModelGrid& grid, std::span<const Range> ranges) {
  OutputGrid output{
      .accumulated = grid.decomposition, .written = grid.decomposition, .dimensions = grid.dimensions};
  std::ranges::transform(ranges, std::back_inserter(output.lengths), &Range::size);
  if (output.lengths == grid.shape) {
    return output;
  }
  const detail::DecompositionState& map = detail::Internal::state_of(grid.decomposition);
  const std::vector<std::int64_t> indices = indices_of(map.segments, map.shares, map.local_size);
  std::vector<std::int64_t> kept;
  output.places.emplace();
  for (std::size_t place = 0; place < indices.size(); ++place) {
    const std::int64_t index = indices[place] < 0 ? -1 : index_within(grid.shape, ranges, indices[place]);
    if (index >= 0) {
      kept.push_back(index);
      output.places->push_back(place);
    }
  }
  output.accumulated = keep(detail::derived_decomposition(job_, output.lengths, kept));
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
  const std::optional<Range> axes =
      weights != nullptr ? proto::find_source_axes(grid.shape, weights->grids().source) : Range();
  if (!axes) {
    fail(ErrorCode::invalid, stream.place(stream.regrid_line), ": the weights '", stream.regrid,
         "' are for a source grid of ", proto::describe(weights->grids().source), " cells, but field '",
         field.name, "' is ", proto::describe(grid.shape));
  }
  std::vector<Range> ranges;
  proto::Shape ends;
  for (std::size_t d = 0; d < grid.shape.size(); ++d) {
    const bool regridded = d >= axes->begin && d < axes->end;
    ranges.push_back(regridded ? Range{.begin = 0, .end = grid.shape[d]}
                               : stored_range(stream, grid.dimensions[d], grid.shape[d]));
    ends.insert(ends.end(), {ranges.back().begin, ranges.back().end});
  }
  const std::tuple key(&grid, ends, weights);
  if (!grids_.contains(key)) {
    OutputGrid output = cut(grid, ranges);
    if (weights != nullptr) {
      const auto first = static_cast<std::ptrdiff_t>(axes->begin);
      const auto end = static_cast<std::ptrdiff_t>(axes->end);
      output.written = keep(weights->decomposition(output.accumulated, *axes));
      output.replaced.assign(grid.dimensions.begin() + first, grid.dimensions.begin() + end);
      output.dimensions.erase(output.dimensions.begin() + first, output.dimensions.begin() + end);
      output.lengths.erase(output.lengths.begin() + first, output.lengths.begin() + end);
    }
    grids_.emplace(key, std::move(output));
  }
  return grids_.at(key);
}

void OutputGrids::free() {
  for (Decomposition& decomposition : std::exchange(made_, {})) {
    decomposition.free();
  }
  for (auto& [key, each] : std::exchange(regriddings_, {})) {
    each.free();
  }
}

}  // namespace millrace::client
