// Takes the bytes of chunks to their addresses in the file.
#pragma once

#include <string>
#include <vector>

#include "server/storage/hdf5/chunks/chunk_tasks.hpp"
#include "server/storage/hdf5/team/first_failure.hpp"

namespace millrace::server::hdf5 {

// A chunk gets its address after its values have reached an aggregator. So where each storage target has its
// own writer, the bytes that lie on another's target travel once more.
class ChunkOutput {
 public:
  explicit ChunkOutput(Store& store);

  bool forwards() const { return !outgoing_.empty(); }

  // Not collective. It stores the bytes, or copies them for finish_batch().
  void write(proto::VariableId variable, std::uint64_t address, std::span<const std::byte> bytes);

  // Collective, even after a failure.
  void finish_batch(FirstFailure& failure);

 private:
  Store& store_;
  std::vector<std::string> outgoing_;  // by writer: a header and its bytes, again and again
};

}  // namespace millrace::server::hdf5
