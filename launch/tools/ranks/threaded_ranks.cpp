#include "launch/tools/ranks/threaded_ranks.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <deque>
#include <thread>
#include <vector>

#include "launch/supervise/process.hpp"
#include "launch/supervise/signals.hpp"
#include "proto/base/errors.hpp"
#include "server/system/descriptor.hpp"

namespace millrace::launch {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::uint32_t most_processes = 64;

// After one rank fails, the others have this long to see the failure and disconnect before they are killed.
constexpr auto grace_after_failure = 1s;

}  // namespace

std::shared_ptr<void> shared_memory(std::size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) {
    throw std::bad_alloc();
  }
  return {memory, [bytes](void* mapped) { munmap(mapped, bytes); }};
}

ThreadedRanks::ThreadedRanks(std::uint32_t ranks, std::uint32_t processes)
    : ranks_(ranks), processes_(std::min(ranks, processes == 0 ? most_processes : processes)) {
  pthread_barrierattr_t attributes;
  pthread_barrierattr_init(&attributes);
  pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_barrier_init(&state_[0].barrier, &attributes, ranks);
  pthread_barrierattr_destroy(&attributes);
}

void ThreadedRanks::barrier() const {
  pthread_barrier_wait(&state_[0].barrier);
}

void ThreadedRanks::record_failure(std::string_view message) const {
  Board& state = state_[0];
  const bool already_failed = state.failed.exchange(true);
  if (!already_failed) {
    message.copy(state.failure.data(), state.failure.size() - 1);
  }
}

int ThreadedRanks::work_in_child(std::uint32_t process,
                                 const std::function<void(std::uint32_t)>& work) const {
  server::allow_all_descriptors();  // each rank has sockets of its own
  const auto guarded = [&](std::uint32_t rank) {
    try {
      work(rank);
    } catch (const std::bad_alloc&) {
      record_failure(proto::concat("rank ", rank, " ran out of memory"));
    } catch (const std::exception& error) {
      record_failure(error.what());
    }
  };
  std::vector<std::thread> threads;
  try {
    for (std::uint32_t rank = process + processes_; rank < ranks_; rank += processes_) {
      threads.emplace_back(guarded, rank);
    }
  } catch (const std::system_error& error) {
    record_failure(proto::concat("cannot start a thread for each of ", ranks_, " ranks: ", error.what()));
    _exit(1);
  }
  guarded(process);
  for (std::thread& thread : threads) {
    thread.join();
  }
  return 0;
}

void ThreadedRanks::run(const std::function<void(std::uint32_t)>& work, const std::function<void()>& watch) {
  std::deque<Process> children;
  for (std::uint32_t process = 0; process < processes_; ++process) {
    children.emplace_back([&] { return work_in_child(process, work); });
  }
  const auto all_ended = [&] {
    return std::ranges::all_of(children, [](Process& child) { return child.status().has_value(); });
  };
  const Board& state = state_[0];
  for (bool ended = false; !ended && !state.failed;) {
    pause_unless_interrupted(100ms);
    ended = all_ended();
    for (Process& child : children) {
      if (child.status().value_or(0) != 0) {
        record_failure("a client process " + child.describe_exit());
      }
    }
    if (!state.failed) {
      watch();
    }
  }
  if (state.failed) {
    for (const auto deadline = Clock::now() + grace_after_failure; !all_ended() && Clock::now() < deadline;) {
      pause_unless_interrupted(100ms);
    }
    for (Process& child : children) {
      child.send(SIGKILL);
    }
    throw std::runtime_error(state.failure.data());
  }
}

}  // namespace millrace::launch
