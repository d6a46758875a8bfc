#include "server/system/thread_pool.hpp"

#include <sched.h>

#include <utility>

namespace millrace::server::codec {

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
    if (done_ == count_) {
      ended_.notify_one();
    }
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

std::size_t usable_cores() {
  cpu_set_t cores;
  return ::sched_getaffinity(0, sizeof cores, &cores) == 0 ? static_cast<std::size_t>(CPU_COUNT(&cores))
                                                           : std::thread::hardware_concurrency();
}

}  // namespace millrace::server::codec
