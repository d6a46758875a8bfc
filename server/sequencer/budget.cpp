#include "server/sequencer/budget.hpp"

#include <algorithm>

namespace millrace::server {
namespace {

constexpr std::uint64_t least_window = 4U << 10;
constexpr std::uint64_t largest_window = 4U << 20;

// A round's block must fit a share together with what the subset rearranger relays: as much again on its
// way in, and some times as much on its way out where the ranks are unevenly spread.
std::uint64_t blocks_per_share(std::uint32_t aggregators) {
  return 2 + std::min(aggregators, 6U);
}

}  // namespace

Budget::Budget(std::uint64_t memory, std::uint32_t most_jobs, std::uint32_t aggregators)
    : most_jobs_(most_jobs),
      aggregators_(aggregators),
      common_(MemoryPlan(memory).input / 2),
      least_share_(common_ / 2 / most_jobs),
      bonus_(common_ / 2) {}

std::optional<proto::JobLimits> Budget::admit(proto::JobId job, std::uint32_t ranks) {
  if (accounts_.size() >= most_jobs_) {
    return std::nullopt;
  }
  const std::uint64_t bonus = bonus_ / std::min<std::uint64_t>(4, most_jobs_ - accounts_.size());
  bonus_ -= bonus;
  const std::uint64_t share = least_share_ + bonus;
  accounts_[job] = {.share = share};
  return proto::JobLimits{
      .reserved_bytes = share,
      .round_elements = std::max<std::uint64_t>(1, share / blocks_per_share(aggregators_) / sizeof(double)),
      .window = std::clamp(share / 5 / ranks, least_window, largest_window),
      .root_window = std::clamp(share / 5, least_window, largest_window)};
}

void Budget::release(proto::JobId job) {
  hold(job, 0);
  bonus_ += accounts_.at(job).share - least_share_;
  accounts_.erase(job);
}

std::uint64_t Budget::allowance(proto::JobId job) const {
  const Account& account = accounts_.at(job);
  const std::uint64_t lent_to_others = std::min(common_, lent_ - account.borrowed);
  return account.share + std::min(common_ / accounts_.size(), common_ - lent_to_others);
}

void Budget::hold(proto::JobId job, std::uint64_t bytes) {
  Account& account = accounts_.at(job);
  lent_ -= account.borrowed;
  account.borrowed = bytes - std::min(bytes, account.share);
  lent_ += account.borrowed;
}

}  // namespace millrace::server
