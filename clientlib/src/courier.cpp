#include "clientlib/src/courier.hpp"

#include <condition_variable>
#include <csignal>
#include <mutex>
#include <thread>
#include <utility>

#include "clientlib/src/joining.hpp"
#include "proto/errors.hpp"

namespace millrace::client {
namespace {

using namespace proto;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto gathering_time = 1ms;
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

thread_local const Courier* visited = nullptr;

// Marks the time in which this thread may hold a courier's mutex, or wait on its condition.
class Visit {
 public:
  explicit Visit(const Courier* courier) : before_(visited) {
    if (courier != nullptr && courier == visited) {
      fail(ErrorCode::invalid, "a signal handler cannot use the connection whose call it interrupted");
    }
    visited = courier;
  }
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  ~Visit() { visited = before_; }

 private:
  const Courier* before_;
};

}  // namespace

class Courier::Thread {
 public:
  explicit Thread(const Settings& options)
      : settings(options),
        staging(options.staging, sharing_for(options.transport)),
        member(join(context_, options, staging)),
        outbox(member.job, options.rank, member.home, member.shared, member.terms),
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
      doorbell_.ring();
      thread_.join();
    }
  }

  // With the mutex held.
  void wake(Haste haste) {
    if (attention_ == Attention::asleep || (attention_ == Attention::gathering && haste == Haste::now)) {
      attention_ = Attention::awake;
      doorbell_.ring();
    }
  }

  // ZeroMQ may read the staging buffer until its context has ended, so that is declared after it.
  const Settings& settings;
  Arena staging;

 private:
  zmq::context_t context_;

 public:
  Membership member;
  std::mutex mutex;
  std::condition_variable news;
  Outbox outbox;
  bool saying_goodbye = false;
  bool finished = false;  // the goodbye was heard, or nobody is left to hear it

 private:
  enum class Attention : std::uint8_t { awake, gathering, asleep };

  void run() {
    try {
      for (Instant tended = Clock::now(); dispatch();) {
        const Instant now = Clock::now();
        collect(now);
        if (now - tended >= home_->interval()) {
          tend(tended = now);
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
    const std::vector<Outbox::Outgoing> outgoing = outbox.take_outgoing();
    attention_ = outgoing.empty() ? Attention::asleep : Attention::gathering;
    if (saying_goodbye && outgoing.empty() && home_->settled()) {
      finished = true;
    }
    const bool running = !stopping_ && !finished;
    lock.unlock();
    if (!outgoing.empty()) {
      news.notify_all();
    }
    for (const auto& [aggregator, message] : outgoing) {
      if (const auto* hello = std::get_if<Hello>(&message.body)) {
        lines_.emplace(aggregator, member.dialler.open(aggregator, hello->role, message.job));
      } else {
        lines_.at(aggregator).send(message);
      }
    }
    items_.assign({doorbell_.item()});
    for (auto& [aggregator, line] : lines_) {
      line.flush();
      items_.push_back(line.item());
    }
    if (running) {
      await(items_, outgoing.empty() ? home_->interval() : gathering_time);
    }
    return running;
  }

  void collect(Instant now) {
    auto item = items_.begin();
    if (item->revents != 0) {
      doorbell_.clear();
    }
    bool heard = false;
    for (auto& [aggregator, line] : lines_) {
      if ((++item)->revents == 0) {
        continue;
      }
      Link::Arrival arrival = line.receive(now);
      heard = heard || !arrival.messages.empty() || !arrival.delivered.empty();
      const std::lock_guard lock(mutex);
      attention_ = Attention::awake;
      outbox.delivered(aggregator, arrival.delivered.size());
      for (Message& message : arrival.messages) {
        outbox.on(aggregator, std::move(message));
      }
    }
    if (heard) {
      news.notify_all();
    }
  }

  void tend(Instant now) {
    std::unique_lock lock(mutex);
    const bool reading = outbox.awaits_replies();
    const bool ended = outbox.ended();
    lock.unlock();
    for (auto& [aggregator, line] : lines_) {
      if (&line == home_ || !ended) {
        line.tend(now, !ended && (&line == home_ || reading));
      }
    }
  }

  std::map<std::uint32_t, Line> lines_;
  Line* home_;
  Doorbell doorbell_;
  std::vector<zmq::pollitem_t> items_;
  Attention attention_ = Attention::awake;
  bool stopping_ = false;
  std::thread thread_;
};

Courier::Courier(const Settings& settings, std::function<Instant::duration()> blocked) try
    : blocked_(std::move(blocked)), thread_(std::make_unique<Thread>(settings)) {
} catch (const zmq::error_t& error) {
  fail(ErrorCode::connection, "rank ", settings.rank, " cannot connect: ", error.what());
}

Courier::~Courier() = default;

const Terms& Courier::terms() const {
  return thread_->member.terms;
}

std::uint32_t Courier::aggregators() const {
  return static_cast<std::uint32_t>(thread_->member.dialler.contact().aggregators.size());
}

Arena& Courier::staging() {
  return thread_->staging;
}

void Courier::post(Haste haste, const std::function<void(Outbox&)>& change) {
  const Visit visit(this);
  const std::lock_guard lock(thread_->mutex);
  if (const auto& failure = thread_->outbox.failure()) {
    throw Error(*failure);
  }
  change(thread_->outbox);
  thread_->wake(haste);
}

void Courier::inspect(const std::function<void(Outbox&)>& look) {
  const Visit visit(this);
  const std::lock_guard lock(thread_->mutex);
  look(thread_->outbox);
}

void Courier::wait(const std::function<bool(Outbox&)>& ready, Awaited awaited) {
  const Visit visit(this);
  Thread& thread = *thread_;
  std::unique_lock lock(thread.mutex);
  for (Instant called = Clock::now(); !ready(thread.outbox);) {
    if (const auto& failure = thread.outbox.failure()) {
      throw Error(*failure);
    }
    if (thread.outbox.has_news()) {
      thread.wake(Haste::now);
    }
    const Instant asleep = Clock::now();
    thread.news.wait_for(lock, callback_interval);
    (awaited == Awaited::staging ? awaiting_staging_ : awaiting_results_) += Clock::now() - asleep;
    if (!thread.settings.while_waiting || Clock::now() - called < callback_interval) {
      continue;
    }
    lock.unlock();
    try {
      const Visit pause(nullptr);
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

Timesheet Courier::timesheet() const {
  const auto microseconds = [](Instant::duration time) { return static_cast<std::uint64_t>(time / 1us); };
  const Instant::duration blocked = blocked_();
  return {microseconds(std::max(Clock::now() - born_, blocked)), microseconds(blocked),
          microseconds(awaiting_staging_), microseconds(awaiting_results_)};
}

bool Courier::is_interrupted() const {
  return visited == this;
}

void Courier::leave(bool finished, std::chrono::milliseconds patience) {
  const Visit visit(this);
  Thread& thread = *thread_;
  Outbox& outbox = thread.outbox;
  std::unique_lock lock(thread.mutex);
  if (thread.saying_goodbye) {
    return;
  }
  if (!finished && !outbox.ended()) {
    outbox.call(Leave{});
    thread.wake(Haste::now);
    for (bool moving = true; moving && !outbox.ended() && !outbox.drained();) {
      const std::uint64_t events = outbox.events();
      moving = thread.news.wait_for(
          lock, patience, [&] { return outbox.ended() || outbox.drained() || outbox.events() != events; });
    }
  }
  outbox.say_goodbye(finished, timesheet());
  thread.saying_goodbye = true;
  thread.wake(Haste::now);
  thread.news.wait_for(lock, patience, [&] { return thread.finished; });
  lock.unlock();
  thread.stop();
}

}  // namespace millrace::client
