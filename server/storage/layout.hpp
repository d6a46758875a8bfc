// What the rearranger must know about a file, and what it hands over.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "proto/ids.hpp"

namespace millrace::server {

// Where a variable's bytes lie, and where they may be cut between writers. Byte b of record r has the address
// `origin + r * record_stride + b` in `space`. Cuts are allowed at each multiple of `period`, and from there
// on every `cell` bytes. A cell is a stripe, or a band: the shortest run of elements that is made of whole
// chunks.
struct Layout {
  std::uint64_t space = 0;  // 0 for file offsets; a chunked variable has a space of its own
  std::uint64_t origin = 0;
  std::uint64_t record_stride = 0;
  std::uint64_t cell = 1;
  std::uint64_t period = UINT64_MAX;
  std::optional<std::uint32_t> only_writer;  // set when a single aggregator can reach the variable
};

// Consecutive elements of one record, in the variable's type and native byte order. A variable without
// records has the one record 0. Writing may scramble `data`.
struct Extent {
  proto::VariableId variable{};
  std::uint64_t record = 0;
  std::uint64_t first = 0;
  std::uint64_t count = 0;
  std::byte* data = nullptr;
};

}  // namespace millrace::server
