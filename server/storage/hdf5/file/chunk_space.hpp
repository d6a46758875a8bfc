// The free space that compressed chunks leave when they are rewritten. We manage it because HDF5 would reuse
// it too early: while the index on disk still points to it, or while another aggregator still caches its
// bytes.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "proto/model/shares.hpp"

namespace millrace::server::hdf5 {

// Space stays unused for good if the lists are too full to take it, or if it is still listed at closing.
class ChunkSpace {
 public:
  explicit ChunkSpace(std::uint64_t file_size) : flushed_end_(file_size) {}

  // The size of the file when its index was last stored.
  std::uint64_t flushed_end() const { return flushed_end_; }

  // Whether the index on disk may point to the chunk at this address.
  bool is_flushed(std::uint64_t address) const {
    return address < flushed_end_ && !reused_.contains(address);
  }

  // The space of a flushed chunk becomes free at the next flush, and any other at once.
  void release(proto::Range range);

  // Takes `bytes` from one of the smallest gaps that are large enough, if they are `usable`.
  std::optional<std::uint64_t> take(std::uint64_t bytes, const std::function<bool(proto::Range)>& usable);

  // Space before `confirmed_size` stays taken, since undoing the flush would need it.
  void note_flush(std::uint64_t file_size, std::uint64_t confirmed_size);

 private:
  void add_gap(proto::Range range);
  void remove_gap(proto::Range range);

  std::uint64_t flushed_end_;
  std::set<std::uint64_t> reused_;  // the chunks that were put before flushed_end_ since the flush
  std::vector<proto::Range> free_after_flush_;
  std::map<std::uint64_t, std::uint64_t> gaps_;                     // begin and end
  std::set<std::pair<std::uint64_t, std::uint64_t>> gaps_by_size_;  // size and begin
};

}  // namespace millrace::server::hdf5
