#include "proto/selection.hpp"

#include <algorithm>
#include <cstring>

#include "proto/errors.hpp"
#include "proto/limits.hpp"

namespace millrace::proto {
namespace {

// A run takes the room of six offsets, and the time of a few more.
constexpr std::uint64_t least_elements_per_run = 8;

void check_size(std::uint64_t size) {
  if (size > limits::piece_elements) {
    fail(ErrorCode::invalid, "a selection of ", size, " elements is beyond the limit of ",
         limits::piece_elements);
  }
}

// `copy(at, packed, bytes)` takes byte offsets. Its size is a constant wherever single elements move.
template <std::size_t Width, class Copy>
void walk(const Selection& selection, Copy copy) {
  std::size_t packed = 0;
  for (const Run run : selection.runs()) {
    std::size_t at = run.start * Width;
    const std::size_t step = run.stride * Width;
    const std::size_t bytes = std::size_t{run.length} * Width;
    if (run.length == 1) {
      for (std::uint32_t left = run.repeats; left > 0; --left, at += step, packed += Width) {
        copy(at, packed, Width);
      }
    } else {
      for (std::uint32_t left = run.repeats; left > 0; --left, at += step, packed += bytes) {
        copy(at, packed, bytes);
      }
    }
  }
  for (const std::size_t offset : selection.offsets()) {
    copy(offset * Width, packed, Width);
    packed += Width;
  }
}

template <class Copy>
void walk(const Selection& selection, std::size_t width, Copy copy) {
  switch (width) {
    case 1:
      return walk<1>(selection, copy);
    case 2:
      return walk<2>(selection, copy);
    case 4:
      return walk<4>(selection, copy);
    default:
      return walk<8>(selection, copy);
  }
}

}  // namespace

Selection::Selection(std::vector<Run> runs) : runs_(std::move(runs)) {
  for (const Run& run : runs_) {
    if (run.length == 0 || run.repeats == 0) {
      fail(ErrorCode::invalid, "a selection has an empty run");
    }
    size_ = checked_sum(size_, checked_product(run.length, run.repeats));
    const std::uint64_t last = checked_sum(run.start, checked_product(run.stride, run.repeats - 1));
    end_ = std::max(end_, checked_sum(last, run.length));
  }
  check_size(size_);
}

Selection::Selection(std::vector<std::uint32_t> offsets)
    : offsets_(std::move(offsets)), size_(offsets_.size()) {
  check_size(size_);
  end_ = offsets_.empty() ? 0 : std::uint64_t{std::ranges::max(offsets_)} + 1;
}

std::optional<std::uint64_t> Selection::contiguous() const {
  return runs_.size() == 1 && runs_[0].repeats == 1 ? std::optional(runs_[0].start) : std::nullopt;
}

void Selection::gather(const std::byte* buffer, std::byte* packed, std::size_t width) const {
  walk(*this, width, [=](std::size_t at, std::size_t to, std::size_t bytes) {
    std::memcpy(packed + to, buffer + at, bytes);
  });
}

void Selection::scatter(const std::byte* packed, std::byte* buffer, std::size_t width) const {
  walk(*this, width, [=](std::size_t at, std::size_t from, std::size_t bytes) {
    std::memcpy(buffer + at, packed + from, bytes);
  });
}

void SelectionBuilder::add(std::uint64_t first, std::uint32_t length) {
  if (first != open_.start + open_.length) {
    close_stretch();
    open_ = {.start = first};
  }
  open_.length += length;
  size_ += length;
}

void SelectionBuilder::close_stretch() {
  if (open_.length == 0) {
    return;
  }
  if (!runs_.empty() && runs_.back().length == open_.length && open_.start > runs_.back().start) {
    Run& run = runs_.back();
    if (run.repeats == 1) {
      run.stride = open_.start - run.start;
    }
    if (open_.start == run.start + run.repeats * run.stride) {
      ++run.repeats;
      return;
    }
  }
  runs_.push_back(open_);
}

Selection SelectionBuilder::finish() && {
  close_stretch();
  runs_.shrink_to_fit();
  Selection as_runs(std::move(runs_));
  const std::size_t runs = as_runs.runs().size();
  if (runs <= 1 || runs * least_elements_per_run <= size_ || as_runs.end() > UINT32_MAX) {
    return as_runs;
  }
  std::vector<std::uint32_t> offsets;
  offsets.reserve(size_);
  as_runs.for_each([&](std::uint64_t first, std::uint64_t length) {
    for (std::uint64_t offset = first; offset < first + length; ++offset) {
      offsets.push_back(static_cast<std::uint32_t>(offset));
    }
  });
  return Selection(std::move(offsets));
}

}  // namespace millrace::proto
