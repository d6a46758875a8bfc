#include "server/codec/deflate.hpp"

#include <libdeflate.h>
#ifdef MILLRACE_ISAL
#include <isa-l/igzip_lib.h>
#endif

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "proto/base/errors.hpp"
#include "server/codec/likely_saving.hpp"

namespace millrace::server::codec {
namespace {

constexpr std::size_t header_bytes = 2;
constexpr std::size_t checksum_bytes = 4;
constexpr std::size_t longest_stored_block = 65535;
constexpr int highest_fast_level = 2;
constexpr std::size_t seam_bytes = 256;  // for all that is written between planes

// A plane that hardly shrinks takes longer to deflate and inflate than its saving takes to move, even at 100
// MB/s. So planes are stored, as long as they seem to add no more than one byte in this many to the chunk.
std::size_t bytes_per_forgone_byte(int level) {
  return level <= highest_fast_level ? 60 : 300;
}

// Writes uncompressed deflate blocks. Like the other functions that write blocks, it begins and ends on a
// byte boundary, and returns the bytes that it used.
std::size_t write_stored(std::span<const std::byte> from, std::span<std::byte> to, bool last) {
  std::byte* out = to.data();
  do {
    const std::size_t size = std::min(from.size(), longest_stored_block);
    for (const std::size_t field :
         {std::size_t{last && size == from.size()}, size, size >> 8, ~size, ~size >> 8}) {
      *out++ = static_cast<std::byte>(field);
    }
    out = std::copy_n(from.data(), size, out);
    from = from.subspan(size);
  } while (!from.empty());
  return static_cast<std::size_t>(out - to.data());
}

// Compresses with ISA-L. Returns 0 if ISA-L is not built in, or does not suit the level or the size.
std::size_t write_fast([[maybe_unused]] std::span<const std::byte> from,
                       [[maybe_unused]] std::span<std::byte> to, [[maybe_unused]] bool last,
                       [[maybe_unused]] int level, [[maybe_unused]] Buffer& workspace) {
#ifdef MILLRACE_ISAL
  if (level > highest_fast_level || to.size() > UINT32_MAX) {
    return 0;
  }
  const std::span<std::byte> memory = workspace.take(ISAL_DEF_LVL2_DEFAULT);
  isal_zstream stream;
  isal_deflate_stateless_init(&stream);
  // Its level 1 is no faster on model output, and its level 3 no smaller. A constant plane inflates five
  // times as fast from its level 0.
  const bool is_constant = !from.empty() && std::memcmp(from.data(), from.data() + 1, from.size() - 1) == 0;
  stream.level = is_constant ? 0 : 2;
  stream.level_buf = reinterpret_cast<std::uint8_t*>(memory.data());
  stream.level_buf_size = static_cast<std::uint32_t>(memory.size());
  stream.flush = last ? NO_FLUSH : FULL_FLUSH;
  stream.end_of_stream = last ? 1 : 0;
  stream.next_in = reinterpret_cast<std::uint8_t*>(const_cast<std::byte*>(from.data()));
  stream.avail_in = static_cast<std::uint32_t>(from.size());
  stream.next_out = reinterpret_cast<std::uint8_t*>(to.data());
  stream.avail_out = static_cast<std::uint32_t>(to.size());
  const bool is_complete = isal_deflate_stateless(&stream) == COMP_OK;
  return is_complete ? stream.total_out : write_stored(from, to, last);
#else
  return 0;
#endif
}

}  // namespace

std::size_t Deflate::bound(std::size_t bytes) {
  return libdeflate_zlib_compress_bound(nullptr, bytes) + seam_bytes;
}

// libdeflate always ends the stream, so it must be given all the remaining input.
std::size_t Deflate::write_last_blocks(std::span<const std::byte> from, std::span<std::byte> to, int level) {
  if (level != level_) {
    compressor_ = allocated(libdeflate_alloc_compressor(level), libdeflate_free_compressor);
    level_ = level;
  }
  const std::size_t size =
      libdeflate_deflate_compress(compressor_.get(), from.data(), from.size(), to.data(), to.size());
  if (size == 0) {
    proto::fail(ErrorCode::storage, "cannot deflate ", from.size(), " bytes into ", to.size());
  }
  return size;
}

// The byte planes of shuffled values differ statistically. So each gets its own Huffman codes, and a plane of
// noise is stored uncompressed.
std::size_t Deflate::write_blocks(std::span<const std::byte> from, std::size_t planes,
                                  std::span<std::byte> to, int level) {
  const std::size_t step = from.size() / planes >= least_judged_bytes ? from.size() / planes : from.size();
  std::size_t used = 0;
  std::size_t forgone = 0;
  do {
    const std::span<const std::byte> plane = from.first(step);
    const std::span<std::byte> room = to.subspan(used);
    const bool last = from.size() == step;
    const std::size_t tolerated = (used + step) / bytes_per_forgone_byte(level);
    std::size_t saving = likely_saving(plane);
    std::size_t size = 0;
    if (forgone + saving > tolerated) {
      size = write_fast(plane, room, last, level, workspace_);
      if (size == 0) {
        return used + write_last_blocks(from, room, level);
      }
      saving = step - std::min(step, size);
    }
    if (forgone + saving <= tolerated) {
      forgone += saving;
      size = write_stored(plane, room, last);
    }
    used += size;
    from = from.subspan(step);
  } while (!from.empty());
  return used;
}

std::size_t Deflate::compress(std::span<const std::byte> from, std::size_t planes, std::span<std::byte> to,
                              int level) {
  to[0] = std::byte{0x78};  // deflate, with a window of 32 KiB
  to[1] = std::byte{0x01};  // makes the header a multiple of 31
  std::size_t used = header_bytes + write_blocks(from, planes, to.subspan(header_bytes), level);
  const std::uint32_t checksum = libdeflate_adler32(1, from.data(), from.size());
  for (std::size_t byte = checksum_bytes; byte-- > 0;) {
    to[used++] = static_cast<std::byte>(checksum >> (8 * byte));
  }
  return used;
}

bool Deflate::expand(std::span<const std::byte> from, std::span<std::byte> to) {
  if (!decompressor_) {
    decompressor_ = allocated(libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  }
  return libdeflate_zlib_decompress(decompressor_.get(), from.data(), from.size(), to.data(), to.size(),
                                    nullptr) == LIBDEFLATE_SUCCESS;
}

}  // namespace millrace::server::codec
