// Counts of the background closes and syncs that an aggregator knows of, in memory that every process on its
// node can read. A process that finds a count of 0 need not ask the server.
#pragma once

#include <array>
#include <atomic>

#include "proto/net/contact.hpp"
#include "proto/paths/file_names.hpp"

namespace millrace::proto {

// A close counts from before it is accepted until it has been carried out.
struct CloseCounts {
  static constexpr std::size_t slots = 1024;
  static constexpr std::size_t slot_of(auto hash) { return static_cast<std::uint64_t>(hash) % slots; }

  std::atomic<std::uint32_t> closes = 0;
  std::atomic<std::uint32_t> all = 0;  // those, plus one for each model that has failed, and one once `ended`
  std::atomic<bool> ended = false;     // the server has stopped in good order
  std::array<std::atomic<std::uint32_t>, slots> by_name{};
  std::array<std::atomic<bool>, slots> failed{};  // by ModelId; set before the close stops counting
};

// An aggregator's counts, in a memory file without a name.
class SharedCloseCounts {
 public:
  SharedCloseCounts();
  SharedCloseCounts(const SharedCloseCounts&) = delete;
  SharedCloseCounts& operator=(const SharedCloseCounts&) = delete;
  ~SharedCloseCounts();

  CloseCounts& counts() { return *counts_; }
  int descriptor() const {
    return descriptor_;
  }  // -1 if no such file can be made, and the counts are private

 private:
  int descriptor_;
  CloseCounts private_counts_;
  CloseCounts* counts_ = &private_counts_;
};

// Maps the counts of an aggregator on this node for the rest of this process's life. Null if it cannot.
const CloseCounts* map_close_counts(const Address& aggregator);

}  // namespace millrace::proto
