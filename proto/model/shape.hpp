// Shapes and rectangular selections, in C order.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace millrace::proto {

using Shape = std::vector<std::uint64_t>;

// One entry for each dimension in all three.
struct Slab {
  Shape start;
  Shape count;
  Shape stride;

  bool operator==(const Slab&) const = default;
};

// Throws if the product overflows. A scalar has one element.
std::uint64_t element_count(std::span<const std::uint64_t> shape);

std::string describe(std::span<const std::uint64_t> shape);  // "72x866", "scalar"

Slab whole_slab(const Shape& shape);

// The values at one index of the first dimension. If there is no dimension, it fits no variable.
Slab slab_at_index(const Shape& shape, std::uint64_t index);

// The slabs, at most two for each dimension, that together are the elements [first, first + count) of
// `shape`. They come in order, each contiguous and with strides of 1.
std::vector<Slab> slabs_of_range(std::span<const std::uint64_t> shape, std::uint64_t first,
                                 std::uint64_t count);

// The slabs that together are the elements [first, first + count) of `slab`, in order.
std::vector<Slab> part_of_slab(const Slab& slab, std::uint64_t first, std::uint64_t count);

// Whether one shape is the other with neighbouring dimensions merged: 6x4 matches 2x3x4 and 24, not 4x6.
bool same_order(std::span<const std::uint64_t> a, std::span<const std::uint64_t> b);

}  // namespace millrace::proto
