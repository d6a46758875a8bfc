#include "clientlib/core/connection/times/call_times.hpp"

#include <algorithm>
#include <mutex>
#include <numeric>

#include "proto/base/errors.hpp"
#include "proto/base/limits.hpp"

namespace millrace::client {
namespace {

constexpr auto call_names =
    std::to_array<std::string_view>({"connect", "decomposition", "create", "open", "define", "write", "read",
                                     "put", "get", "check", "sync", "close", "streams", "finish"});

struct GuardsTime {
  std::mutex mutex;
  std::uint64_t total_us = 0;
  std::uint64_t longest_us = 0;
  std::string longest;
};

// Never destroyed: a static Connection may outlive anything else.
GuardsTime& guards_time() {
  static GuardsTime& only = *new GuardsTime;
  return only;
}

std::uint64_t microseconds_of(proto::Instant::duration time) {
  return std::chrono::duration_cast<std::chrono::microseconds>(time).count();
}

void add_call_time(wire::TimeReport& report, std::string_view call, std::uint64_t microseconds) {
  auto& calls = *report.mutable_calls();
  const auto same =
      std::find_if(calls.begin(), calls.end(), [&](const auto& each) { return each.call() == call; });
  wire::TimeReport::CallTime& time = same == calls.end() ? *calls.Add() : *same;
  time.set_call(std::string(call));
  time.set_microseconds(time.microseconds() + microseconds);
}

}  // namespace

proto::Instant::duration CallTimes::total() const {
  return std::reduce(times_.begin(), times_.end());
}

wire::TimeReport CallTimes::report() const {
  wire::TimeReport report;
  for (std::size_t kind = 0; kind < times_.size(); ++kind) {
    if (const std::uint64_t time = microseconds_of(times_[kind]); time > 0) {
      add_call_time(report, call_names.at(kind), time);
    }
  }
  return report;
}

void add_times(wire::TimeReport& sum, const wire::TimeReport& more) {
  sum.set_blocked_us(sum.blocked_us() + more.blocked_us());
  sum.set_staging_us(sum.staging_us() + more.staging_us());
  sum.set_results_us(sum.results_us() + more.results_us());
  sum.set_jobs(sum.jobs() + more.jobs());
  for (const auto& time : more.calls()) {
    add_call_time(sum, time.call(), time.microseconds());
  }
}

// It does not wait for the mutex: a signal handler or a forked child may find that locked for ever.
void note_guards_time(std::string_view operation, std::string_view path, proto::Instant::duration time) {
  GuardsTime& waits = guards_time();
  const std::unique_lock lock(waits.mutex, std::try_to_lock);
  if (!lock) {
    return;
  }
  waits.total_us += microseconds_of(time);
  if (microseconds_of(time) > waits.longest_us) {
    const std::string_view name = path.substr(path.rfind('/') + 1, proto::limits::name_bytes);
    waits.longest = proto::concat("its own ", operation, name.empty() ? "" : " of ", name);
    waits.longest_us = microseconds_of(time);
  }
}

wire::TimeReport with_guards_time(wire::TimeReport of_program) {
  GuardsTime& waits = guards_time();
  const std::unique_lock lock(waits.mutex, std::try_to_lock);
  if (lock && waits.total_us > 0) {
    const bool has_others = waits.longest_us < waits.total_us * 9 / 10;
    add_call_time(of_program, waits.longest + (has_others ? " and the like" : ""), waits.total_us);
    of_program.set_blocked_us(of_program.blocked_us() + waits.total_us);
    of_program.set_results_us(of_program.results_us() + waits.total_us);
    of_program.set_connected_us(std::max(of_program.connected_us(), of_program.blocked_us()));
  }
  return of_program;
}

}  // namespace millrace::client
