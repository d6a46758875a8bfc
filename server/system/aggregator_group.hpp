// The aggregators as one MPI communicator. Only one thread of a process may use it.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "millrace/types.hpp"

namespace millrace::server {

// Every member function except comm(), rank() and size() is collective, unless its comment says otherwise.
class AggregatorGroup {
 public:
  explicit AggregatorGroup(MPI_Comm comm);

  MPI_Comm comm() const { return comm_; }
  std::uint32_t rank() const { return rank_; }
  std::uint32_t size() const { return size_; }

  // Returns, on all aggregators, the failure of the lowest-numbered one that has a failure.
  std::optional<Error> agree(const std::optional<Error>& mine) const;

  // Runs `work` on each aggregator. If it throws on any, this throws one and the same Error on all, so that
  // none goes on to the next collective alone. `work` must not throw between collectives of its own.
  void together(const std::function<void()>& work) const;

  // The same, for work that aggregator 0 does alone.
  void on_first(const std::function<void()>& work) const;

  bool any(bool mine) const { return largest(mine ? 1 : 0) != 0; }
  std::uint64_t largest(std::uint64_t mine) const;
  void maximum(std::span<std::uint64_t> values) const;  // largest(), of each value
  void sum(std::span<std::uint64_t> values) const;
  void broadcast(std::string& bytes, std::uint32_t root = 0) const;

  // Hands `outgoing[a]` to aggregator a, and returns what each aggregator had for this one.
  std::vector<std::string> all_to_all(const std::vector<std::string>& outgoing) const;

  struct PeerBuffer {
    std::uint32_t peer;
    std::span<std::byte> bytes;
  };

  // Only the aggregators named as peers take part in exchange(). Between two of them, buffers are matched in
  // order, and must have the same sizes. All buffers below `least_own_message` travel as one message, so many
  // small variables cost no more than one.
  static constexpr std::size_t least_own_message = 256U << 10;
  void exchange(std::span<const PeerBuffer> sends, std::span<const PeerBuffer> receives) const;

 private:
  MPI_Comm comm_;
  std::uint32_t rank_ = 0;
  std::uint32_t size_ = 1;
};

}  // namespace millrace::server
