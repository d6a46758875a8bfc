// Stores uncompressed values at their addresses, a cache-sized part at a time.
#pragma once

#include <span>

#include "server/storage/hdf5/chunks/chunk_output.hpp"

namespace millrace::server::hdf5 {

// Values are assembled and rounded in the buffer, and stored while they are in the processor's cache. Runs
// that are neighbours in the file, whatever their variables, become one write. Nothing here is collective.
class UncompressedWriter {
 public:
  UncompressedWriter(Netcdf4File& nc_file, ChunkOutput& output, std::span<std::byte> buffer)
      : nc_file_(nc_file), output_(output), buffer_(buffer) {}

  // The task's location must be known. Its last values may stay in the buffer until finish().
  void write(const ChunkTask& task);
  void finish();

 private:
  void write_run(proto::VariableId variable, const BoxValues& block, proto::Range elements,
                 std::uint64_t address);

  Netcdf4File& nc_file_;
  ChunkOutput& output_;
  std::span<std::byte> buffer_;
  std::size_t used_ = 0;
  std::uint64_t address_ = 0;     // of the buffer's first byte
  proto::VariableId variable_{};  // the variable that the first byte belongs to
};

}  // namespace millrace::server::hdf5
