#include "server/storage/hdf5/geometry/room.hpp"

#include <algorithm>

#include "proto/base/errors.hpp"
#include "server/storage/hdf5/geometry/boxes.hpp"
#include "server/storage/hdf5/library/types.hpp"

namespace millrace::server::hdf5 {
namespace {

using proto::checked_product;
using proto::checked_sum;

// A key of the chunk index has a field for each dimension, and two more. These sizes are per field.
constexpr std::uint64_t node_bytes = 1024;
constexpr std::uint64_t entry_bytes = 24;

std::uint64_t bytes_of_chunks(const StoredVariable& stored, Type type, std::uint64_t count,
                              Alignment alignment) {
  const std::uint64_t each = alignment.padded(proto::element_count(stored.chunks) * stored_size(type));
  return count == 0 ? 0 : checked_sum(checked_product(count, each), index_bytes(count, stored.chunks.size()));
}

}  // namespace

Alignment chunk_alignment(const StoredVariable& stored, Type type, std::uint64_t stripe) {
  if (!stored.writes_by_address() || !stored.plain || stored.chunks.empty()) {
    return {};
  }
  const std::uint64_t bytes = proto::element_count(stored.chunks) * stored_size(type);
  const Alignment alignment{stripe};
  return bytes >= alignment.threshold() && alignment.padded(bytes) <= bytes + bytes / 3 ? alignment
                                                                                        : Alignment{};
}

std::uint64_t index_bytes(std::uint64_t chunks, std::size_t rank) {
  return checked_product(checked_sum(node_bytes, checked_product(chunks, entry_bytes)), rank + 2);
}

std::uint64_t growth_bytes(const StoredVariable& stored, Type type, const proto::Shape& shape,
                           Alignment alignment) {
  if (stored.chunks.empty() || (!stored.preallocated && !stored.sparse && stored.shape_to_fill.empty())) {
    return 0;
  }
  proto::Shape from = stored.extent;
  if (stored.sparse && stored.limit[0] == H5S_UNLIMITED && shape[0] > from[0]) {
    from[0] = shape[0] - 1;  // records that are skipped take no room
  }
  const proto::Shape to =
      stored.shape_to_fill.empty() ? shape : intersection(whole(shape), whole(stored.shape_to_fill)).count;
  const std::uint64_t before = chunk_count(from, stored.chunks);
  const std::uint64_t after = chunk_count(to, stored.chunks);
  return bytes_of_chunks(stored, type, std::max(before, after) - before, alignment);
}

std::uint64_t allocation_bytes(const StoredVariable& stored, Type type, const proto::Slab& slab) {
  if (stored.preallocated) {
    return 0;
  }
  if (stored.chunks.empty()) {
    return checked_product(proto::element_count(stored.extent), stored_size(type));
  }
  std::uint64_t met = 1;
  for (std::size_t d = 0; d < stored.chunks.size(); ++d) {
    const std::uint64_t last = slab.start[d] + (slab.count[d] - 1) * slab.stride[d];
    met *= std::min(slab.count[d], last / stored.chunks[d] - slab.start[d] / stored.chunks[d] + 1);
  }
  return bytes_of_chunks(stored, type, met, {});
}

}  // namespace millrace::server::hdf5
