// Rectangular parts of a variable, and the chunks that they meet.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "proto/schema.hpp"
#include "server/storage/layout.hpp"

namespace millrace::server::hdf5 {

struct Box {
  proto::Shape start;
  proto::Shape count;

  bool operator==(const Box&) const = default;
  std::uint64_t elements() const { return proto::element_count(count); }
};

// A box and its values, in C order.
struct Block {
  Box box;
  std::byte* data = nullptr;
};

// `shape` includes the record dimension, if there is one.
std::vector<Block> blocks_of(const Extent& extent, const proto::Shape& shape, bool has_records,
                             std::size_t element_bytes);

proto::Slab slab_of(const Box& box);
bool is_dense(const proto::Slab& slab);

// Of a dense slab. The block is only to be read from.
Block block_of(const proto::Slab& slab, std::string_view values);

Box intersection(const Box& a, const Box& b);
Box whole(const proto::Shape& shape);

// Visits, in C order, each chunk that `box` meets.
void for_each_chunk(const Box& box, const proto::Shape& chunks, const std::function<void(const Box&)>& visit);

// The first byte of `part` within `block`, or null if its values do not follow one another there.
std::byte* contiguous_part(const Block& block, const Box& part, std::size_t element_bytes);

// Copies the elements that the two have in common.
void copy_overlap(const Block& from, const Block& to, std::size_t element_bytes);

}  // namespace millrace::server::hdf5
