#include "server/storage/hdf5/chunks/chunk_tails.hpp"

#include <algorithm>

#include "server/storage/hdf5/metadata/scales.hpp"

namespace millrace::server::hdf5 {
namespace {

constexpr std::uint64_t most_small_tail_bytes = 16U << 10;  // of one variable

// The first element of the chunk's tail, or the chunk's size if it has none or was not confirmed.
std::uint64_t first_of_tail(const StoredVariable& stored, const proto::Shape& start) {
  const Box chunk{.start = start, .count = stored.chunks};
  std::uint64_t first = chunk.elements();
  for (std::size_t d = 0; d < start.size(); ++d) {
    const std::uint64_t confirmed = stored.confirmed_extent[d];
    if (start[d] >= confirmed) {
      return chunk.elements();
    }
    if (confirmed < std::min(stored.limit[d], start[d] + stored.chunks[d])) {
      proto::Shape point = start;
      point[d] = confirmed;
      first = std::min(first, offset_in(chunk, point));
    }
  }
  return first;
}

}  // namespace

bool ChunkTails::may_have_tails(proto::VariableId variable) const {
  const StoredVariable& stored = nc_file_[variable];
  return stored.plain && !stored.chunks.empty() && !stored.confirmed_extent.empty() &&
         nc_file_.file().options().journal->confirmed_size() != 0;
}

void ChunkTails::add(proto::VariableId variable, const proto::Shape& start, const ChunkLocation& location,
                     proto::Range touched) {
  if (!may_have_tails(variable)) {
    return;
  }
  const StoredVariable& stored = nc_file_[variable];
  const std::uint64_t width = location.bytes / proto::element_count(stored.chunks);
  const std::uint64_t first = std::max(touched.begin, first_of_tail(stored, start) * width);
  if (first < touched.end) {
    ranges_.push_back({.begin = location.address + first, .end = location.address + touched.end});
    variables_.insert(variable);
  }
}

void ChunkTails::add(proto::VariableId variable, const proto::Slab& slab) {
  if (!may_have_tails(variable) || proto::element_count(slab.count) == 0) {
    return;
  }
  const StoredVariable& stored = nc_file_[variable];
  const Box bounds = bounds_of(slab);
  for_each_chunk(bounds, stored.chunks, [&](const Box& chunk) {
    if (first_of_tail(stored, chunk.start) < chunk.elements()) {
      const ChunkLocation location = index_.find(variable, chunk.start);
      const std::uint64_t width = location.bytes / chunk.elements();
      const proto::Range hull = hull_in(chunk, intersection(chunk, bounds));
      add(variable, chunk.start, location, {.begin = hull.begin * width, .end = hull.end * width});
    }
  });
}

// The records that are missing from the last chunks of each variable that has small ones.
void ChunkTails::add_small_tails() {
  for (std::uint32_t v = 0; v < nc_file_.stored_variables(); ++v) {
    const proto::VariableId variable{v};
    const StoredVariable& stored = nc_file_[variable];
    if (!may_have_tails(variable)) {
      continue;
    }
    Box tail = whole(stored.confirmed_extent);
    tail.start[0] = stored.confirmed_extent[0];
    tail.count[0] = (stored.chunks[0] - tail.start[0] % stored.chunks[0]) % stored.chunks[0];
    if (tail.elements() * nc_file_.element_bytes(variable) <= most_small_tail_bytes) {
      add(variable, slab_of(tail));
    }
  }
}

// All small tails are saved along with the first, so that variables and records do not each cost a flush. Of
// a large tail, only what is overwritten is saved.
void ChunkTails::preserve() {
  if (ranges_.empty()) {
    return;
  }
  if (!nc_file_.has_saved_small_tails()) {
    add_small_tails();
    nc_file_.note_saved_small_tails();
  }
  RangeSet joined;
  for (const proto::Range range : std::exchange(ranges_, {})) {
    joined.insert(range);
  }
  File& file = nc_file_.file();
  if (file.options().caching == Caching::separate) {
    file.bytes().revalidate();
  }
  std::vector<std::uint64_t> headers;
  for (const proto::VariableId variable : std::exchange(variables_, {})) {
    headers.push_back(reference_to(file.id(), nc_file_[variable].path));
  }
  file.io().preserve_tails(joined.within({.begin = 0, .end = UINT64_MAX}), headers);
}

}  // namespace millrace::server::hdf5
