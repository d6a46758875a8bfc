// The summary's advice on tuning. The first rule that applies gives it.
#include <algorithm>

#include "server/telemetry/figures.hpp"
#include "server/telemetry/views.hpp"

namespace millrace::server {
namespace {

using proto::concat;
using Status = AggregatorStatus;

// The advice for a run in which the aggregators were the limit.
std::string bottleneck(const Overview& overview) {
  const PhaseSeconds seconds = mean_phases(overview);
  const auto in = [&](auto... phases) { return (seconds[index_of(phases)] + ...); };
  const double storage_s = in(Phase::write, Phase::read, Phase::flush, Phase::open);
  const bool is_relinked = relinked_job(overview) != nullptr;
  const double among_s = in(Phase::exchange, Phase::wait);
  const double most_s =
      std::max({storage_s, among_s, in(Phase::codec), in(Phase::decompose), in(Phase::regrid)});
  if (most_s == in(Phase::codec)) {
    return "compression-bound: give the aggregators more cores, or lower the level";
  }
  if (most_s == in(Phase::regrid)) {
    return "regridding-bound: raise --aggregators, if there are free cores for them";
  }
  if (most_s == in(Phase::decompose)) {
    return is_relinked ? "checking maps took longest: raise --aggregators, if there are free cores for them"
                       : "checking maps took longest: make each decomposition once, and keep it";
  }
  if (most_s == among_s) {
    return in(Phase::exchange) > in(Phase::wait)
               ? "exchange-bound: try --rearranger box, and check the network that MPI uses"
               : concat("the aggregators mostly waited for each other: give each a free core",
                        is_relinked ? "" : ", and use fewer, larger calls");
  }
  if (overview.aggregators.front().evictions > overview.aggregators.front().files_opened) {
    return "files were closed and reopened again and again: raise --open-files";
  }
  if (mean(overview, &Status::steps_cpu_s) > 0.75 * total(seconds)) {
    return "processor-bound: raise --aggregators, if there are free cores for them";
  }
  const bool one_node = std::ranges::all_of(overview.aggregators, [&](const Status& each) {
    return each.host == overview.aggregators.front().host;
  });
  const std::string less =
      is_relinked ? "compress with a [[file]] rule, or write less" : "compress, or write less";
  return one_node ? "storage-bound: more aggregators on this node will not help; " + less
                  : "storage-bound: raise --stripe-count if targets are unused; else " + less;
}

// The advice for a relinked model that mostly awaited results, from aggregators that had time to spare.
std::string advice_on_closes(const Overview& overview, const RankTimes& rank) {
  if (closes(overview, proto::Closing::wait)) {
    return "closes and syncs waited for storage: leave the setting close at its default, background";
  }
  if (closes(overview, proto::Closing::unguarded)) {
    return "closes and syncs waited for storage: link Millrace's library into the executable itself";
  }
  const auto calls = calls_by_time(rank);
  if (!calls.empty() && (calls.front().first == "close" || calls.front().first == "sync")) {
    return "closes and syncs waited for the server to take the values: raise --memory";
  }
  return bottleneck(overview);
}

}  // namespace

std::string advise(const Overview& overview) {
  const JobStatus* job = most_blocked(overview);
  if (overview.aggregators.front().failures > 0) {
    return "mend the failure first: the server's log gives its cause";
  }
  if (job == nullptr) {
    return relinked_job(overview) != nullptr
               ? "none, because the model ended before it could report its time"
               : "call finish() on every rank, so that the model's time is reported";
  }
  const RankTimes& rank = job->program;
  const double busy_s = total(mean_phases(overview));
  if (rank.blocked_s < 0.05 * rank.connected_s) {
    return "output costs the model under 5% of its time: nothing to tune";
  }
  if (rank.blocked_s < 1) {
    return "the model was blocked for under a second: too little to tune by";
  }
  if (own_work_s(rank) > rank.blocked_s / 2) {
    return "the time went on the ranks themselves, copying and setting up: no server setting will help";
  }
  if (mean(overview, &Status::network_cpu_s) > std::max(busy_s, rank.connected_s / 2)) {
    return "receiving-bound: raise --aggregators";
  }
  if (busy_s < (rank.staging_s + rank.results_s) / 2) {
    return "the aggregators were idle while the model waited: look for a late rank with millrace status";
  }
  if (busy_s > 0.7 * rank.connected_s) {
    return bottleneck(overview);
  }
  if (rank.staging_s > rank.results_s) {
    return "staging was full, yet the aggregators had time to spare: raise --staging or --memory";
  }
  if (overview.sum(&Status::bytes_read) > overview.sum(&Status::bytes_written)) {
    return bottleneck(overview);
  }
  return relinked_job(overview) != nullptr
             ? advice_on_closes(overview, rank)
             : "the model mostly awaited results: use close_async and sync_async, and sync less often";
}

}  // namespace millrace::server
