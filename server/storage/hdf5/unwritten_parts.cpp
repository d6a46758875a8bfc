#include "server/storage/hdf5/unwritten_parts.hpp"

#include <algorithm>

#include "proto/model/elements.hpp"

namespace millrace::server::hdf5 {
namespace {

constexpr std::size_t most_chunks_and_ranges = 65536;  // under 8 MiB
constexpr std::uint64_t most_fill_bytes = 512U << 10;  // in one write

void store_fill(CrashSafeIo& io, std::string_view fill, proto::Range bytes) {
  std::vector<std::byte> values(std::min(bytes.size(), most_fill_bytes));
  proto::fill_with(values, fill);
  for (; bytes.begin < bytes.end; bytes.begin += values.size()) {
    io.store(bytes.begin, std::span(values).first(std::min<std::uint64_t>(values.size(), bytes.size())));
  }
}

}  // namespace

Box reachable_part(const StoredVariable& stored, const proto::Shape& chunk_start) {
  return intersection({.start = chunk_start, .count = stored.chunks}, whole(stored.limit));
}

void UnwrittenParts::note_allocated(proto::VariableId variable, const proto::Shape& start,
                                    std::uint64_t address) {
  chunks_[{variable, address}].reachable =
      reachable_part(catalog_.variables[index_of(variable)], start).count;
}

void UnwrittenParts::note_written(proto::VariableId variable, std::uint64_t address,
                                  std::span<const proto::Range> runs) {
  const auto chunk = chunks_.find({variable, address});
  if (chunk == chunks_.end()) {
    return;
  }
  auto& [reachable, written] = chunk->second;
  ranges_ -= written.ranges();
  for (const proto::Range run : runs) {
    written.insert(run);
  }
  ranges_ += written.ranges();
  if (written.ranges() == 1 &&
      written.missing({.begin = 0, .end = proto::element_count(reachable)}).empty()) {
    forget(chunk);
  }
}

bool UnwrittenParts::is_full() const {
  return chunks_.size() + ranges_ >= most_chunks_and_ranges;
}

UnwrittenParts::Chunks::iterator UnwrittenParts::forget(Chunks::iterator chunk) {
  ranges_ -= chunk->second.written.ranges();
  return chunks_.erase(chunk);
}

UnwrittenParts::Chunks::iterator UnwrittenParts::fill(CrashSafeIo& io, Chunks::iterator chunk) {
  const StoredVariable& stored = catalog_.variables[index_of(chunk->first.first)];
  const std::uint64_t address = chunk->first.second;
  const std::uint64_t width = stored.fill.size();
  const Box reachable = whole(chunk->second.reachable);
  const Box all = whole(stored.chunks);
  const auto fill_run = [&](std::uint64_t first, std::uint64_t, std::uint64_t count) {
    store_fill(io, stored.fill, {.begin = address + first * width, .end = address + (first + count) * width});
  };
  for (const proto::Range gap : chunk->second.written.missing({.begin = 0, .end = reachable.elements()})) {
    for (const proto::Slab& part : proto::part_of_slab(slab_of(reachable), gap.begin, gap.size())) {
      for_each_run({.start = part.start, .count = part.count}, all, all, fill_run);
    }
  }
  return forget(chunk);
}

void UnwrittenParts::fill_chunk(CrashSafeIo& io, proto::VariableId variable, std::uint64_t address) {
  if (const auto chunk = chunks_.find({variable, address}); chunk != chunks_.end()) {
    fill(io, chunk);
  }
}

void UnwrittenParts::fill_variable(CrashSafeIo& io, proto::VariableId variable) {
  auto chunk = chunks_.lower_bound({variable, 0});
  while (chunk != chunks_.end() && chunk->first.first == variable) {
    chunk = fill(io, chunk);
  }
}

void UnwrittenParts::fill_all(CrashSafeIo& io) {
  while (!chunks_.empty()) {
    fill(io, chunks_.begin());
  }
}

}  // namespace millrace::server::hdf5
