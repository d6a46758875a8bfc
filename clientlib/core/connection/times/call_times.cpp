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
  proto::CallTime longest;
};

// Never destroyed: a static Connection may outlive anything else.
GuardsTime& guards_time() {
  static GuardsTime& only = *new GuardsTime;
  return only;
}

std::uint64_t microseconds_of(proto::Instant::duration time) {
  return std::chrono::duration_cast<std::chrono::microseconds>(time).count();
}

}  // namespace

proto::Instant::duration CallTimes::total() const {
  return std::reduce(times_.begin(), times_.end());
}

std::vector<proto::CallTime> CallTimes::list() const {
  std::vector<proto::CallTime> calls;
  for (std::size_t kind = 0; kind < times_.size(); ++kind) {
    if (const std::uint64_t time = microseconds_of(times_[kind]); time > 0) {
      calls.push_back({.call = std::string(call_names.at(kind)), .microseconds = time});
    }
  }
  return calls;
}

void add_call_times(std::vector<proto::CallTime>& sum, const std::vector<proto::CallTime>& more) {
  for (const proto::CallTime& time : more) {
    if (const auto same = std::ranges::find(sum, time.call, &proto::CallTime::call); same != sum.end()) {
      same->microseconds += time.microseconds;
    } else {
      sum.push_back(time);
    }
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
  if (microseconds_of(time) > waits.longest.microseconds) {
    const std::string_view name = path.substr(path.rfind('/') + 1, proto::limits::name_bytes);
    waits.longest = {.call = proto::concat("its own ", operation, name.empty() ? "" : " of ", name),
                     .microseconds = microseconds_of(time)};
  }
}

proto::TimeReport with_guards_time(proto::TimeReport of_program) {
  GuardsTime& waits = guards_time();
  const std::unique_lock lock(waits.mutex, std::try_to_lock);
  if (lock && waits.total_us > 0) {
    const bool has_others = waits.longest.microseconds < waits.total_us * 9 / 10;
    of_program.calls.push_back(
        {.call = waits.longest.call + (has_others ? " and the like" : ""), .microseconds = waits.total_us});
    of_program.blocked_us += waits.total_us;
    of_program.results_us += waits.total_us;
    of_program.connected_us = std::max(of_program.connected_us, of_program.blocked_us);
  }
  return of_program;
}

}  // namespace millrace::client
