// How an aggregator's memory is divided among its uses and its jobs. It is the same on every aggregator.
#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "proto/wire/messages.hpp"
#include "server/system/settings.hpp"

namespace millrace::server {

// Half of the input memory is in shares that no other job can take, so that each can always go on. Early
// jobs get larger shares, since most servers see one or two. The other half is lent to whoever needs it.
class Budget {
 public:
  Budget(std::uint64_t memory, std::uint32_t most_jobs, std::uint32_t aggregators);

  // None if every share is taken.
  std::optional<proto::JobLimits> admit(proto::JobId job, std::uint32_t ranks);
  void release(proto::JobId job);

  std::uint64_t allowance(proto::JobId job) const;  // what the job may hold now, in all
  void hold(proto::JobId job, std::uint64_t bytes);

 private:
  struct Account {
    std::uint64_t share = 0;
    std::uint64_t borrowed = 0;
  };

  std::uint32_t most_jobs_;
  std::uint32_t aggregators_;
  std::uint64_t common_;
  std::uint64_t least_share_;
  std::uint64_t bonus_;  // not yet in any share
  std::uint64_t lent_ = 0;
  std::map<proto::JobId, Account> accounts_;
};

}  // namespace millrace::server
