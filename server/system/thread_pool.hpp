#pragma once

#include <condition_variable>
#include <cstddef>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace millrace::server::codec {

// Threads that start with the first loop that they can share, and sleep between loops. The caller is thread
// 0, so a pool of one starts none.
class ThreadPool {
 public:
  using StepCall = std::function<void(std::size_t index, std::size_t thread)>;

  explicit ThreadPool(std::size_t threads) : size_(threads) {}
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  std::size_t size() const { return size_; }

  // Begins to run the task for each index below `count`, on the threads below `most_threads`.
  void start(std::size_t count, std::size_t most_threads, StepCall task);

  // Takes part in what is left. When all tasks have ended, throws the first exception of any.
  void finish();

 private:
  void start_workers();
  void serve(std::size_t thread);
  void work(std::size_t thread, std::unique_lock<std::mutex>& lock);

  std::size_t size_;
  bool started_ = false;
  std::mutex mutex_;
  std::condition_variable begun_;
  std::condition_variable ended_;
  StepCall task_;
  std::size_t count_ = 0;
  std::size_t next_ = 0;
  std::size_t done_ = 0;
  std::size_t most_threads_ = 0;
  std::exception_ptr failure_;
  bool stopping_ = false;
  std::vector<std::jthread> workers_;
};

// The cores that this process may run on.
std::size_t usable_cores();

}  // namespace millrace::server::codec
