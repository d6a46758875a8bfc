#include "server/storage/hdf5/file/free_space.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

namespace millrace::server::hdf5 {
namespace {

constexpr std::size_t longest_list = 16384;  // at this length, all the lists take under 3 MiB
constexpr int most_gaps_tried = 16;

}  // namespace

FreeSpace::FreeSpace(std::uint64_t flushed_end, const std::vector<proto::Range>& gaps)
    : flushed_end_(flushed_end) {
  for (const proto::Range gap : gaps) {
    add_gap(gap);
  }
}

std::vector<proto::Range> FreeSpace::flushed_parts(proto::Range range) const {
  return taken_.missing({.begin = range.begin, .end = std::clamp(flushed_end_, range.begin, range.end)});
}

std::vector<proto::Range> FreeSpace::unflushed_parts(proto::Range range) const {
  const std::uint64_t end = std::clamp(flushed_end_, range.begin, range.end);
  std::vector<proto::Range> parts = taken_.within({.begin = range.begin, .end = end});
  if (end < range.end) {
    parts.push_back({.begin = end, .end = range.end});
  }
  return parts;
}

void FreeSpace::release(proto::Range range) {
  for (const proto::Range part : unflushed_parts(range)) {
    add_gap(part);
  }
  for (const proto::Range part : flushed_parts(range)) {
    if (free_after_flush_.size() < longest_list) {
      free_after_flush_.push_back(part);
    }
  }
}

std::optional<std::uint64_t> FreeSpace::take(std::uint64_t bytes,
                                             const std::function<bool(proto::Range)>& usable) {
  if (taken_.ranges() >= longest_list) {
    return std::nullopt;
  }
  auto gap = gaps_by_size_.lower_bound({bytes, 0});
  for (int tried = 0; tried < most_gaps_tried && gap != gaps_by_size_.end(); ++tried, ++gap) {
    const auto [size, begin] = *gap;
    if (usable({.begin = begin, .end = begin + bytes})) {
      remove_gap({.begin = begin, .end = begin + size});
      add_gap({.begin = begin + bytes, .end = begin + size});
      taken_.insert({.begin = begin, .end = begin + bytes});
      return begin;
    }
  }
  return std::nullopt;
}

void FreeSpace::note_flush(std::uint64_t allocated, std::uint64_t confirmed_size) {
  flushed_end_ = std::max(allocated, std::min(flushed_end_, confirmed_size));
  taken_ = {};
  for (const proto::Range range : std::exchange(free_after_flush_, {})) {
    if (range.begin < confirmed_size) {
      free_after_flush_.push_back(range);
    } else {
      add_gap(range);
    }
  }
}

std::vector<proto::Range> FreeSpace::all() const {
  RangeSet joined;
  for (const auto& [begin, end] : gaps_) {
    joined.insert({.begin = begin, .end = end});
  }
  for (const proto::Range range : free_after_flush_) {
    joined.insert(range);
  }
  return joined.within({.begin = 0, .end = flushed_end_});
}

void FreeSpace::add_gap(proto::Range range) {
  if (const auto next = gaps_.find(range.end); next != gaps_.end()) {
    range.end = next->second;
    remove_gap({.begin = next->first, .end = next->second});
  }
  if (const auto after = gaps_.lower_bound(range.begin);
      after != gaps_.begin() && std::prev(after)->second == range.begin) {
    const auto before = std::prev(after);
    range.begin = before->first;
    remove_gap({.begin = before->first, .end = before->second});
  }
  if (!range.empty() && gaps_.size() < longest_list) {
    gaps_.emplace(range.begin, range.end);
    gaps_by_size_.emplace(range.size(), range.begin);
  }
}

void FreeSpace::remove_gap(proto::Range range) {
  gaps_.erase(range.begin);
  gaps_by_size_.erase({range.size(), range.begin});
}

}  // namespace millrace::server::hdf5
