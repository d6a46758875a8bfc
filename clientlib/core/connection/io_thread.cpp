#include "clientlib/core/connection/io_thread.hpp"

#include <condition_variable>
#include <csignal>
#include <mutex>
#include <thread>
#include <utility>

#include "clientlib/core/connection/joining.hpp"
#include "proto/base/errors.hpp"

namespace millrace::client {
namespace {

using namespace proto;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto gathering_time = 20ms;
constexpr auto spill_after =
    200ms;  // storage that keeps up, and ranks that keep up, give staging back sooner
constexpr auto callback_interval = 100ms;

Arena::Sharing sharing_for(Transport transport) {
  return transport == Transport::automatic || transport == Transport::shm ? Arena::Sharing::by_descriptor
                                                                          : Arena::Sharing::none;
}

// The model's signals are for its own threads.
std::thread start_without_signals(std::function<void()> body) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const std::unique_ptr<sigset_t, void (*)(sigset_t*)> restore(
      &before, [](sigset_t* mask) { pthread_sigmask(SIG_SETMASK, mask, nullptr); });
  return std::thread(std::move(body));
}

thread_local const IoThread* visited = nullptr;

// Marks the time in which this thread may hold an IoThread's mutex, or wait on its condition.
class ReentryGuard {
 public:
  explicit ReentryGuard(const IoThread* io_thread) : before_(visited) {
    if (io_thread != nullptr && io_thread == visited) {
      fail(ErrorCode::invalid, "a signal handler cannot use the connection whose call it interrupted");
    }
    visited = io_thread;
  }
  ReentryGuard(const ReentryGuard&) = delete;
  ReentryGuard& operator=(const ReentryGuard&) = delete;
  ~ReentryGuard() { visited = before_; }

 private:
  const IoThread* before_;
};

}  // namespace

class IoThread::Thread {
 public:
  explicit Thread(const Settings& options)
      : settings(options),
        staging(options.staging, sharing_for(options.transport)),
        member(join(context_, options, staging.arena())),
        outbox(member.job, options.rank, member.home, member.shared, member.job_limits, options.staging),
        home_(&lines_.emplace(member.home, std::move(member.line)).first->second) {
    for (Message& message : member.early) {
      outbox.on(member.home, std::move(message));
    }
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
      wakeup_.ring();
      thread_.join();
    }
  }

  // With the mutex held.
  void wake(Urgency urgency) {
    const bool urgent = urgency == Urgency::now || outbox.pieces().bytes() >= unsent_ + settings.staging / 8;
    if (urgent ? due_ != Instant() : !due_) {
      due_ = urgent ? Instant() : Clock::now() + gathering_time;
      wakeup_.ring();
    }
  }

  // ZeroMQ may read the staging buffer until its context has ended, so that is declared after it.
  const Settings& settings;
  Staging staging;

 private:
  zmq::context_t context_;

 public:
  Membership member;
  std::mutex mutex;
  std::condition_variable news;
  Outbox outbox;
  bool left = false;
  bool finished = false;  // the goodbye was heard, or nobody is left to hear it

 private:
  void run() {
    try {
      for (Instant polled = Clock::now(); dispatch();) {
        const Instant now = Clock::now();
        collect(now);
        if (now - polled >= home_->interval()) {
          poll(polled = now);
        }
      }
    } catch (const std::exception& error) {
      const std::lock_guard lock(mutex);
      outbox.fail({ErrorCode::connection, reason_of(error)});
      finished = true;
    }
    news.notify_all();
  }

  // Sends what may go, then sleeps until there is more to do.
  bool dispatch() {
    std::unique_lock lock(mutex);
    const Instant now = Clock::now();
    std::vector<Outgoing> outgoing;
    if (std::exchange(heard_, false) || !due_ || *due_ <= now) {
      outgoing = outbox.take_outgoing();
      unsent_ = outbox.pieces().bytes();
      due_.reset();
    }
    const auto patience =
        due_ ? std::chrono::ceil<std::chrono::milliseconds>(*due_ - now) : home_->interval();
    if (outbox.said_goodbye() && outgoing.empty() && !due_ && home_->settled()) {
      finished = true;
    }
    const bool running = !stopping_ && !finished;
    lock.unlock();
    if (!outgoing.empty()) {
      news.notify_all();
    }
    for (const auto& [aggregator, message] : outgoing) {
      if (const auto* hello = std::get_if<Hello>(&message.body)) {
        lines_.emplace(aggregator, member.connection_factory.open(aggregator, hello->role, message.job));
      } else {
        lines_.at(aggregator).send(message);
      }
    }
    items_.assign({wakeup_.item()});
    for (auto& [aggregator, line] : lines_) {
      line.flush();
      items_.push_back(line.item());
    }
    if (running) {
      await(items_, patience);
    }
    return running;
  }

  void collect(Instant now) {
    auto item = items_.begin();
    if (item->revents != 0) {
      wakeup_.clear();
    }
    for (auto& [aggregator, line] : lines_) {
      if ((++item)->revents == 0) {
        continue;
      }
      Link::Arrival arrival = line.receive(now);
      heard_ = heard_ || !arrival.messages.empty() || !arrival.delivered.empty();
      const std::lock_guard lock(mutex);
      outbox.delivered(aggregator, arrival.delivered.size());
      for (Message& message : arrival.messages) {
        outbox.on(aggregator, std::move(message));
      }
    }
    if (heard_) {
      news.notify_all();
    }
  }

  void poll(Instant now) {
    for (auto& [aggregator, line] : lines_) {
      std::unique_lock lock(mutex);
      const bool awaited = outbox.pieces().awaits(aggregator);
      const bool ended = outbox.ended();
      lock.unlock();
      if (&line == home_ || !ended) {
        line.poll(now, !ended && (&line == home_ || awaited));
      }
    }
  }

  std::map<std::uint32_t, ServerConnection> lines_;
  ServerConnection* home_;
  WakeupEvent wakeup_;
  std::vector<zmq::pollitem_t> items_;
  std::optional<Instant> due_;  // when the model's news is to be sent; under the mutex
  std::uint64_t unsent_ = 0;    // bytes of values that had to stay behind at that time
  bool heard_ = false;          // from the server, since then
  bool stopping_ = false;
  std::thread thread_;
};

