#include "server/storage/hdf5/chunking.hpp"

#include <algorithm>
#include <limits>
#include <set>

#include "proto/base/errors.hpp"
#include "proto/model/shares.hpp"
#include "server/storage/hdf5/library/types.hpp"

namespace millrace::server::hdf5 {
namespace {

using proto::divide_up;
using proto::Shape;

constexpr std::uint64_t least_chunk = 4096;             // several smaller records go into one chunk
constexpr std::uint64_t least_compressed_chunk = 1024;  // lower, as each added record costs a merge
constexpr std::uint64_t small_record = 256U << 10;      // not worth cutting, unless it spans stripes
constexpr std::uint64_t largest_plain = 8U << 20;       // or one stripe, if that is more
constexpr std::uint64_t largest_compressed = 1U << 20;  // a reader decompresses all of it for one value
constexpr std::uint64_t largest_ever = 1U << 30;
constexpr std::uint64_t assumed_growth = 64;  // the least length that an inner unlimited dimension plans for

// Costs, as fractions of the file's size.
constexpr double cost_of_moving = 0.25;  // if every byte moves to another aggregator
constexpr double cost_of_chunks_in_one_stripe = 0.3;
constexpr double bytes_per_chunk = 4096;  // the cost of a chunk's index entry and system call, in bytes

// Chunks that are 1 along the dimensions before `axis`, `rows` along it, and whole after it.
struct Cut {
  std::size_t axis = 0;
  std::uint64_t rows = 1;
};

class ChunkShapeChooser {
 public:
  ChunkShapeChooser(const Shape& record, std::uint64_t element_bytes, std::uint32_t aggregators,
                    Alignment alignment, std::uint64_t largest)
      : record_(record),
        element_bytes_(element_bytes),
        shares_(record, aggregators),
        alignment_(alignment),
        largest_(largest) {}

  Shape best() const {
    Cut best{.axis = record_.size() - 1, .rows = 1};
    double lowest = std::numeric_limits<double>::max();
    for (std::size_t axis = 0; axis < record_.size(); ++axis) {
      for (const std::uint64_t rows : candidates(axis)) {
        if (const double price = cost({.axis = axis, .rows = rows}); price < lowest) {
          lowest = price;
          best = {.axis = axis, .rows = rows};
        }
      }
    }
    Shape chunks = record_;
    std::fill_n(chunks.begin(), best.axis, 1);
    chunks[best.axis] = best.rows;
    return chunks;
  }

 private:
  std::uint64_t row(std::size_t axis) const {
    return proto::element_count(std::span(record_).subspan(axis + 1));
  }

  std::set<std::uint64_t> candidates(std::size_t axis) const {
    std::set<std::uint64_t> found;
    const std::uint64_t length = record_[axis];
    const auto consider = [&](std::uint64_t bytes) {
      const std::uint64_t rows = std::min(length, std::min(bytes, largest_) / (row(axis) * element_bytes_));
      if (rows > 0) {
        found.insert({rows, divide_up(length, divide_up(length, rows))});
      }
    };
    const std::uint64_t share = shares_.share(0).size() * element_bytes_;
    const std::uint64_t fewest = divide_up(share, largest_);
    for (std::uint64_t step = 1; step <= 16; ++step) {
      const std::uint64_t part = divide_up(share, fewest + step - 1);
      consider(part);
      consider(part / alignment_.stripe * alignment_.stripe);
      consider(step * alignment_.stripe);
    }
    consider(alignment_.threshold() - 1);
    consider(largest_);
    return found;
  }

  // The elements that must move to another aggregator: those between the end of each share and the nearest
  // end of a chunk.
  std::uint64_t moved(Cut cut) const {
    const std::uint64_t chunk = cut.rows * row(cut.axis);
    const std::uint64_t period = record_[cut.axis] * row(cut.axis);
    std::uint64_t total = 0;
    for (std::uint32_t owner = 1; owner < shares_.aggregators(); ++owner) {
      const proto::Range share = shares_.share(owner);
      const std::uint64_t within = share.begin % period;
      total += std::min({within % chunk, chunk - within % chunk, period - within, share.size()});
    }
    return total;
  }

  double cost(Cut cut) const {
    const auto real = [](std::uint64_t value) { return static_cast<double>(value); };
    const std::uint64_t bytes = cut.rows * row(cut.axis) * element_bytes_;
    const std::uint64_t chunks =
        shares_.elements() / (record_[cut.axis] * row(cut.axis)) * divide_up(record_[cut.axis], cut.rows);
    const double stored = real(chunks) * (real(alignment_.padded(bytes)) + bytes_per_chunk);
    const bool several_in_one_stripe = chunks > 1 && bytes < alignment_.threshold();
    return stored / real(shares_.elements() * element_bytes_) +
           cost_of_moving * real(moved(cut)) / real(shares_.elements()) +
           (several_in_one_stripe ? cost_of_chunks_in_one_stripe : 0);
  }

