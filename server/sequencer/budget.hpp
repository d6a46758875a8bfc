// How an aggregator's memory is divided among its uses and its jobs. It is the same on every aggregator.
#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "proto/wire/messages.hpp"
#include "server/system/settings.hpp"

namespace millrace::server {

// Half of the input memory is reserved for single jobs, so that each can always go on. Early jobs get larger
// reservations, since most servers see one or two. The other half is lent evenly to the jobs that are writing
// or reading.
class Budget {
 public:
  // Local jobs have a budget of their own, of one part in so many. While there are any, it is not lent here.
  static constexpr std::uint64_t local_parts = 4;

  Budget(std::uint64_t memory, std::uint32_t most_jobs, std::uint32_t aggregators);

  // Returns nothing if the server already has its limit of jobs.
  std::optional<wire::JobLimits> admit(proto::JobId job, std::uint32_t ranks);
  void release(proto::JobId job);

  std::uint64_t allowance(proto::JobId job) const;  // bytes that the job may hold now, reserved or lent
  void hold(proto::JobId job, std::uint64_t bytes);

  // Regridding weights take from the half that is lent, for as long as they are loaded.
  void hold_weights(proto::JobId job, std::uint64_t bytes);

  void leave_room_for_local_jobs(bool exist) { for_local_jobs_ = exist ? 2 * common_ / local_parts : 0; }

 private:
  struct JobMemory {
    std::uint64_t reserved = 0;
    std::uint64_t borrowed = 0;
    std::uint64_t weights = 0;
    bool busy = false;  // it holds some memory for blocks
  };

  std::uint32_t most_jobs_;
  std::uint32_t aggregators_;
  std::uint64_t common_;
  std::uint64_t least_reserved_;
  std::uint64_t unreserved_;  // reservable bytes, beyond each job's minimum, that no job has yet
  std::uint64_t lent_ = 0;
  std::uint64_t for_local_jobs_ = 0;
  int busy_jobs_ = 0;
  std::map<proto::JobId, JobMemory> jobs_;
};

}  // namespace millrace::server
