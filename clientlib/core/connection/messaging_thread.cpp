#include "clientlib/core/connection/messaging_thread.hpp"

#include <condition_variable>
#include <csignal>
#include <mutex>
#include <thread>
#include <utility>

#include "clientlib/core/connection/joining.hpp"
#include "clientlib/core/connection/own_closes.hpp"
#include "proto/base/errors.hpp"

namespace millrace::client {
namespace {

using namespace proto;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto gathering_delay = 20ms;
// The wait for staging after which a rank asks the aggregators to copy its pieces. When storage and the other
// ranks keep up, staging is released sooner than this.
constexpr auto spill_after = 200ms;
constexpr auto callback_interval = 100ms;

Arena::Sharing sharing_for(Transport transport) {
  return transport == Transport::automatic || transport == Transport::shm ? Arena::Sharing::by_descriptor
                                                                          : Arena::Sharing::none;
}

// Starts a thread with all signals blocked, so that signals are delivered to the model's own threads.
std::thread start_without_signals(std::function<void()> body) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const std::unique_ptr<sigset_t, void (*)(sigset_t*)> restore(
      &before, [](sigset_t* mask) { pthread_sigmask(SIG_SETMASK, mask, nullptr); });
  return std::thread(std::move(body));
}

thread_local const MessagingThread* entered_io_thread = nullptr;

// Marks the scope in which the calling thread may hold an MessagingThread's mutex or wait on its condition
// variable. A signal handler that enters the same MessagingThread then gets an error instead of a deadlock.
class ReentryGuard {
 public:
  explicit ReentryGuard(const MessagingThread* messaging_thread) : before_(entered_io_thread) {
    if (messaging_thread != nullptr && messaging_thread == entered_io_thread) {
      fail(ErrorCode::invalid, "a signal handler cannot use the connection whose call it interrupted");
    }
    entered_io_thread = messaging_thread;
  }
  ReentryGuard(const ReentryGuard&) = delete;
  ReentryGuard& operator=(const ReentryGuard&) = delete;
  ~ReentryGuard() { entered_io_thread = before_; }

 private:
  const MessagingThread* before_;
};

}  // namespace

class MessagingThread::Thread {
 public:
  explicit Thread(const Settings& options)
      : settings(options),
        staging(options.staging, sharing_for(options.transport)),
        membership(join(context_, options, staging.arena())),
        outbox(membership.job, options.rank, membership.home, membership.shared, membership.job_limits,
               options.staging),
        home_(&connections_.emplace(membership.home, std::move(membership.home_connection)).first->second) {
    for (Message& message : membership.early_messages) {
      outbox.on(membership.home, std::move(message));
    }
    pass_on_close_news();
    thread_ = start_without_signals([this] { run(); });
  }
  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;

  ~Thread() { stop(); }

  void stop() {
    std::unique_lock lock(mutex);
    const bool running = !std::exchange(stopping_, true);
    lock.unlock();
    if (running) {
      wakeup_.notify();
      thread_.join();
    }
  }

  // Schedules the next send: at once if it is urgent or an eighth of the staging has been filled since the
  // last send, and otherwise after the gathering delay. The caller holds the mutex.
  void wake(Urgency urgency) {
    const bool urgent =
        urgency == Urgency::now || outbox.pieces().bytes() >= unsent_bytes_ + settings.staging / 8;
    if (urgent ? send_at_ != Instant() : !send_at_) {
      send_at_ = urgent ? Instant() : Clock::now() + gathering_delay;
      wakeup_.notify();
    }
  }

  // The caller holds the mutex, so the account is up to date before the model hears of the same events.
  void pass_on_close_news() {
    const Outbox::CloseNews news = outbox.take_close_news();
    if (news.failure) {
      own_closes.note_failure(*news.failure);
    }
    own_closes.note_accepted(news.accepted);
    own_closes.note_ended(news.ended);
  }

  // ZeroMQ may read the staging buffer until its context has ended, so `context_` is declared after
  // `staging`.
  const Settings& settings;
  Staging staging;

 private:
  zmq::context_t context_ = proto::new_context();

 public:
  Membership membership;
  std::mutex mutex;
  std::condition_variable outbox_changed;
  Outbox outbox;
  bool left = false;
  bool finished = false;  // the server has acknowledged the Goodbye, or the connection has failed