  const Shape& record_;
  std::uint64_t element_bytes_;
  proto::Shares shares_;
  Alignment alignment_;
  std::uint64_t largest_;
};

Shape planned_record(const proto::Schema& schema, proto::VariableId id) {
  Shape record;
  for (const auto dimension : std::span(schema[id].dimensions).subspan(schema.has_records(id) ? 1 : 0)) {
    record.push_back(std::max(schema[dimension].length, schema[dimension].unlimited ? assumed_growth : 1));
  }
  return record;
}

}  // namespace

std::uint64_t Alignment::padded(std::uint64_t bytes) const {
  return bytes < threshold() ? bytes : divide_up(bytes, stripe) * stripe;
}

Shape default_chunks(const proto::Schema& schema, proto::VariableId variable, std::uint32_t aggregators,
                     Alignment alignment) {
  const bool compressed = schema[variable].encoding.compression.codec != Codec::none;
  const std::uint64_t element_bytes = stored_size(schema[variable].type);
  const Shape record = planned_record(schema, variable);
  const std::uint64_t bytes = proto::checked_product(proto::element_count(record), element_bytes);

  Shape chunks = record;
  if (compressed || schema[variable].type == Type::string) {
    if (bytes > small_record) {
      chunks = ChunkShapeChooser(record, element_bytes, aggregators, {}, largest_compressed).best();
    }
  } else if (bytes > small_record || (bytes > least_chunk && alignment.padded(bytes) > bytes)) {
    const std::uint64_t largest = std::clamp(alignment.stripe, largest_plain, largest_ever);
    chunks = ChunkShapeChooser(record, element_bytes, aggregators, alignment, largest).best();
  }
  if (schema.has_records(variable)) {
    const bool alone = bytes >= (compressed ? least_compressed_chunk : least_chunk);
    chunks.insert(chunks.begin(), alone ? 1 : least_chunk / bytes);
  }
  return chunks;
}

Shape completed_chunks(const proto::Schema& schema, proto::VariableId variable, std::uint32_t aggregators,
                       Alignment alignment) {
  Shape chunks = schema[variable].encoding.chunks;
  if (std::ranges::count(chunks, 0) == 0) {
    return chunks;
  }
  const Shape chosen = default_chunks(schema, variable, aggregators, alignment);
  // The user's lengths may be longer than the chosen ones. The others then shrink, from the slowest on, so
  // that the chunk is no larger than a chosen one.
  std::uint64_t room = proto::element_count(chosen);
  for (const std::uint64_t given : chunks) {
    room /= std::max<std::uint64_t>(given, 1);
  }
  for (std::size_t d = chunks.size(); d-- > 0;) {
    if (chunks[d] == 0) {
      chunks[d] = std::clamp<std::uint64_t>(room, 1, chosen[d]);
      room /= chunks[d];
    }
  }
  return chunks;
}

Layout banded_layout(const Shape& shape, const Shape& chunks, bool has_records, std::uint64_t element_bytes) {
  std::size_t axis = has_records ? 1 : 0;
  const auto bytes_from = [&](std::size_t first) {
    return std::max<std::uint64_t>(1, proto::element_count(std::span(shape).subspan(first))) * element_bytes;
  };
  Layout layout{.record_stride = bytes_from(axis)};
  while (axis + 1 < shape.size() && std::min(chunks[axis], shape[axis]) == 1) {
    ++axis;
  }
  layout.period = bytes_from(axis);
  layout.unit =
      axis < shape.size() ? std::min(layout.period, chunks[axis] * bytes_from(axis + 1)) : layout.period;
  return layout;
}

bool has_long_runs(const Shape& shape, const Shape& chunks, bool has_records, std::uint64_t element_bytes) {
  constexpr std::uint64_t least_bytes = 64U << 10;
  std::uint64_t bytes = element_bytes;
  for (std::size_t d = shape.size(); d-- > (has_records ? 1 : 0);) {
    if (chunks[d] < shape[d]) {
      return bytes * chunks[d] >= least_bytes;
    }
    bytes *= shape[d];
    if (chunks[d] > shape[d] && d > (has_records ? 1 : 0)) {
      return bytes >= least_bytes;
    }
  }
  return true;
}

std::uint64_t chunk_count(const Shape& shape, const Shape& chunks) {
  std::uint64_t count = 1;
  for (std::size_t d = 0; d < shape.size(); ++d) {
    count = proto::checked_product(count, divide_up(shape[d], chunks[d]));
  }
  return count;
}

}  // namespace millrace::server::hdf5
