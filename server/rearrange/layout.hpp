// What the rearranger needs to know about a file (Layout), and the values that it gives to storage
// (ValueRun).
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>

#include "proto/base/ids.hpp"

namespace millrace::server {

// Where a variable's bytes lie, and where they may be cut between writers. Byte b of record r has the address
// `origin + r * record_stride + b` in `space`. Cuts are allowed at each multiple of `period`, and from there
// on every `unit` bytes. A unit is a stripe, or a band: the shortest run of elements that is made of whole
// chunks.
struct Layout {
  std::uint64_t space = 0;  // 0 for file offsets; a chunked variable has a space of its own
  std::uint64_t origin = 0;
  std::uint64_t record_stride = 0;
  std::uint64_t unit = 1;
  std::uint64_t period = UINT64_MAX;
  std::optional<std::uint32_t> only_writer;  // set when a single aggregator can reach the variable
  std::uint32_t targets = 0;     // if above 1, the units are stripes, and stripe s is on target s mod this
  bool reads_long_runs = false;  // so a read may go into Pieces, which pay for each run with every piece
};

// Lustre grows a node's lock on a storage target until another node asks for one. So each target has one
// writer, or a group of its own where aggregators outnumber the targets.
constexpr std::uint32_t writer_of_stripe(std::uint64_t stripe, std::uint32_t targets,
                                         std::uint32_t aggregators) {
  const auto target = static_cast<std::uint32_t>(stripe % targets);
  if (aggregators <= targets) {
    return target % aggregators;
  }
  const std::uint32_t group = (aggregators - target + targets - 1) / targets;
  return target + targets * static_cast<std::uint32_t>(stripe / targets % group);
}

// The values of one region, as they lie in the ranks' pieces. Storage takes or brings them a part at a time,
// so that each part stays in the processor's cache. Several threads may do that at once.
class Pieces {
 public:
  // Puts the region's elements [first, first + count) at `target`.
  virtual void assemble(std::uint64_t first, std::uint64_t count, std::byte* target) const = 0;

  // Copies these elements from `values` into every piece that has any of them.
  virtual void distribute(std::uint64_t first, std::uint64_t count, const std::byte* values) const = 0;

 protected:
  ~Pieces() = default;
};

// Consecutive elements of one record, in the variable's type and native byte order. A variable without
// records has the one record 0. The values lie either at `data`, which a write may change, or in `pieces`.
struct ValueRun {
  proto::VariableId variable{};
  std::uint64_t record = 0;
  std::uint64_t first = 0;
  std::uint64_t count = 0;
  std::byte* data = nullptr;
  const Pieces* pieces = nullptr;
  std::uint64_t pieces_lag = 0;  // the pieces number the run's elements lower by this, modulo 2^64

  // The part of `elements` elements that follows the first `skipped`. An element has `width` bytes.
  ValueRun part(std::uint64_t skipped, std::uint64_t elements, std::size_t width) const {
    return {.variable = variable,
            .record = record,
            .first = first + skipped,
            .count = elements,
            .data = pieces != nullptr ? nullptr : data + skipped * width,
            .pieces = pieces,
            .pieces_lag = pieces_lag};
  }

  void copy_to(std::byte* target, std::size_t width) const {
    if (pieces != nullptr) {
      pieces->assemble(first - pieces_lag, count, target);
    } else {
      std::memcpy(target, data, count * width);
    }
  }

  void copy_from(const std::byte* values, std::size_t width) const {
    if (pieces != nullptr) {
      pieces->distribute(first - pieces_lag, count, values);
    } else {
      std::memcpy(data, values, count * width);
    }
  }
};

}  // namespace millrace::server
