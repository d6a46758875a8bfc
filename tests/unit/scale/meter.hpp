// What each simulated process sends, receives and holds. Memory is every byte that it takes with `new`.
#pragma once

#include <cstdint>
#include <span>

namespace millrace::test {

struct Usage {
  std::uint64_t messages = 0;  // sent and received, by ZeroMQ or between two aggregators by MPI
  std::uint64_t bytes = 0;     // in those
  std::uint64_t held = 0;
  std::uint64_t most_held = 0;
};

// Process 0 is the simulation itself.
std::span<Usage> usage_by_process();

// Forgets the messages so far, and the most that was held.
void restart_counting();

void count_message(std::uint32_t process, std::uint64_t bytes);

}  // namespace millrace::test
