// The cells of an array that a stream stores, and where each of them goes.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "proto/base/range.hpp"
#include "proto/model/shape.hpp"

namespace millrace::proto {

// What is stored of one dimension: a range, or picked indices in any order and with repeats. Picked
// dimensions with the same `stored_as` become one, as (lat, lon) become (station).
struct Cut {
  std::string stored_as;
  std::uint64_t length = 0;  // of the whole dimension
  Range range;
  std::shared_ptr<const Shape> picked;  // if not null, `range` is not used
  std::uint64_t digest = 0;             // of `picked`

  static Cut whole(std::string name, std::uint64_t length);
  static Cut picking(std::string stored_as, std::uint64_t length, Shape indices);

  std::uint64_t count() const { return picked ? picked->size() : range.size(); }
};

// Text that is the same only for the same cuts.
std::string describe(const std::vector<Cut>& cuts);

// A *cell* is numbered in the whole array and an *element* in the stored one, both in C order.
class Subset {
 public:
  // One cut for each dimension. Throws if one is empty or passes its end, or if they cannot be joined.
  explicit Subset(std::vector<Cut> cuts);

  const std::vector<Cut>& cuts() const { return cuts_; }
  const std::vector<std::string>& dimensions() const { return dimensions_; }
  const Shape& shape() const { return shape_; }
  std::uint64_t size() const { return element_count(shape_); }
  bool is_whole() const;

  std::uint64_t cell_of(std::uint64_t element) const;

  // Replaces the contents of `elements`. They are none for a cell that is not stored or is beyond the array.
  void elements_of(std::uint64_t cell, Shape& elements) const;

 private:
  // A stored dimension. An index's *offset* is what it adds to the number of a cell.
  struct Axis {
    std::vector<std::size_t> cuts;
    Shape by_offset;  // its indices, in the order of their offsets; only if they are picked
  };

  std::uint64_t offset_of(const Axis& axis, std::uint64_t index) const;

  std::vector<Cut> cuts_;
  Shape strides_;  // of the whole array
  std::uint64_t cells_ = 1;
  std::vector<std::string> dimensions_;
  Shape shape_;
  std::vector<Axis> axes_;
};

}  // namespace millrace::proto
