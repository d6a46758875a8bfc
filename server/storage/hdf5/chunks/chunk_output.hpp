// Writes the bytes of chunks at their addresses, or forwards them to the aggregator that must write them.
#pragma once

#include <deque>
#include <map>
#include <string>

#include "proto/base/first_failure.hpp"
#include "server/storage/hdf5/chunks/chunk_tasks.hpp"

namespace millrace::server::hdf5 {

// A chunk gets its address only after its values have reached an aggregator. So where each storage target has
// its own writer, bytes that fall on another aggregator's target are forwarded to that aggregator.
class ChunkOutput {
 public:
  explicit ChunkOutput(Netcdf4File& nc_file) : nc_file_(nc_file) {}

  bool forwards() const { return nc_file_.file().options().targets > 1; }

  // Not collective. It stores the bytes, or copies them for finish_bundle().
  void write(proto::VariableId variable, std::uint64_t address, std::span<const std::byte> bytes);

  // Collective, even after a failure. Forwards the copied bytes, in enough rounds that a writer receives at
  // most about `round_bytes` in each.
  void finish_bundle(std::uint64_t round_bytes, proto::FirstFailure& failure);

 private:
  // In a message, each run of bytes follows its Header.
  struct Header {
    std::uint64_t variable = 0;
    std::uint64_t address = 0;
    std::uint64_t size = 0;
  };

  // What is still to go to one writer.
  struct Backlog {
    std::deque<Header> headers;
    std::string bytes;
    std::size_t sent = 0;
  };

  static std::string take_message(Backlog& backlog, std::uint64_t most_bytes);
  void store_message(const std::string& message);

  Netcdf4File& nc_file_;
  std::map<std::uint32_t, Backlog> backlogs_;  // by writer
};

}  // namespace millrace::server::hdf5
