// A rank's background thread, which sends the outbox's messages and receives the server's. The model's thread
// reaches the outbox only through this class, which holds the lock.
#pragma once

#include <functional>
#include <memory>

#include "clientlib/core/connection/call_times.hpp"
#include "clientlib/core/connection/outbox.hpp"
#include "clientlib/core/connection/program_times.hpp"
#include "clientlib/core/connection/settings.hpp"
#include "clientlib/core/connection/staging.hpp"

namespace millrace::client {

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

class MessagingThread {
 public:
  // Every message wakes several threads, so with `soon` calls collect for some milliseconds and travel as one
  // parcel. They are sent earlier if the model waits or has written much.
  enum class Urgency : std::uint8_t { soon, now };

  enum class Awaited : std::uint8_t { result, staging, result_with_staging };

  // Joins the job. `settings` must outlive this object. `blocked` returns the time that the model has spent
  // inside the library so far.
  MessagingThread(const Settings& settings, std::function<CallTimes()> blocked);
  MessagingThread(const MessagingThread&) = delete;
  MessagingThread& operator=(const MessagingThread&) = delete;
  ~MessagingThread();

  const proto::JobLimits& job_limits() const;
  std::uint32_t aggregators() const;
  Staging& staging();

  // Runs `change` on the outbox. Throws instead if the job has failed.
  void post(Urgency urgency, Visitor<void> change);

  // Runs `visit` on the outbox, even if the job has failed.
  void with_outbox(Visitor<void> visit);

  // Blocks until `ready` returns true, and calls it again after every arrival from the server. Throws if the
  // job fails first. After a long wait for staging, it asks the aggregators to copy this rank's pieces and
  // release their room.
  void wait(Visitor<bool> ready, Awaited awaited = Awaited::result);

  // Whether the calling thread is already inside a function of this object, as a signal handler may be. The
  // functions that use the outbox then throw.
  bool is_interrupted() const;

  // Stores the rank's times so far in the outbox, for the Goodbye message.
  void set_times(Outbox& outbox) const;

  // Sends what is queued and then a Goodbye, and ends the thread. Gives up if nothing arrives from the server
  // for `timeout`.
  void leave(bool finished, std::chrono::milliseconds timeout);

 private:
  class Thread;

  proto::TimeReport time_report() const;

  proto::Instant created_at_ = std::chrono::steady_clock::now();
  std::function<CallTimes()> blocked_;
  proto::Instant::duration awaiting_results_{};  // this and the next are guarded by the thread's mutex
  proto::Instant::duration awaiting_staging_{};
  std::unique_ptr<Thread> thread_;
  ProgramTimes program_;
};

}  // namespace millrace::client