 private:
  void run() {
    const Unguarded unguarded;
    std::optional<Error> failure;
    try {
      Instant polled = Clock::now();
      while (true) {
        const bool running = send_and_sleep();
        if (!running) {
          break;
        }
        const Instant now = Clock::now();
        receive(now);
        if (now - polled >= home_->interval()) {
          polled = now;
          poll(now);
        }
      }
    } catch (const std::exception& error) {
      failure.emplace(ErrorCode::connection, reason_of(error));
    }
    std::unique_lock lock(mutex);
    if (failure) {
      outbox.fail(*failure);
      finished = true;
    }
    outbox.give_up_closes({ErrorCode::connection, "the job was left before its files were stored"});
    pass_on_close_news();
    lock.unlock();
    outbox_changed.notify_all();
  }

  // Sends what the outbox allows, then sleeps until there is more to do. Returns false when the thread is to
  // end.
  bool send_and_sleep() {
    std::unique_lock lock(mutex);
    const Instant now = Clock::now();
    std::vector<Outgoing> outgoing;
    if (received_ || !send_at_ || *send_at_ <= now) {
      received_ = false;
      outgoing = outbox.take_outgoing();
      unsent_bytes_ = outbox.pieces().bytes();
      send_at_.reset();
    }
    const auto timeout =
        send_at_ ? std::chrono::ceil<std::chrono::milliseconds>(*send_at_ - now) : home_->interval();
    if (outbox.said_goodbye() && outgoing.empty() && !send_at_ && home_->settled()) {
      finished = true;
    }
    const bool running = !stopping_ && !finished;
    lock.unlock();
    if (!outgoing.empty()) {
      outbox_changed.notify_all();
    }
    for (const auto& [aggregator, message] : outgoing) {
      if (const auto* hello = std::get_if<Hello>(&message.body)) {
        connections_.emplace(aggregator,
                             membership.connection_factory.open(aggregator, hello->role, message.job));
      } else {
        connections_.at(aggregator).send(message);
      }
    }
    items_.assign({wakeup_.item()});
    for (auto& [aggregator, connection] : connections_) {
      connection.flush();
      items_.push_back(connection.item());
    }
    if (running) {
      await(items_, timeout);
    }
    return running;
  }

  void receive(Instant now) {
    auto item = items_.begin();
    if (item->revents != 0) {
      wakeup_.clear();
    }
    for (auto& [aggregator, connection] : connections_) {
      ++item;
      if (item->revents == 0) {
        continue;
      }
      ReliableLink::Arrival arrival = connection.receive(now);
      received_ = received_ || !arrival.messages.empty() || !arrival.delivered.empty();
      const std::lock_guard lock(mutex);
      outbox.delivered(aggregator, arrival.delivered.size());
      for (Message& message : arrival.messages) {
        outbox.on(aggregator, std::move(message));
      }
      pass_on_close_news();
    }
    if (received_) {
      outbox_changed.notify_all();
    }
  }

  // Checks that the aggregators are alive: the home, and those that owe this rank a reply or a release.
  void poll(Instant now) {
    for (auto& [aggregator, connection] : connections_) {
      std::unique_lock lock(mutex);
      const bool awaited = outbox.pieces().awaits(aggregator);
      const bool ended = outbox.ended();
      lock.unlock();
      if (&connection == home_ || !ended) {
        connection.poll(now, !ended && (&connection == home_ || awaited));
      }
    }
  }

  std::map<std::uint32_t, ServerConnection> connections_;
  ServerConnection* home_;
  WakeupEvent wakeup_;
  std::vector<zmq::pollitem_t> items_;
  std::optional<Instant> send_at_;  // when to send what the model has queued; guarded by the mutex
  std::uint64_t unsent_bytes_ = 0;  // bytes of values that the last send left in the queue
  bool received_ = false;           // something has arrived from the server since the last send
  bool stopping_ = false;
  std::thread thread_;
};

MessagingThread::MessagingThread(const Settings& settings, std::function<CallTimes()> blocked) try
    : blocked_(std::move(blocked)),
      thread_(std::make_unique<Thread>(settings)),
      program_(thread_->membership.connection_factory.contact().secret, created_at_) {
} catch (const zmq::error_t& error) {
  fail(ErrorCode::connection, "rank ", settings.rank, " cannot connect: ", error.what());
}

