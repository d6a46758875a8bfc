// A rank's background thread, and the model's way to share the outbox with it.
#pragma once

#include <functional>
#include <memory>

#include "clientlib/core/connection/outbox.hpp"
#include "clientlib/core/connection/program_times.hpp"
#include "clientlib/core/connection/settings.hpp"
#include "clientlib/core/connection/staging.hpp"

namespace millrace::client {

// Refers to a function of the outbox for the length of one call. Unlike std::function, it never allocates.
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

class IoThread {
 public:
  // Every message wakes several threads. So calls gather for some milliseconds, to travel as one batch,
  // unless the model waits or has written much.
  enum class Urgency : std::uint8_t { soon, now };

  enum class Awaited : std::uint8_t { result, staging, result_with_staging };

  // Joins the job. `settings` outlives this. `blocked` tells the model's time inside the library so
  // far.
  IoThread(const Settings& settings, std::function<proto::Instant::duration()> blocked);
  IoThread(const IoThread&) = delete;
  IoThread& operator=(const IoThread&) = delete;
  ~IoThread();

  const proto::JobLimits& job_limits() const;
  std::uint32_t aggregators() const;
  Staging& staging();

  // Runs `change` on the outbox. Throws instead if the job has failed.
  void post(Urgency urgency, Visitor<void> change);

  // Runs `look` on the outbox, even if the job has failed.
  void inspect(Visitor<void> look);

  // Returns when `ready` says so; it is asked whenever the server has been heard from. Throws if the job
  // fails first. A long wait for staging makes the aggregators copy what they have borrowed of it.
  void wait(Visitor<bool> ready, Awaited awaited = Awaited::result);

  // Whether this thread is within one of these functions, as a signal handler may be. They then throw.
  bool is_interrupted() const;

  // Gives the outbox the rank's times so far, for its goodbye.
  void set_times(Outbox& outbox) const;

  // Sends what it can, says goodbye, and ends the thread. Gives up after `patience` without news.
  void leave(bool finished, std::chrono::milliseconds patience);

 private:
  class Thread;

  proto::TimeReport time_report() const;

  proto::Instant born_ = std::chrono::steady_clock::now();
  std::function<proto::Instant::duration()> blocked_;
  proto::Instant::duration awaiting_results_{};  // these two are under the thread's mutex
  proto::Instant::duration awaiting_staging_{};
  std::unique_ptr<Thread> thread_;
  ProgramTimes program_;
};

}  // namespace millrace::client
