#include "proto/model/selection.hpp"

#include <algorithm>
#include <cstring>
#include <functional>

#include "proto/base/byte_order.hpp"
#include "proto/base/errors.hpp"
#include "proto/base/limits.hpp"

namespace millrace::proto {
namespace {

// A Run takes as much memory as six offsets, and as much time as a few more. Shorter runs become offsets.
constexpr std::uint64_t least_elements_per_run = 8;

void check_size(std::uint64_t size) {
  if (size > limits::piece_elements) {
    fail(ErrorCode::invalid, "a selection of ", size, " elements is beyond the limit of ",
         limits::piece_elements);
  }
}

// Prefetches `bytes` from further on in the source. The processor's own prefetching stops at each page, and
// short copies give it no time to start again. A prefetch never faults.
[[gnu::always_inline]] inline void prefetch_ahead(const std::byte* source, std::size_t bytes) {
  constexpr std::size_t distance = 2048;
  constexpr std::size_t cache_line = 64;
  for (std::size_t done = 0; bytes > sizeof(double) && bytes <= distance && done < bytes;
       done += cache_line) {
    __builtin_prefetch(
        reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(source) + distance + done));
  }
}

// Calls `copy(at, packed, bytes)`, with byte offsets, for each stretch. For single elements `bytes` is a
// compile-time constant.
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
#pragma GCC unroll 8
  for (const std::size_t offset : selection.offsets()) {
    copy(offset * Width, packed, Width);
    packed += Width;
  }
}

// Calls `visit` with the width as a constant.
template <class Visit>
void with_width(std::size_t width, Visit visit) {
  switch (width) {
    case 1:
      return visit(std::integral_constant<std::size_t, 1>());
    case 2:
      return visit(std::integral_constant<std::size_t, 2>());
    case 4:
      return visit(std::integral_constant<std::size_t, 4>());
    default:
      return visit(std::integral_constant<std::size_t, 8>());
  }
}

template <class Copy>
void walk(const Selection& selection, std::size_t width, Copy copy) {
  with_width(width, [&](auto constant) { walk<constant>(selection, copy); });
}

// Calls `visit` with a function like memcpy.
template <class Visit>
void with_copy(Stores stores, Visit visit) {
  if (stores == Stores::cached) {
    visit([](std::byte* to, const std::byte* from, std::size_t bytes) { std::memcpy(to, from, bytes); });
    return;
  }
  visit([](std::byte* to, const std::byte* from, std::size_t bytes) {
    bytes <= sizeof(double) ? void(std::memcpy(to, from, bytes)) : copy_streaming(to, from, bytes);
  });
  end_streaming();
}

// As walk(), for the part of one run that lies `within`. `packed` is the offset of the run's first element.
template <std::size_t Width, class Copy>
void walk_run(const Run run, const Range within, std::size_t packed, Copy copy) {
  const std::uint64_t stride = run.repeats > 1 ? run.stride : run.length;
  const std::uint64_t first_end = run.start + run.length;
  std::uint64_t repeat = within.begin < first_end ? 0 : (within.begin - first_end) / stride + 1;
  const bool cut_short = run.start + (run.repeats - 1) * stride >= within.end;
  const std::uint64_t end = cut_short ? divide_up(within.end - run.start, stride) : run.repeats;
  if (run.length == 1) {
    for (; repeat < end; ++repeat) {
      copy((run.start + repeat * stride - within.begin) * Width, packed + repeat * Width, Width);
    }
    return;
  }
  for (; repeat < end; ++repeat) {
    const std::uint64_t start = run.start + repeat * stride;
    const Range both{.begin = std::max(start, within.begin), .end = std::min(start + run.length, within.end)};
    copy((both.begin - within.begin) * Width, packed + (repeat * run.length + both.begin - start) * Width,
         both.size() * Width);
  }
}

}  // namespace

Selection::Selection(std::vector<Run> runs) : runs_(std::move(runs)) {
  for (const Run& run : runs_) {
    if (run.length == 0 || run.repeats == 0) {
      fail(ErrorCode::invalid, "a selection has an empty run");
    }
    ascending_ = ascending_ && run.start >= end_ && (run.repeats == 1 || run.stride >= run.length);
    elements_before_.push_back(static_cast<std::uint32_t>(size_));
    size_ = checked_sum(size_, checked_product(run.length, run.repeats));
    const std::uint64_t last = checked_sum(run.start, checked_product(run.stride, run.repeats - 1));
    begin_ = std::min(begin_, run.start);
    end_ = std::max(end_, checked_sum(last, run.length));
  }
  check_size(size_);
}

