// A pool of threads that run the iterations of a loop in parallel.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <exception>
#include <functional>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "server/system/aggregator_group.hpp"

namespace millrace::server {

// The threads start with the first loop of more than one iteration, and sleep between loops. The caller is
// thread 0, so a pool of size one starts no thread.
class ThreadPool {
 public:
  using Task = std::function<void(std::size_t index, std::size_t thread)>;

  explicit ThreadPool(std::size_t threads) : size_(threads) {}
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  std::size_t size() const { return size_; }

  // Begins to run the task for each index below `count`, on the threads below `most_threads`.
  void start(std::size_t count, std::size_t most_threads, Task task);

  // Runs the remaining tasks on the calling thread too. When all have ended, throws the first exception.
  void finish();

  struct Loop {
    std::size_t count = 0;
    std::function<void(std::size_t index)> body;
  };

  // Runs the loops one after another. The calling thread first runs `meanwhile`, and then takes part. When
  // all have ended, throws the first exception.
  void run(std::span<const Loop> loops, const std::function<void()>& meanwhile);

 private:
  void start_workers();
  void serve(std::size_t thread);
  void work(std::size_t thread, std::unique_lock<std::mutex>& lock);

  std::size_t size_;
  bool started_ = false;
  std::mutex mutex_;
  std::condition_variable begun_;
  std::condition_variable ended_;
  Task task_;
  std::size_t count_ = 0;
  std::size_t next_ = 0;
  std::size_t done_ = 0;
  std::size_t most_threads_ = 0;
  std::exception_ptr failure_;
  bool stopping_ = false;
  std::vector<std::jthread> workers_;
};

// Collective. The size for a pool of this aggregator.
std::size_t threads_per_aggregator(const AggregatorGroup& group);

}  // namespace millrace::server
