#include "server/system/thread_pool.hpp"

#include <sched.h>

#include <algorithm>
#include <utility>

#include "proto/base/first_failure.hpp"

namespace millrace::server {

void ThreadPool::start_workers() {
  for (std::size_t thread = 1; thread < size_; ++thread) {
    try {
      workers_.emplace_back([this, thread] { serve(thread); });
    } catch (const std::system_error&) {
      break;  // at a limit on processes, fewer threads do the same work
    }
  }
}

ThreadPool::~ThreadPool() {
  const std::scoped_lock lock(mutex_);
  stopping_ = true;
  begun_.notify_all();
}

void ThreadPool::serve(std::size_t thread) {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    begun_.wait(lock, [&] { return stopping_ || (next_ < count_ && thread < most_threads_); });
    work(thread, lock);
  }
}

void ThreadPool::work(std::size_t thread, std::unique_lock<std::mutex>& lock) {
  while (next_ < count_) {
    const std::size_t index = next_++;
    std::exception_ptr failure;
    lock.unlock();
    try {
      task_(index, thread);
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    failure_ = failure_ ? failure_ : failure;
    ++done_;
    ended_.notify_all();
  }
}

void ThreadPool::start(std::size_t count, std::size_t most_threads, Task task) {
  if (count > 1 && !started_) {
    started_ = true;
    start_workers();
  }
  const std::scoped_lock lock(mutex_);
  task_ = std::move(task);
  count_ = count;
  most_threads_ = most_threads;
  next_ = done_ = 0;
  if (count > 1) {
    begun_.notify_all();
  }
}

void ThreadPool::finish() {
  std::unique_lock lock(mutex_);
  work(0, lock);
  ended_.wait(lock, [&] { return done_ == count_; });
  if (failure_) {
    std::rethrow_exception(std::exchange(failure_, nullptr));
  }
}

// Tasks are taken in order, so those that a task waits for are already running.
void ThreadPool::run(std::span<const Loop> loops, const std::function<void()>& meanwhile) {
  std::size_t count = 0;
  for (const Loop& loop : loops) {
    count += loop.count;
  }
  start(count, size_, [this, loops](std::size_t index, std::size_t) {
    auto loop = loops.begin();
    std::size_t earlier = 0;
    for (; index >= earlier + loop->count; ++loop) {
      earlier += loop->count;
    }
    std::unique_lock lock(mutex_);
    ended_.wait(lock, [&] { return done_ >= earlier; });
    lock.unlock();
    loop->body(index - earlier);
  });
  proto::FirstFailure failure;
  failure.guard(meanwhile);
  failure.guard([this] { finish(); });
  failure.rethrow();
}

// An aggregator gets twice its even part of the node's cores, because its first thread also writes to the
// file and waits for the other aggregators.
std::size_t threads_per_aggregator(const AggregatorGroup& group) {
  constexpr std::size_t most_threads = 16;
  MPI_Comm node = MPI_COMM_NULL;
  MPI_Comm_split_type(group.comm(), MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  std::size_t threads = std::size_t{2} * std::thread::hardware_concurrency() / AggregatorGroup(node).size();
  MPI_Comm_free(&node);
  cpu_set_t cores;
  if (::sched_getaffinity(0, sizeof cores, &cores) == 0) {
    threads = std::min<std::size_t>(threads, CPU_COUNT(&cores));
  }
  return std::clamp<std::size_t>(threads, 1, most_threads);
}

}  // namespace millrace::server
