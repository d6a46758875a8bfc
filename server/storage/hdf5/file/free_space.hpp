// The free space of a file that HDF5 does not manage. We take the space of rewritten compressed chunks from
// HDF5, which would reuse it too early: while the index on disk still points to it, or while another
// aggregator still caches its bytes. We take all other free space when HDF5 closes the file and forgets it.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "server/storage/values/written_ranges.hpp"

namespace millrace::server::hdf5 {

// Space stays unused for good if the lists are too full to take it.
class FreeSpace {
 public:
  FreeSpace() = default;

  // `gaps` are free, and so is all from `flushed_end` on.
  explicit FreeSpace(std::uint64_t flushed_end, const std::vector<proto::Range>& gaps = {});

  // The metadata on disk points to nothing from here on.
  std::uint64_t flushed_end() const { return flushed_end_; }

  // The parts of the range that the metadata on disk may point to, and the other parts.
  std::vector<proto::Range> flushed_parts(proto::Range range) const;
  std::vector<proto::Range> unflushed_parts(proto::Range range) const;

  // Flushed space becomes free at the next flush, and any other at once.
  void release(proto::Range range);

  // Takes `bytes` from one of the smallest gaps that are large enough, if they are `usable`.
  std::optional<std::uint64_t> take(std::uint64_t bytes, const std::function<bool(proto::Range)>& usable);

  // Released space before `confirmed_size` stays taken, since undoing the flush would need it.
  void note_flush(std::uint64_t allocated, std::uint64_t confirmed_size);

  // What is free once the last flush is confirmed, in ascending order.
  std::vector<proto::Range> all() const;

 private:
  void add_gap(proto::Range range);
  void remove_gap(proto::Range range);

  std::uint64_t flushed_end_ = 0;
  RangeSet taken_;  // from the gaps, since the flush
  std::vector<proto::Range> free_after_flush_;
  std::map<std::uint64_t, std::uint64_t> gaps_;                     // begin and end
  std::set<std::pair<std::uint64_t, std::uint64_t>> gaps_by_size_;  // size and begin
};

}  // namespace millrace::server::hdf5
