#include "server/storage/hdf5/file/chunk_space.hpp"

#include <iterator>
#include <utility>

namespace millrace::server::hdf5 {
namespace {

constexpr std::size_t longest_list = 16384;  // at this length, all the lists take under 3 MiB
constexpr int most_gaps_tried = 16;

}  // namespace

void ChunkSpace::release(proto::Range range) {
  if (!is_flushed(range.begin)) {
    reused_.erase(range.begin);
    add_gap(range);
  } else if (free_after_flush_.size() < longest_list) {
    free_after_flush_.push_back(range);
  }
}

std::optional<std::uint64_t> ChunkSpace::take(std::uint64_t bytes,
                                              const std::function<bool(proto::Range)>& usable) {
  auto gap = gaps_by_size_.lower_bound({bytes, 0});
  for (int tried = 0; tried < most_gaps_tried && gap != gaps_by_size_.end(); ++tried, ++gap) {
    const auto [size, begin] = *gap;
    if (usable({.begin = begin, .end = begin + bytes})) {
      remove_gap({.begin = begin, .end = begin + size});
      add_gap({.begin = begin + bytes, .end = begin + size});
      if (begin < flushed_end_ && reused_.size() < longest_list) {
        reused_.insert(begin);
      }
      return begin;
    }
  }
  return std::nullopt;
}

void ChunkSpace::note_flush(std::uint64_t file_size, std::uint64_t confirmed_size) {
  flushed_end_ = file_size;
  reused_.clear();
  for (const proto::Range range : std::exchange(free_after_flush_, {})) {
    if (range.begin < confirmed_size) {
      free_after_flush_.push_back(range);
    } else {
      add_gap(range);
    }
  }
}

void ChunkSpace::add_gap(proto::Range range) {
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

void ChunkSpace::remove_gap(proto::Range range) {
  gaps_.erase(range.begin);
  gaps_by_size_.erase({range.size(), range.begin});
}

}  // namespace millrace::server::hdf5
