// A rank's part in one job, from joining to leaving. The model's thread reaches the job's outbox only through
// this class, which holds the lock.
#pragma once

#include <functional>
#include <memory>

#include "clientlib/core/connection/outbox.hpp"
#include "clientlib/core/connection/settings.hpp"
#include "clientlib/core/connection/times/call_times.hpp"
#include "clientlib/core/connection/times/program_times.hpp"

namespace millrace::client {

class JobLinks;
class MessagingThread;

// A non-owning reference to a callable that takes the Outbox. Unlike std::function, it never allocates.
template <class Result>
class Visitor {
 public:
  template <class Function>
  Visitor(const Function& function)
      : function_(&function), call_([](const void* erased, Outbox& outbox) -> Result {
          return (*static_cast<const Function*>(erased))(outbox);
        }) {}

  Result operator()(Outbox& outbox) const { return call_(function_, outbox); }

 private:
  const void* function_;
  Result (*call_)(const void*, Outbox&);
};

class Membership {
 public:
  // Every message wakes several threads, so with `soon` calls collect for some milliseconds and travel as one
  // parcel. They are sent earlier if the model waits or has written much. `with_next` is for a caller that
  // goes on to wait, or to post again.
  enum class Urgency : std::uint8_t { with_next, soon, now };

  enum class Awaited : std::uint8_t { result, staging, result_with_staging };

  // Joins the job. `settings` must outlive this object. `blocked` returns the time that the model has spent
  // inside the library so far.
  Membership(const Settings& settings, std::function<CallTimes()> blocked);
  Membership(const Membership&) = delete;
  Membership& operator=(const Membership&) = delete;
  ~Membership();

  const wire::JobLimits& job_limits() const { return job_limits_; }
  std::uint32_t aggregators() const { return aggregators_; }
  const Settings& settings() const { return settings_; }
  Staging& staging();

  // Runs `change` on the outbox. Throws instead if the job has failed.
  void post(Urgency urgency, Visitor<void> change);

  // Runs `visit` on the outbox, even if the job has failed.
  void with_outbox(Visitor<void> visit);

  // Blocks until `ready` returns true, and calls it again after every arrival from the server. Throws if the
  // job fails first. After a long wait for staging, it asks the aggregators to copy this process's pieces and
  // release their room.
  void wait(Visitor<bool> ready, Awaited awaited = Awaited::result);

  // Room for values that go to the aggregator `owner`. Blocks while the staging is full of this job's.
  Staging::Buffer await_room(std::size_t bytes, std::uint32_t owner);

  // Whether the calling thread is already inside a function of one of the process's jobs, as a signal handler
  // may be. The functions that use the outbox then throw.
  bool is_interrupted() const;

  // Sends what is queued and then a Goodbye. Gives up if nothing arrives from the server for `timeout`. If
  // nobody has called it when the process exits, it is called then.
  void leave(bool finished, std::chrono::milliseconds timeout);

 private:
  wire::TimeReport time_report() const;
  void call_back(std::unique_lock<std::mutex>& lock);

  const Settings& settings_;
  proto::Instant created_at_ = std::chrono::steady_clock::now();
  std::function<CallTimes()> blocked_;
  proto::Instant::duration awaiting_results_{};  // this and the next are guarded by the thread's mutex
  proto::Instant::duration awaiting_staging_{};
  std::shared_ptr<MessagingThread> thread_;
  std::shared_ptr<JobLinks> links_;
  wire::JobLimits job_limits_;
  std::uint32_t aggregators_ = 0;
  std::optional<ProgramTimes> program_;
  bool left_ = false;
};

}  // namespace millrace::client
