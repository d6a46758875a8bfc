#include "server/storage/values/written_ranges.hpp"

#include <algorithm>

namespace millrace::server {
namespace {

// The number, within the whole variable, of the slab's n-th element.
std::uint64_t position(const proto::Shape& shape, const proto::Slab& slab, std::uint64_t n) {
  std::uint64_t index = 0;
  std::uint64_t pitch = 1;
  for (std::size_t d = shape.size(); d-- > 0;) {
    index += (slab.start[d] + n % slab.count[d] * slab.stride[d]) * pitch;
    n /= slab.count[d];
    pitch *= shape[d];
  }
  return index;
}

std::uint64_t run_length(const proto::Shape& shape, const proto::Slab& slab) {
  std::uint64_t length = 1;
  for (std::size_t d = shape.size(); d-- > 0;) {
    if (slab.stride[d] != 1 && slab.count[d] != 1) {
      break;
    }
    length *= slab.count[d];
    if (slab.count[d] != shape[d]) {
      break;
    }
  }
  return length;
}

}  // namespace

void RangeSet::insert(proto::Range range) {
  if (range.empty()) {
    return;
  }
  auto next = ends_.upper_bound(range.begin);
  const bool joins_previous = next != ends_.begin() && std::prev(next)->second >= range.begin;
  if (!joins_previous) {
    ends_.emplace_hint(next, range.begin, range.end);
  }
  const auto joined = std::prev(next);
  joined->second = std::max(joined->second, range.end);
  while (next != ends_.end() && next->first <= joined->second) {
    joined->second = std::max(joined->second, next->second);
    next = ends_.erase(next);
  }
}

std::vector<proto::Range> RangeSet::within(proto::Range bounds) const {
  std::vector<proto::Range> found;
  for (const auto& [begin, end] : ends_) {
    if (const proto::Range part{.begin = std::max(begin, bounds.begin), .end = std::min(end, bounds.end)};
        !part.empty()) {
      found.push_back(part);
    }
  }
  return found;
}

std::vector<proto::Range> RangeSet::missing(proto::Range within) const {
  std::vector<proto::Range> gaps;
  auto next = ends_.upper_bound(within.begin);
  std::uint64_t at = next == ends_.begin() ? within.begin : std::max(within.begin, std::prev(next)->second);
  for (; next != ends_.end() && next->first < within.end; ++next) {
    gaps.push_back({.begin = at, .end = next->first});
    at = next->second;
  }
  if (at < within.end) {
    gaps.push_back({.begin = at, .end = within.end});
  }
  return gaps;
}

proto::Range hull_of(const proto::Shape& shape, const proto::Slab& slab) {
  return {.begin = position(shape, slab, 0),
          .end = position(shape, slab, proto::element_count(slab.count) - 1) + 1};
}

void for_each_run(const proto::Shape& shape, const proto::Slab& slab,
                  const std::function<void(proto::Range)>& visit) {
  const std::uint64_t length = run_length(shape, slab);
  const std::uint64_t elements = proto::element_count(slab.count);
  for (std::uint64_t done = 0; done < elements; done += length) {
    const std::uint64_t first = position(shape, slab, done);
    visit({.begin = first, .end = first + length});
  }
}

std::optional<std::vector<proto::Range>> runs_of(const proto::Shape& shape, const proto::Slab& slab,
                                                 std::uint64_t most) {
  if (proto::element_count(slab.count) / run_length(shape, slab) > most) {
    return std::nullopt;
  }
  std::vector<proto::Range> runs;
  for_each_run(shape, slab, [&](proto::Range run) { runs.push_back(run); });
  return runs;
}

void WrittenRanges::note_stored(proto::VariableId variable, proto::Range elements) {
  stored_.resize(std::max(stored_.size(), index_of(variable) + 1));
  stored_[index_of(variable)].insert(elements);
}

void WrittenRanges::forget(proto::VariableId variable) {
  if (index_of(variable) < stored_.size()) {
    stored_[index_of(variable)] = {};
  }
}

std::size_t WrittenRanges::ranges(proto::VariableId variable) const {
  return index_of(variable) < stored_.size() ? stored_[index_of(variable)].ranges() : 0;
}

std::vector<Gap> WrittenRanges::gaps(proto::VariableId variable, proto::Range within) const {
  const RangeSet nothing;
  const RangeSet& stored = index_of(variable) < stored_.size() ? stored_[index_of(variable)] : nothing;
  std::vector<Gap> gaps;
  for (const proto::Range& range : stored.missing(within)) {
    gaps.push_back({.variable = variable, .elements = range});
  }
  return gaps;
}

void WrittenRanges::note_writing(proto::VariableId variable) {
  auto record = expected_.lower_bound({variable, 0});
  while (record != expected_.end() && record->first == variable) {
    torn_.insert(expected_.extract(record++));
  }
}

void WrittenRanges::note_whole(const Record& record) {
  expected_.erase(record);
  torn_.erase(record);
}

}  // namespace millrace::server