MessagingThread::~MessagingThread() = default;

const JobLimits& MessagingThread::job_limits() const {
  return thread_->membership.job_limits;
}

std::uint32_t MessagingThread::aggregators() const {
  return static_cast<std::uint32_t>(thread_->membership.connection_factory.contact().aggregators.size());
}

Staging& MessagingThread::staging() {
  return thread_->staging;
}

void MessagingThread::post(Urgency urgency, Visitor<void> change) {
  const ReentryGuard guard(this);
  const std::lock_guard lock(thread_->mutex);
  if (const auto& failure = thread_->outbox.failure()) {
    throw Error(*failure);
  }
  change(thread_->outbox);
  thread_->wake(urgency);
}

void MessagingThread::with_outbox(Visitor<void> visit) {
  const ReentryGuard guard(this);
  const std::lock_guard lock(thread_->mutex);
  visit(thread_->outbox);
}

void MessagingThread::wait(Visitor<bool> ready, Awaited awaited) {
  const ReentryGuard guard(this);
  Thread& thread = *thread_;
  std::unique_lock lock(thread.mutex);
  if (ready(thread.outbox)) {
    return;
  }
  Instant last_callback = Clock::now();
  Instant last_spill_request = last_callback;
  while (!ready(thread.outbox)) {
    if (const auto& failure = thread.outbox.failure()) {
      throw Error(*failure);
    }
    const Instant wait_began = Clock::now();
    if (awaited != Awaited::result && wait_began - last_spill_request >= spill_after) {
      thread.outbox.ask_spill();
      last_spill_request = wait_began;
    }
    if (thread.outbox.has_unsent()) {
      thread.wake(Urgency::now);
    }
    thread.outbox_changed.wait_for(lock, callback_interval);
    (awaited == Awaited::staging ? awaiting_staging_ : awaiting_results_) += Clock::now() - wait_began;
    if (!thread.settings.while_waiting || Clock::now() - last_callback < callback_interval) {
      continue;
    }
    lock.unlock();
    try {
      const ReentryGuard unguarded(nullptr);
      thread.settings.while_waiting();
    } catch (...) {
      lock.lock();
      thread.outbox.fail({ErrorCode::connection, concat("rank ", thread.settings.rank, " was interrupted")});
      thread.pass_on_close_news();
      throw;
    }
    lock.lock();
    last_callback = Clock::now();
  }
}

TimeReport MessagingThread::time_report() const {
  const auto microseconds = [](Instant::duration time) { return static_cast<std::uint64_t>(time / 1us); };
  const CallTimes times = blocked_();
  const Instant::duration blocked = times.total();
  return {.connected_us = microseconds(std::max(Clock::now() - created_at_, blocked)),
          .blocked_us = microseconds(blocked),
          .staging_us = microseconds(awaiting_staging_),
          .results_us = microseconds(awaiting_results_),
          .calls = times.list()};
}

void MessagingThread::set_times(Outbox& outbox) const {
  const TimeReport of_job = time_report();
  outbox.set_times(of_job, with_guards_time(program_.total_with(of_job)));
}

bool MessagingThread::is_interrupted() const {
  return entered_io_thread == this;
}

void MessagingThread::leave(bool finished, std::chrono::milliseconds timeout) {
  const ReentryGuard guard(this);
  Thread& thread = *thread_;
  Outbox& outbox = thread.outbox;
  std::unique_lock lock(thread.mutex);
  if (thread.left) {
    return;
  }
  thread.left = true;
  if (!finished && !outbox.ended()) {
    if (!outbox.paused()) {
      outbox.call(Leave{});
    }
    thread.wake(Urgency::now);
    for (bool progressing = true; progressing && !outbox.ended() && !outbox.drained();) {
      const std::uint64_t events = outbox.events();
      progressing = thread.outbox_changed.wait_for(
          lock, timeout, [&] { return outbox.ended() || outbox.drained() || outbox.events() != events; });
    }
  }
  set_times(outbox);
  program_.finish_job(time_report());
  outbox.say_goodbye(finished);
  thread.wake(Urgency::now);
  thread.outbox_changed.wait_for(lock, timeout, [&] { return thread.finished; });
  lock.unlock();
  thread.stop();
}

}  // namespace millrace::client