Selection::Selection(std::vector<std::uint32_t> offsets)
    : offsets_(std::move(offsets)), size_(offsets_.size()) {
  check_size(size_);
  begin_ = offsets_.empty() ? begin_ : std::ranges::min(offsets_);
  end_ = offsets_.empty() ? 0 : std::uint64_t{std::ranges::max(offsets_)} + 1;
  ascending_ = std::ranges::adjacent_find(offsets_, std::greater_equal()) == offsets_.end();
}

std::optional<std::uint64_t> Selection::contiguous() const {
  return runs_.size() == 1 && runs_[0].repeats == 1 ? std::optional(runs_[0].start) : std::nullopt;
}

void Selection::gather(const std::byte* buffer, std::byte* packed, std::size_t width, Stores stores) const {
  with_copy(runs_.empty() ? Stores::cached : stores, [&](auto copy) {
    walk(*this, width,
         [=](std::size_t at, std::size_t to, std::size_t bytes) { copy(packed + to, buffer + at, bytes); });
  });
}

void Selection::scatter(const std::byte* packed, std::byte* buffer, std::size_t width, Stores stores) const {
  with_copy(runs_.empty() ? Stores::cached : stores, [&](auto copy) {
    walk(*this, width, [=](std::size_t at, std::size_t from, std::size_t bytes) {
      copy(buffer + at, packed + from, bytes);
    });
  });
}

// Only a map that names a cell twice on one rank is not ascending. It cannot be searched.
template <std::size_t Width, class Copy>
void Selection::walk_within(const Range within, Copy copy) const {
  if (within.begin >= end_ || within.end <= begin_ || within.empty()) {
    return;
  }
  if (within.begin <= begin_ && within.end >= end_) {
    walk<Width>(*this,
                [=, skipped = within.begin * Width](std::size_t at, std::size_t packed, std::size_t bytes) {
                  copy(at - skipped, packed, bytes);
                });
    return;
  }
  if (!ascending_) {
    std::size_t packed = 0;
    for_each([&](std::uint64_t first, std::uint64_t length) {
      if (first < within.end) {
        walk_run<Width>({.start = first, .length = static_cast<std::uint32_t>(length)}, within, packed, copy);
      }
      packed += length * Width;
    });
    return;
  }
  const auto later = std::ranges::upper_bound(runs_, within.begin, {}, &Run::start);
  for (auto run = later == runs_.begin() ? later : later - 1; run != runs_.end() && run->start < within.end;
       ++run) {
    walk_run<Width>(*run, within, elements_before_[run - runs_.begin()] * Width, copy);
  }
  const std::uint32_t* const offsets = offsets_.data();
  const std::size_t end = std::ranges::lower_bound(offsets_, within.end) - offsets_.begin();
  const std::size_t begin = std::ranges::lower_bound(offsets_, within.begin) - offsets_.begin();
#pragma GCC unroll 8
  for (std::size_t i = begin; i < end; ++i) {
    copy((offsets[i] - within.begin) * Width, i * Width, Width);
  }
}

void Selection::gather_within(Range within, const std::byte* buffer, std::byte* packed, std::size_t width,
                              Stores stores) const {
  with_copy(runs_.empty() ? Stores::cached : stores, [&](auto copy) {
    with_width(width, [&](auto constant) {
      walk_within<constant>(within, [=](std::size_t at, std::size_t to, std::size_t bytes) {
        copy(packed + to, buffer + at, bytes);
      });
    });
  });
}

void Selection::scatter_within(Range within, const std::byte* packed, std::byte* buffer,
                               std::size_t width) const {
  with_width(width, [&](auto constant) {
    walk_within<constant>(within, [=](std::size_t at, std::size_t from, std::size_t bytes) {
      prefetch_ahead(packed + from, bytes);
      std::memcpy(buffer + at, packed + from, bytes);
    });
  });
}

void Selection::gather_swapped_within(Range within, const std::byte* buffer, std::byte* packed,
                                      std::size_t width, Stores stores) const {
  const auto swap = stores == Stores::streaming ? swap_bytes_streaming : swap_bytes;
  with_width(width, [&](auto constant) {
    walk_within<constant>(within, [=](std::size_t at, std::size_t to, std::size_t bytes) {
      bytes == constant ? swap_element<constant>(buffer + at, packed + to)
                        : swap(buffer + at, packed + to, bytes / constant, constant);
    });
  });
  end_streaming();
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