IoThread::IoThread(const Settings& settings, std::function<Instant::duration()> blocked) try
    : blocked_(std::move(blocked)),
      thread_(std::make_unique<Thread>(settings)),
      program_(thread_->member.connection_factory.contact().secret, born_) {
} catch (const zmq::error_t& error) {
  fail(ErrorCode::connection, "rank ", settings.rank, " cannot connect: ", error.what());
}

IoThread::~IoThread() = default;

const JobLimits& IoThread::job_limits() const {
  return thread_->member.job_limits;
}

std::uint32_t IoThread::aggregators() const {
  return static_cast<std::uint32_t>(thread_->member.connection_factory.contact().aggregators.size());
}

Staging& IoThread::staging() {
  return thread_->staging;
}

void IoThread::post(Urgency urgency, Visitor<void> change) {
  const ReentryGuard visit(this);
  const std::lock_guard lock(thread_->mutex);
  if (const auto& failure = thread_->outbox.failure()) {
    throw Error(*failure);
  }
  change(thread_->outbox);
  thread_->wake(urgency);
}

void IoThread::inspect(Visitor<void> look) {
  const ReentryGuard visit(this);
  const std::lock_guard lock(thread_->mutex);
  look(thread_->outbox);
}

void IoThread::wait(Visitor<bool> ready, Awaited awaited) {
  const ReentryGuard visit(this);
  Thread& thread = *thread_;
  std::unique_lock lock(thread.mutex);
  if (ready(thread.outbox)) {
    return;
  }
  for (Instant called = Clock::now(), spilled = called; !ready(thread.outbox);) {
    if (const auto& failure = thread.outbox.failure()) {
      throw Error(*failure);
    }
    const Instant asleep = Clock::now();
    if (awaited != Awaited::result && asleep - spilled >= spill_after) {
      thread.outbox.ask_spill();
      spilled = asleep;
    }
    if (thread.outbox.has_news()) {
      thread.wake(Urgency::now);
    }
    thread.news.wait_for(lock, callback_interval);
    (awaited == Awaited::staging ? awaiting_staging_ : awaiting_results_) += Clock::now() - asleep;
    if (!thread.settings.while_waiting || Clock::now() - called < callback_interval) {
      continue;
    }
    lock.unlock();
    try {
      const ReentryGuard pause(nullptr);
      thread.settings.while_waiting();
    } catch (...) {
      lock.lock();
      thread.outbox.fail({ErrorCode::connection, concat("rank ", thread.settings.rank, " was interrupted")});
      throw;
    }
    lock.lock();
    called = Clock::now();
  }
}

TimeReport IoThread::time_report() const {
  const auto microseconds = [](Instant::duration time) { return static_cast<std::uint64_t>(time / 1us); };
  const Instant::duration blocked = blocked_();
  return {.connected_us = microseconds(std::max(Clock::now() - born_, blocked)),
          .blocked_us = microseconds(blocked),
          .staging_us = microseconds(awaiting_staging_),
          .results_us = microseconds(awaiting_results_)};
}

void IoThread::set_times(Outbox& outbox) const {
  const TimeReport of_job = time_report();
  outbox.set_times(of_job, program_.total_with(of_job));
}

bool IoThread::is_interrupted() const {
  return visited == this;
}

void IoThread::leave(bool finished, std::chrono::milliseconds patience) {
  const ReentryGuard visit(this);
  Thread& thread = *thread_;
  Outbox& outbox = thread.outbox;
  std::unique_lock lock(thread.mutex);
  if (std::exchange(thread.left, true)) {
    return;
  }
  if (!finished && !outbox.ended()) {
    if (!outbox.paused()) {
      outbox.call(Leave{});
    }
    thread.wake(Urgency::now);
    for (bool moving = true; moving && !outbox.ended() && !outbox.drained();) {
      const std::uint64_t events = outbox.events();
      moving = thread.news.wait_for(
          lock, patience, [&] { return outbox.ended() || outbox.drained() || outbox.events() != events; });
    }
  }
  set_times(outbox);
  program_.finish_job(time_report());
  outbox.say_goodbye(finished);
  thread.wake(Urgency::now);
  thread.news.wait_for(lock, patience, [&] { return thread.finished; });
  lock.unlock();
  thread.stop();
}

}  // namespace millrace::client
