// Reserves disk space ahead of the writes that will need it.
#pragma once

#include <cstdint>

#include "server/storage/backend/backend.hpp"

namespace millrace::server {

// Turns a full disk, a quota or a file-size limit into an Error with the system's reason, before PnetCDF or
// HDF5 meets it, since neither recovers from that. The file's size does not change. Holds no descriptor
// between calls. All calls are collective, with the same arguments everywhere, and throw the same Error
// everywhere.
class Reservation {
 public:
  // `options` outlives it, and has the path of the moment.
  Reservation(const AggregatorGroup& group, const BackendOptions& options)
      : group_(&group),
        options_(&options),
        reservers_(options.targets > 1                  ? 0
                   : options.caching == Caching::shared ? group.size()
                                                        : 1) {}

  // Claims the bytes [begin, end) of the file, except those below the end of an earlier claim; if that
  // leaves none, no message is sent. Where the file system cannot reserve, only the size limit is checked.
  void claim(std::uint64_t begin, std::uint64_t end);

  // Claims all bytes before `end`, on aggregator 0, which is about to move data within them.
  void claim_for_move(std::uint64_t end);

  // Gives back what lies past the end of the file, which has at least `size` bytes as aggregator 0 knows it.
  // Where caches are separate, every aggregator must have flushed its writes.
  void trim(std::uint64_t size);

 private:
  const AggregatorGroup* group_;
  const BackendOptions* options_;

  // How many aggregators reserve. On one machine all do, each a part, because reserving may allocate pages,
  // which is half the cost of writing. Where each storage target has its own writer none does, because
  // reserving would take that writer's lock away.
  std::uint32_t reservers_;
  std::uint64_t end_ = 0;
  bool untrimmed_ = false;
};

}  // namespace millrace::server
