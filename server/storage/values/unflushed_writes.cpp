#include "server/storage/values/unflushed_writes.hpp"

#include <algorithm>

namespace millrace::server {
namespace {

constexpr std::size_t most_entries = 32768;  // under 2 MiB
constexpr std::uint32_t several_writers = UINT32_MAX;

std::uint64_t chunk_hash(proto::VariableId variable, const proto::Shape& start) {
  constexpr std::uint64_t golden_fraction = 0x9E3779B97F4A7C15;
  std::uint64_t hash = index_of(variable) + 1;
  for (const std::uint64_t index : start) {
    hash *= golden_fraction;
    hash = (hash ^ (hash >> 32)) + index;
  }
  return hash;
}

}  // namespace

void UnflushedWrites::note_elements(proto::VariableId variable, proto::Range elements, By writer) {
  proto::Range& hull = hulls_.try_emplace({variable, writer}, elements).first->second;
  hull = {.begin = std::min(hull.begin, elements.begin), .end = std::max(hull.end, elements.end)};
}

bool UnflushedWrites::has_other_writer(proto::VariableId variable, proto::Range elements, By user) const {
  const auto written = [&](By writer) {
    const auto hull = hulls_.find({variable, writer});
    return hull != hulls_.end() && hull->second.begin < elements.end && elements.begin < hull->second.end;
  };
  return written(By::any_aggregator) || (user == By::any_aggregator && written(By::first_aggregator));
}

void UnflushedWrites::note_bytes(proto::Range bytes, std::uint32_t writer) {
  auto range = ranges_.lower_bound(bytes.begin);
  if (range != ranges_.begin() && std::prev(range)->second.end >= bytes.begin) {
    --range;
  }
  proto::Range joined = bytes;
  std::uint32_t joint_writer = writer;
  while (range != ranges_.end() && range->first <= bytes.end) {
    const auto [end, other] = range->second;
    if (other != writer && (end == bytes.begin || range->first == bytes.end)) {
      ++range;
      continue;
    }
    joined = {.begin = std::min(joined.begin, range->first), .end = std::max(joined.end, end)};
    joint_writer = other == joint_writer ? other : several_writers;
    range = ranges_.erase(range);
  }
  ranges_[joined.begin] = {.end = joined.end, .writer = joint_writer};
}

bool UnflushedWrites::has_other_writer(proto::Range bytes, std::uint32_t aggregator) const {
  auto range = ranges_.lower_bound(bytes.begin);
  if (range != ranges_.begin() && std::prev(range)->second.end > bytes.begin) {
    --range;
  }
  for (; range != ranges_.end() && range->first < bytes.end; ++range) {
    if (range->second.writer != aggregator) {
      return true;
    }
  }
  return false;
}

void UnflushedWrites::note_chunk(proto::VariableId variable, const proto::Shape& start) {
  chunks_.insert(chunk_hash(variable, start));
}

bool UnflushedWrites::has_chunk(proto::VariableId variable, const proto::Shape& start) const {
  return chunks_.contains(chunk_hash(variable, start));
}

bool UnflushedWrites::is_full() const {
  return ranges_.size() + chunks_.size() >= most_entries;
}

void UnflushedWrites::clear() {
  variables_.clear();
  ranges_.clear();
  chunks_.clear();
}

}  // namespace millrace::server
