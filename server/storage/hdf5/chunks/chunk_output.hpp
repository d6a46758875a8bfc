// Takes the bytes of chunks to their addresses in the file.
#pragma once

#include <deque>
#include <map>
#include <string>

#include "proto/base/first_failure.hpp"
#include "server/storage/hdf5/chunks/chunk_tasks.hpp"

namespace millrace::server::hdf5 {

// A chunk gets its address after its values have reached an aggregator. So where each storage target has its
// own writer, the bytes that lie on another's target travel once more.
class ChunkOutput {
 public:
  explicit ChunkOutput(Netcdf4File& store) : store_(store) {}

  bool forwards() const { return store_.file().options().targets > 1; }

  // Not collective. It stores the bytes, or copies them for finish_batch().
  void write(proto::VariableId variable, std::uint64_t address, std::span<const std::byte> bytes);

  // Collective, even after a failure. It takes as many rounds as keep each writer to about `round_bytes`.
  void finish_batch(std::uint64_t round_bytes, proto::FirstFailure& failure);

 private:
  // It precedes its bytes in a message.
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

  Netcdf4File& store_;
  std::map<std::uint32_t, Backlog> backlogs_;  // by writer
};

}  // namespace millrace::server::hdf5
