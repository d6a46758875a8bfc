#include "clientlib/core/connection/messaging_thread.hpp"

#include <csignal>
#include <numeric>

#include "clientlib/core/connection/own_closes.hpp"
#include "proto/base/errors.hpp"

namespace millrace::client {
namespace {

using namespace proto;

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

template <class Work>
void work_unless_broken(JobLinks& job, Work work) try {
  if (!job.is_broken()) {
    work();
  }
} catch (const std::exception& error) {
  job.break_off({ErrorCode::connection, reason_of(error)});
}

}  // namespace

MessagingThread::Place MessagingThread::take_place(const Settings& settings) {
  // Never destroyed: a static Connection may outlive anything else.
  static auto& mutex = *new std::mutex;
  static auto& threads = *new std::vector<std::weak_ptr<MessagingThread>>;
  const std::lock_guard lock(mutex);
  std::erase_if(threads, [](const auto& each) { return each.expired(); });
  for (const std::weak_ptr<MessagingThread>& each : threads) {
    const std::shared_ptr<MessagingThread> thread = each.lock();
    if (const auto read_ahead_bytes = thread ? thread->try_place(settings) : std::nullopt) {
      return {.thread = thread, .read_ahead_bytes = *read_ahead_bytes};
    }
  }
  const auto thread = std::make_shared<MessagingThread>(settings);
  threads.push_back(thread);
  return {.thread = thread, .read_ahead_bytes = settings.staging / 2};
}

MessagingThread::MessagingThread(const Settings& settings)
    : staging_bytes_(settings.staging),
      sharing_(sharing_for(settings.transport)),
      staging_(staging_bytes_, sharing_),
      places_{{settings.job, settings.staging / 2}},
      thread_(start_without_signals([this] { run(); })) {}

// The ranks of a job decide alike what to read ahead, so its part of the staging is fixed when it joins. A
// later job gets half of what is left of three quarters. A job that has lost its server may keep its room for
// good.
std::optional<std::uint64_t> MessagingThread::try_place(const Settings& settings) {
  if (process_ != getpid() || entered == this || settings.staging != staging_bytes_ ||
      sharing_for(settings.transport) != sharing_) {
    return std::nullopt;
  }
  const auto may_keep_room = [](const auto& job) {
    return job->outbox().failure() && job->outbox().lends_staging();
  };
  const ReentryGuard guard(this);
  const std::lock_guard lock(signals_.mutex);
  if (places_.empty() || places_.contains(settings.job) || std::ranges::any_of(jobs_, may_keep_room)) {
    return std::nullopt;
  }
  std::uint64_t left = staging_bytes_ / 4 * 3;
  for (const auto& [job, bytes] : places_) {
    left -= bytes;
  }
  places_[settings.job] = left / 2;
  return left / 2;
}

std::shared_ptr<JobLinks> MessagingThread::serve(Joined joined, const Settings& settings) {
  const ReentryGuard guard(this);
  const std::lock_guard lock(signals_.mutex);
  signals_.wakeup.notify();
  return jobs_.emplace_back(std::make_shared<JobLinks>(std::move(joined), settings, signals_));
}

void MessagingThread::give_up_place(const std::string& job) {
  const ReentryGuard guard(this);
  std::unique_lock lock(signals_.mutex);
  places_.erase(job);
  const bool was_last = places_.empty();
  lock.unlock();
  signals_.wakeup.notify();
  if (was_last) {
    thread_.join();
  }
}

// Brings the thread's own list of jobs up to date. Returns false when the thread is to end.
bool MessagingThread::renew(std::vector<std::shared_ptr<JobLinks>>& served) {
  const std::lock_guard lock(signals_.mutex);
  std::erase_if(jobs_, [](const auto& job) { return job->has_left() && !job->outbox().lends_staging(); });
  if (served != jobs_) {
    served = jobs_;
  }
  return !places_.empty();
}

void MessagingThread::run() {
  const Unguarded unguarded;
  std::vector<std::shared_ptr<JobLinks>> served;
  std::vector<zmq::pollitem_t> items;
  for (bool running = renew(served); running; running = renew(served)) {
    items.assign({signals_.wakeup.item()});
    std::chrono::milliseconds sleep = std::chrono::hours(1);
    for (const auto& job : served) {
      work_unless_broken(*job, [&] { sleep = std::min(sleep, job->send(items)); });
    }
    try {
      await(items, sleep);
    } catch (const zmq::error_t& error) {
      for (const auto& job : served) {
        job->break_off({ErrorCode::connection, error.what()});
      }
    }
    if (items.front().revents != 0) {
      signals_.wakeup.clear();
    }
    const Instant now = Instant::clock::now();
    for (const auto& job : served) {
      work_unless_broken(*job, [&] { job->receive(items, now); });
    }
  }
}

}  // namespace millrace::client
