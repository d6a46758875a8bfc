#include "proto/model/shape.hpp"

#include <algorithm>
#include <set>

#include "proto/base/errors.hpp"

namespace millrace::proto {
namespace {

std::set<std::uint64_t> leading_products(std::span<const std::uint64_t> shape) {
  std::set<std::uint64_t> products{1};
  std::uint64_t product = 1;
  for (const std::uint64_t length : shape) {
    product *= length;
    products.insert(product);
  }
  return products;
}

// The largest slab that begins at element `first` and holds at most `count` elements.
Slab leading_slab(std::span<const std::uint64_t> shape, std::uint64_t first, std::uint64_t count) {
  Slab slab{.start = Shape(shape.size()), .count = Shape(shape.size(), 1), .stride = Shape(shape.size(), 1)};
  for (std::size_t d = shape.size(); d-- > 0;) {
    slab.start[d] = first % shape[d];
    first /= shape[d];
  }
  for (std::size_t d = shape.size(); d-- > 0;) {
    slab.count[d] = std::min(count, shape[d] - slab.start[d]);
    if (slab.count[d] < shape[d]) {
      break;
    }
    count /= shape[d];
  }
  return slab;
}

}  // namespace

std::uint64_t element_count(std::span<const std::uint64_t> shape) {
  std::uint64_t count = 1;
  for (const std::uint64_t length : shape) {
    count = checked_product(count, length);
  }
  return count;
}

std::string describe(std::span<const std::uint64_t> shape) {
  return shape.empty() ? "scalar" : joined(shape, "x");
}

std::vector<Slab> slabs_of_range(std::span<const std::uint64_t> shape, std::uint64_t first,
                                 std::uint64_t count) {
  std::vector<Slab> slabs;
  while (count > 0) {
    slabs.push_back(leading_slab(shape, first, count));
    const std::uint64_t taken = element_count(slabs.back().count);
    first += taken;
    count -= taken;
  }
  return slabs;
}

std::vector<Slab> part_of_slab(const Slab& slab, std::uint64_t first, std::uint64_t count) {
  std::vector<Slab> parts = slabs_of_range(slab.count, first, count);
  for (Slab& part : parts) {
    part.stride = slab.stride;
    for (std::size_t d = 0; d < part.start.size(); ++d) {
      part.start[d] = slab.start[d] + part.start[d] * slab.stride[d];
    }
  }
  return parts;
}

Slab whole_slab(const Shape& shape) {
  return {.start = Shape(shape.size()), .count = shape, .stride = Shape(shape.size(), 1)};
}

Slab slab_at_index(const Shape& shape, std::uint64_t index) {
  Slab slab{.start = {index}, .count = {1}, .stride = {1}};
  for (std::size_t d = 1; d < shape.size(); ++d) {
    slab.start.push_back(0);
    slab.count.push_back(shape[d]);
    slab.stride.push_back(1);
  }
  return slab;
}

bool same_order(std::span<const std::uint64_t> a, std::span<const std::uint64_t> b) {
  if (element_count(a) != element_count(b)) {
    return false;
  }
  const auto cuts_a = leading_products(a);
  const auto cuts_b = leading_products(b);
  return std::ranges::includes(cuts_a, cuts_b) || std::ranges::includes(cuts_b, cuts_a);
}

}  // namespace millrace::proto
