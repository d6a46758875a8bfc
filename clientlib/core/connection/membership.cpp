#include "clientlib/core/connection/membership.hpp"

#include <utility>

#include "clientlib/core/connection/messaging_thread.hpp"
#include "proto/base/errors.hpp"

namespace millrace::client {
namespace {

using namespace proto;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// The wait for staging after which a rank asks the aggregators to copy its pieces. When storage and the other
// ranks keep up, staging is released sooner than this.
constexpr auto spill_after = 200ms;
constexpr auto callback_interval = 100ms;

// While it lives, the messaging thread tells of what it sends, and not only of what it receives. It needs the
// mutex.
class SendAwaited {
 public:
  SendAwaited(Signals& signals, bool counts) : signals_(signals), count_(counts ? 1 : 0) {
    signals_.awaiting_sends += count_;
  }
  SendAwaited(const SendAwaited&) = delete;
  SendAwaited& operator=(const SendAwaited&) = delete;
  ~SendAwaited() { signals_.awaiting_sends -= count_; }

 private:
  Signals& signals_;
  std::size_t count_;
};

struct Memberships {
  std::mutex mutex;
  std::map<Membership*, pid_t> processes;
};

// Never destroyed: a static Connection may outlive anything else.
Memberships& memberships() {
  static Memberships& only = *new Memberships;
  return only;
}

// exit(), and so Fortran's STOP, destroys no local object, so the destructor of a Connection may never run.
// This runs after the model's exit handlers and static destructors, which may still want to close its files.
[[gnu::destructor]] void leave_at_exit() {
  // In a forked child the mutex may be locked for ever, by a thread that exists only in the parent.
  const std::unique_lock lock(memberships().mutex, std::try_to_lock);
  if (!lock) {
    return;
  }
  for (const auto& [membership, process] : memberships().processes) {
    if (process == getpid() && !membership->is_interrupted()) {
      membership->leave(false, membership->settings().timeout);
    }
  }
}

}  // namespace

Membership::Membership(const Settings& settings, std::function<CallTimes()> blocked) try
    : settings_(settings), blocked_(std::move(blocked)) {
  const MessagingThread::Place place = MessagingThread::take_place(settings);
  thread_ = place.thread;
  try {
    Joined joined = join(thread_->context(), settings, staging().arena(), place.read_ahead_bytes);
    const Contact& contact = joined.connection_factory.contact();
    job_limits_ = joined.job_limits;
    aggregators_ = joined.connection_factory.aggregators();
    program_.emplace(contact.secret, created_at_);
    links_ = thread_->serve(std::move(joined), settings);
  } catch (...) {
    thread_->give_up_place(settings.job);
    throw;
  }
  const std::lock_guard lock(memberships().mutex);
  memberships().processes[this] = getpid();
} catch (const zmq::error_t& error) {
  fail(ErrorCode::connection, "rank ", settings.rank, " cannot connect: ", error.what());
}

Membership::~Membership() {
  const std::lock_guard lock(memberships().mutex);
  memberships().processes.erase(this);
}

Staging& Membership::staging() {
  return thread_->staging();
}

void Membership::post(Urgency urgency, Visitor<void> change) {
  bool wakes = false;
  with_outbox([&](Outbox& outbox) {
    if (const auto& failure = outbox.failure()) {
      throw Error(*failure);
    }
    change(outbox);
    wakes = urgency != Urgency::with_next && links_->plan_send(urgency == Urgency::now);
  });
  if (wakes) {
    thread_->signals().wakeup.notify();
  }
}

void Membership::with_outbox(Visitor<void> visit) {
  const ReentryGuard guard(thread_.get());
  const std::lock_guard lock(thread_->signals().mutex);
  visit(links_->outbox());
}

Staging::Buffer Membership::await_room(std::size_t bytes, std::uint32_t owner) {
  Staging::Buffer room = staging().try_room(bytes, owner);
  const auto has_room = [&](Outbox& outbox) {
    room = staging().try_room(bytes, owner);
    if (room) {
      return true;
    }
    for (const auto& job : thread_->jobs()) {
      job->outbox().note_staging_full();
      if (job->outbox().has_unsent()) {
        job->schedule_send(true);
      }
    }
    room = thread_->jobs().size() > 1 ? outbox.try_room_outside_staging(bytes) : nullptr;
    return room != nullptr;
  };
  if (!room) {
    wait(has_room, Awaited::staging);
  }
  return room;
}

void Membership::wait(Visitor<bool> ready, Awaited awaited) {
  const ReentryGuard guard(thread_.get());
  Outbox& outbox = links_->outbox();
  std::unique_lock lock(thread_->signals().mutex);
  if (ready(outbox)) {
    return;
  }
  Instant last_callback = Clock::now();
  Instant last_spill_request = last_callback;
  while (!ready(outbox)) {
    if (const auto& failure = outbox.failure()) {
      throw Error(*failure);
    }
    const Instant wait_began = Clock::now();
    if (awaited != Awaited::result && wait_began - last_spill_request >= spill_after) {
      for (const auto& job : thread_->jobs()) {
        job->outbox().ask_spill();
        job->schedule_send(true);
      }
      last_spill_request = wait_began;
    }
    const bool wakes = outbox.has_unsent() && links_->plan_send(true);
    if (wakes) {
      lock.unlock();
      thread_->signals().wakeup.notify();
      lock.lock();
    } else {
      const SendAwaited counted(thread_->signals(), awaited != Awaited::result);
      thread_->signals().outbox_changed.wait_for(lock, callback_interval);
    }
    (awaited == Awaited::staging ? awaiting_staging_ : awaiting_results_) += Clock::now() - wait_began;
    if (settings_.while_waiting && Clock::now() - last_callback >= callback_interval) {
      call_back(lock);
      last_callback = Clock::now();
    }
  }
}

void Membership::call_back(std::unique_lock<std::mutex>& lock) try {
  lock.unlock();
  {
    const ReentryGuard unguarded(nullptr);
    settings_.while_waiting();
  }
  lock.lock();
} catch (...) {
  lock.lock();
  links_->outbox().fail({ErrorCode::connection, concat("rank ", settings_.rank, " was interrupted")});
  links_->pass_on_close_news();
  throw;
}

wire::TimeReport Membership::time_report() const {
  const auto microseconds = [](Instant::duration time) { return static_cast<std::uint64_t>(time / 1us); };
  const CallTimes times = blocked_();
  const Instant::duration blocked = times.total();
  wire::TimeReport report = times.report();
  report.set_connected_us(microseconds(std::max(Clock::now() - created_at_, blocked)));
  report.set_blocked_us(microseconds(blocked));
  report.set_staging_us(microseconds(awaiting_staging_));
  report.set_results_us(microseconds(awaiting_results_));
  report.set_jobs(1);
  return report;
}

bool Membership::is_interrupted() const {
  return MessagingThread::entered == thread_.get();
}

void Membership::leave(bool finished, std::chrono::milliseconds timeout) {
  const ReentryGuard guard(thread_.get());
  Outbox& outbox = links_->outbox();
  std::condition_variable& outbox_changed = thread_->signals().outbox_changed;
  std::unique_lock lock(thread_->signals().mutex);
  if (left_) {
    return;
  }
  left_ = true;
  std::optional<SendAwaited> counted(std::in_place, thread_->signals(), true);
  if (!finished && !outbox.ended()) {
    outbox.call(leave_call(false));
    links_->schedule_send(true);
    for (bool progressing = true; progressing && !outbox.ended() && !outbox.drained();) {
      const std::uint64_t events = outbox.events();
      progressing = outbox_changed.wait_for(
          lock, timeout, [&] { return outbox.ended() || outbox.drained() || outbox.events() != events; });
    }
  }
  const wire::TimeReport of_job = time_report();
  outbox.say_goodbye(finished, of_job, with_guards_time(program_->total_with(of_job)));
  program_->finish_job(of_job);
  links_->schedule_send(true);
  // The server of a job that has ended may be gone.
  outbox_changed.wait_for(lock, outbox.ended() ? std::min<std::chrono::milliseconds>(timeout, 2s) : timeout,
                          [&] { return links_->has_left(); });
  outbox.give_up_closes({ErrorCode::connection, "the job was left before its files were stored"});
  links_->pass_on_close_news();
  counted.reset();
  lock.unlock();
  const ReentryGuard unguarded(nullptr);
  thread_->give_up_place(settings_.job);
}

}  // namespace millrace::client
