// The part of a variable that a transfer or a put covers, and where each of its elements lies.
#pragma once

#include <algorithm>

#include "proto/base/range.hpp"
#include "proto/model/shape.hpp"

namespace millrace::proto {

// A region's elements are numbered in C order, as a decomposition's cells are. A *position* numbers the
// elements of the whole variable likewise, through all its records. The region consists of runs of equal
// length, each with consecutive positions.
class Region {
 public:
  explicit Region(Range positions)
      : first_(positions.begin), run_length_(positions.size()), size_(run_length_) {}
  Region(const Shape& variable, const Slab& slab);

  std::uint64_t size() const { return size_; }
  std::uint64_t run_length() const { return run_length_; }
  std::uint64_t runs() const { return size_ == 0 ? 0 : size_ / run_length_; }

  // From the position of its first element to just after that of its last.
  Range hull() const { return {.begin = first_, .end = size_ == 0 ? first_ : position_of(size_ - 1) + 1}; }

  std::uint64_t position_of(std::uint64_t element) const;
  std::uint64_t elements_before(std::uint64_t position) const;

  // Calls `visit(positions)` for each run of those elements, in order.
  template <class Visit>
  void for_each_run(Range elements, Visit visit) const {
    while (!elements.empty()) {
      const std::uint64_t count = std::min(elements.size(), run_length_ - elements.begin % run_length_);
      const std::uint64_t position = position_of(elements.begin);
      visit(Range{.begin = position, .end = position + count});
      elements.begin += count;
    }
  }

  template <class Visit>
  void for_each_run(Visit visit) const {
    for_each_run({.begin = 0, .end = size_}, visit);
  }

 private:
  // A dimension along which runs follow each other.
  struct Axis {
    std::uint64_t count;
    std::uint64_t elements;   // of the region, in one step along it
    std::uint64_t positions;  // in one step along it
  };

  std::uint64_t first_ = 0;
  std::uint64_t run_length_ = 1;
  std::uint64_t size_ = 1;
  std::vector<Axis> axes_;  // the slowest first
};

}  // namespace millrace::proto
