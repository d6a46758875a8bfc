#include "server/storage/values/written_ranges.hpp"

#include <algorithm>

namespace millrace::server {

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
  auto each = ends_.upper_bound(bounds.begin);
  if (each != ends_.begin()) {
    --each;
  }
  for (; each != ends_.end() && each->first < bounds.end; ++each) {
    const auto [begin, end] = *each;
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

void WrittenRanges::note_defined() {
  stored_.resize(schema_.variables().size());
  defined_lengths_.resize(schema_.dimensions().size());
  std::ranges::transform(schema_.dimensions(), defined_lengths_.begin(), &proto::Dimension::length);
}

proto::Range WrittenRanges::defined_elements(proto::VariableId variable) const {
  std::uint64_t count = 1;
  for (const proto::DimensionId dimension : schema_[variable].dimensions) {
    count *= defined_lengths_[index_of(dimension)];
  }
  return {.begin = 0, .end = count};
}

void WrittenRanges::note_all_stored() {
  note_defined();
  for (std::uint32_t i = 0; i < stored_.size(); ++i) {
    stored_[i].insert(defined_elements(proto::VariableId{i}));
  }
}

void WrittenRanges::note_stored(proto::VariableId variable, proto::Range elements) {
  stored_[index_of(variable)].insert(elements);
}

void WrittenRanges::forget(proto::VariableId variable) {
  if (index_of(variable) < stored_.size()) {
    stored_[index_of(variable)] = {};
  }
}

std::uint64_t WrittenRanges::room(proto::VariableId variable) const {
  constexpr std::size_t most_ranges = 1024;
  return most_ranges - std::min(most_ranges, stored_[index_of(variable)].ranges());
}

std::vector<Gap> WrittenRanges::gaps(proto::VariableId variable, proto::Range within) const {
  std::vector<Gap> gaps;
  const auto add = [&](proto::Range part) {
    for (const proto::Range& range : stored_[index_of(variable)].missing(part)) {
      gaps.push_back({.variable = variable, .elements = range});
    }
  };
  for (auto torn = torn_.lower_bound({variable, 0}); torn != torn_.end() && torn->first.first == variable;
       ++torn) {
    add({.begin = within.begin, .end = std::min(within.end, torn->first.second)});
    within.begin = std::max(within.begin, torn->second);
  }
  add(within);
  return gaps;
}

void WrittenRanges::note_writing(proto::VariableId variable) {
  auto range = expected_.lower_bound({variable, 0});
  while (range != expected_.end() && range->first.first == variable) {
    torn_.insert(expected_.extract(range++));
  }
}

void WrittenRanges::note_whole(proto::VariableId variable, proto::Range within) {
  for (Ranges* ranges : {&expected_, &torn_}) {
    const auto end = ranges->lower_bound({variable, within.end});
    for (auto range = ranges->lower_bound({variable, within.begin}); range != end;
         range = ranges->erase(range)) {
      note_stored(variable, {.begin = range->first.second, .end = range->second});
    }
  }
}

std::vector<Gap> WrittenRanges::torn() const {
  std::vector<Gap> all;
  for (const auto& [begin, end] : torn_) {
    all.push_back({.variable = begin.first, .elements = {.begin = begin.second, .end = end}});
  }
  return all;
}

}  // namespace millrace::server
