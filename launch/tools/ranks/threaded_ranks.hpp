// Runs the ranks of `bench` and `copy` as threads in forked copies of this process, without MPI.
#pragma once

#include <pthread.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>

namespace millrace::launch {

// Zeroed memory that stays shared with the processes forked later.
std::shared_ptr<void> shared_memory(std::size_t bytes);

template <class T>
requires std::is_trivially_destructible_v<T>
class SharedArray {
 public:
  explicit SharedArray(std::size_t count)
      : memory_(shared_memory(count * sizeof(T))), items_(static_cast<T*>(memory_.get()), count) {
    std::uninitialized_value_construct(items_.begin(), items_.end());
  }

  T& operator[](std::size_t index) const { return items_[index]; }
  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }

 private:
  std::shared_ptr<void> memory_;
  std::span<T> items_;
};

class ThreadedRanks {
 public:
  // `processes` of 0 gives each rank its own, up to 64.
  explicit ThreadedRanks(std::uint32_t ranks, std::uint32_t processes = 0);

  std::uint32_t processes() const { return processes_; }

  // Calls `work` for every rank at once, and `watch` here about ten times a second. Throws the first failure
  // of any rank. Needs hold_signals(), and that this process has no other threads.
  void run(
      const std::function<void(std::uint32_t rank)>& work, const std::function<void()>& watch = [] {});

  // Returns when all ranks have called it.
  void barrier() const;

  // A count that the ranks add to and anyone may read.
  std::atomic<std::uint64_t>& progress() const { return state_[0].progress; }

 private:
  struct Board {
    pthread_barrier_t barrier;
    std::atomic<std::uint64_t> progress;
    std::atomic<bool> failed;
    std::array<char, 8192> failure;  // written by whoever set `failed`
  };

  int work_in_child(std::uint32_t process, const std::function<void(std::uint32_t)>& work) const;
  void record_failure(std::string_view message) const;

  std::uint32_t ranks_;
  std::uint32_t processes_;
  SharedArray<Board> state_{1};
};

}  // namespace millrace::launch
