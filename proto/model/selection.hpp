// Run lists: an ordered choice of elements from a buffer, and the loops that copy them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "proto/base/streaming.hpp"
#include "proto/model/shares.hpp"

namespace millrace::proto {

// `repeats` stretches of `length` elements, each beginning `stride` after the one before.
struct Run {
  std::uint64_t start = 0;
  std::uint64_t stride = 0;
  std::uint32_t length = 0;
  std::uint32_t repeats = 1;
};

// Blocks, tiles and round-robin maps take a few runs. Unstructured maps, whose runs are an element or two
// long, are smaller and faster as plain offsets. A selection has one form or the other.
class Selection {
 public:
  Selection() = default;

  // These throw if the selection is larger than a piece may be, or reaches beyond 2^63.
  explicit Selection(std::vector<Run> runs);
  explicit Selection(std::vector<std::uint32_t> offsets);

  const std::vector<Run>& runs() const { return runs_; }
  const std::vector<std::uint32_t>& offsets() const { return offsets_; }

  std::uint64_t size() const { return size_; }
  std::uint64_t begin() const { return begin_; }  // the lowest element, if there is one
  std::uint64_t end() const { return end_; }      // one past the highest element

  // Whether each element lies after the one before it.
  bool ascending() const { return ascending_; }

  // The first element, if the selection is a single stretch.
  std::optional<std::uint64_t> contiguous() const;

  // Calls `visit(first, length)` for each stretch, in order.
  template <class Visit>
  void for_each(Visit visit) const {
    for (const Run& run : runs_) {
      for (std::uint64_t repeat = 0; repeat < run.repeats; ++repeat) {
        visit(run.start + repeat * run.stride, std::uint64_t{run.length});
      }
    }
    for (const std::uint32_t offset : offsets_) {
      visit(std::uint64_t{offset}, std::uint64_t{1});
    }
  }

  // Elements are `width` bytes: 1, 2, 4 or 8. Neither buffer need be aligned.
  void gather(const std::byte* buffer, std::byte* packed, std::size_t width,
              Stores stores = Stores::cached) const;
  void scatter(const std::byte* packed, std::byte* buffer, std::size_t width,
               Stores stores = Stores::cached) const;

  // The same for only the elements that lie `within`, with a buffer that holds just that range.
  void gather_within(Range within, const std::byte* buffer, std::byte* packed, std::size_t width,
                     Stores stores = Stores::cached) const;
  void scatter_within(Range within, const std::byte* packed, std::byte* buffer, std::size_t width) const;

  // As gather_within(), from the byte order of a classic file into this machine's.
  void gather_swapped_within(Range within, const std::byte* buffer, std::byte* packed, std::size_t width,
                             Stores stores) const;

 private:
  template <std::size_t Width, class Copy>
  void walk_within(Range within, Copy copy) const;

  std::vector<Run> runs_;
  std::vector<std::uint32_t> elements_before_;  // for each run, the elements in the runs before it
  std::vector<std::uint32_t> offsets_;
  std::uint64_t size_ = 0;
  std::uint64_t begin_ = UINT64_MAX;
  std::uint64_t end_ = 0;
  bool ascending_ = true;
};

class SelectionBuilder {
 public:
  void add(std::uint64_t first, std::uint32_t length);
  std::uint64_t size() const { return size_; }
  Selection finish() &&;

 private:
  void close_stretch();

  std::vector<Run> runs_;
  Run open_;  // the stretch that may still grow
  std::uint64_t size_ = 0;
};

// What one rank holds of one aggregator's block in one round, or a part of that if it is larger than a
// piece. Each write sends one piece for each segment.
struct Segment {
  std::uint32_t rank = 0;
  std::uint32_t index = 0;  // among the rank's segments
  std::uint32_t round = 0;
  std::uint32_t owner = 0;
  Selection cells;  // counted from the start of the block
};

}  // namespace millrace::proto
