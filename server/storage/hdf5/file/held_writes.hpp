// Writes that are kept in memory and stored later. Reads of the file are patched with them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

namespace millrace::server::hdf5 {

class HeldWrites {
 public:
  using Pieces = std::map<std::uint64_t, std::vector<std::byte>>;  // by address; they do not overlap

  void write(std::uint64_t address, std::span<const std::byte> bytes);

  // `bytes` were read from the file at `address`. Replaces those of them that are held.
  void patch(std::uint64_t address, std::span<std::byte> bytes) const;

  // Drops what is held for [begin, end), because the caller is about to write those bytes to the file.
  void forget(std::uint64_t begin, std::uint64_t end);

  std::uint64_t size() const { return size_; }
  Pieces take();

 private:
  Pieces pieces_;
  std::uint64_t size_ = 0;
};

}  // namespace millrace::server::hdf5
