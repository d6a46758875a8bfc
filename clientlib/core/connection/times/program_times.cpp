#include "clientlib/core/connection/times/program_times.hpp"

#include <map>
#include <mutex>

#include "clientlib/core/connection/times/call_times.hpp"

namespace millrace::client {
namespace {

struct FinishedJobs {
  std::mutex mutex;
  std::map<std::thread::id, ProgramTimes::Total> totals;  // by the thread that connected
};

// Never destroyed: a static Connection may outlive anything else.
FinishedJobs& finished_jobs() {
  static FinishedJobs& only = *new FinishedJobs;
  return only;
}

}  // namespace

ProgramTimes::ProgramTimes(std::string server, proto::Instant connected)
    : connected_(connected), earlier_{.server = std::move(server), .first_connected = connected} {
  const std::lock_guard lock(finished_jobs().mutex);
  const auto last = finished_jobs().totals.extract(thread_);
  if (last && last.mapped().server == earlier_.server) {
    earlier_ = last.mapped();
  }
}

wire::TimeReport ProgramTimes::total_with(const wire::TimeReport& of_job) const {
  using namespace std::chrono_literals;
  const auto since_first = static_cast<std::uint64_t>((connected_ - earlier_.first_connected) / 1us);
  wire::TimeReport total = earlier_.times;
  add_times(total, of_job);
  total.set_connected_us(std::max(since_first + of_job.connected_us(), total.blocked_us()));
  return total;
}

void ProgramTimes::finish_job(const wire::TimeReport& of_job) const {
  Total total = earlier_;
  total.times = total_with(of_job);
  const std::lock_guard lock(finished_jobs().mutex);
  finished_jobs().totals.insert_or_assign(thread_, std::move(total));
}

}  // namespace millrace::client
