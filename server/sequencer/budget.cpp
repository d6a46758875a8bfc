#include "server/sequencer/budget.hpp"

#include <algorithm>

#include "proto/model/shares.hpp"

namespace millrace::server {
namespace {

constexpr std::uint64_t least_window = 4U << 10;
constexpr std::uint64_t largest_window = 4U << 20;

// Smaller rounds cost more in their pieces than they gain by overlapping each other.
constexpr std::uint64_t worthwhile_round_elements = 1U << 16;

// A job's reserved bytes must hold a round's block and what the subset rearranger relays: one more block on
// its way in, and several on their way out if the ranks are unevenly spread.
std::uint64_t blocks_per_reservation(std::uint32_t aggregators) {
  return 2 + std::min(aggregators, 6U);
}

}  // namespace

Budget::Budget(std::uint64_t memory, std::uint32_t most_jobs, std::uint32_t aggregators)
    : most_jobs_(most_jobs),
      aggregators_(aggregators),
      common_(MemoryPlan(memory).input / 2),
      least_reserved_(common_ / 2 / most_jobs),
      unreserved_(common_ / 2) {}

std::optional<wire::JobLimits> Budget::admit(proto::JobId job, std::uint32_t ranks) {
  if (jobs_.size() >= most_jobs_) {
    return std::nullopt;
  }
  const std::uint64_t extra = unreserved_ / std::min<std::uint64_t>(4, most_jobs_ - jobs_.size());
  unreserved_ -= extra;
  const std::uint64_t reserved = least_reserved_ + extra;
  jobs_[job] = {.reserved = reserved};
  wire::JobLimits job_limits;
  job_limits.set_reserved_bytes(reserved);
  job_limits.set_round_elements(
      std::max<std::uint64_t>(1, reserved / blocks_per_reservation(aggregators_) / sizeof(double)));
  const std::uint64_t worthwhile = ranks <= proto::most_direct_senders
                                       ? std::min(reserved / sizeof(double), worthwhile_round_elements)
                                       : 0;
  job_limits.set_unrelayed_round_elements(std::max(job_limits.round_elements(), worthwhile));
  job_limits.set_window(std::clamp(reserved / 5 / ranks, least_window, largest_window));
  job_limits.set_root_window(std::clamp(reserved / 5, least_window, largest_window));
  return job_limits;
}

void Budget::release(proto::JobId job) {
  hold(job, 0);
  hold_weights(job, 0);
  unreserved_ += jobs_.at(job).reserved - least_reserved_;
  jobs_.erase(job);
}

std::uint64_t Budget::allowance(proto::JobId job) const {
  const JobMemory& usage = jobs_.at(job);
  const std::uint64_t lent_to_others = std::min(common_, lent_ + for_local_jobs_ - usage.borrowed);
  const std::uint64_t busy_jobs = busy_jobs_ + (usage.busy ? 0 : 1);
  return usage.reserved + std::min(common_ / busy_jobs, common_ - lent_to_others);
}

void Budget::hold(proto::JobId job, std::uint64_t bytes) {
  JobMemory& usage = jobs_.at(job);
  busy_jobs_ += (bytes > 0 ? 1 : 0) - (usage.busy ? 1 : 0);
  usage.busy = bytes > 0;
  lent_ -= usage.borrowed;
  usage.borrowed = bytes - std::min(bytes, usage.reserved);
  lent_ += usage.borrowed;
}

void Budget::hold_weights(proto::JobId job, std::uint64_t bytes) {
  JobMemory& usage = jobs_.at(job);
  lent_ = lent_ - usage.weights + bytes;
  usage.weights = bytes;
}

}  // namespace millrace::server
