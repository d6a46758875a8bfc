// Rectangular parts of a variable, and the chunks that they meet.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "proto/model/schema.hpp"
#include "proto/model/shares.hpp"
#include "server/rearrange/layout.hpp"

namespace millrace::server::hdf5 {

struct Box {
  proto::Shape start;
  proto::Shape count;

  bool operator==(const Box&) const = default;
  std::uint64_t elements() const { return proto::element_count(count); }
};

// A box and its values, in C order. They are at `data`, or else they are the elements of `pieces` from
// `first`.
struct BoxValues {
  Box box;
  std::byte* data = nullptr;
  const Pieces* pieces = nullptr;
  std::uint64_t first = 0;

  // Copies `count` of the block's elements to `target`, skipping the first `skipped`.
  void copy_to(std::byte* target, std::uint64_t skipped, std::uint64_t count,
               std::size_t element_bytes) const;
  void copy_from(const std::byte* values, std::uint64_t skipped, std::uint64_t count,
                 std::size_t element_bytes) const;
};

// Cuts the run into boxes. `shape` includes the record dimension, if there is one.
std::vector<BoxValues> blocks_of(const ValueRun& value_run, const proto::Shape& shape, bool has_records,
                                 std::size_t element_bytes);

proto::Slab slab_of(const Box& box);
Box bounds_of(const proto::Slab& slab);  // the slab is not empty
bool is_dense(const proto::Slab& slab);

// The slab must be dense, and the block must only be read from.
BoxValues block_of(const proto::Slab& slab, std::string_view values);

Box intersection(const Box& a, const Box& b);
Box whole(const proto::Shape& shape);

// Visits, in C order, each chunk that `box` meets.
void for_each_chunk(const Box& box, const proto::Shape& chunks, const std::function<void(const Box&)>& visit);

// The first byte of `part` within `block`, or null if its values do not follow one another in memory.
std::byte* contiguous_part(const BoxValues& block, const Box& part, std::size_t element_bytes);

// The position of `point` among the elements of `box`.
std::uint64_t offset_in(const Box& box, const proto::Shape& point);

// The positions in `box` from the first element of `part`, which is not empty, to just after its last.
proto::Range hull_in(const Box& box, const Box& part);

// Visits `part` in the longest runs that are contiguous in both boxes, with each run's position in both.
using RunVisitor = std::function<void(std::uint64_t in_a, std::uint64_t in_b, std::uint64_t count)>;
void for_each_run(const Box& part, const Box& a, const Box& b, const RunVisitor& visit);

// Copies the elements that the two have in common.
void copy_overlap(const BoxValues& from, const BoxValues& to, std::size_t element_bytes);

}  // namespace millrace::server::hdf5
