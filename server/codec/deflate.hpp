// zlib streams, by ISA-L at the fast levels and by libdeflate otherwise.
#pragma once

#include <cstddef>
#include <span>

#include "server/codec/buffer.hpp"

struct libdeflate_compressor;
struct libdeflate_decompressor;

namespace millrace::server::codec {

// Keeps the libraries' working memory between calls. For one thread at a time.
class Deflate {
 public:
  static std::size_t bound(std::size_t bytes);

  // `from` is up to 8 planes of one size, as shuffling leaves them, and `to` has room for bound(). Returns
  // the bytes used.
  std::size_t compress(std::span<const std::byte> from, std::size_t planes, std::span<std::byte> to,
                       int level);

  // False unless `from` is a sound stream of exactly `to.size()` bytes.
  bool expand(std::span<const std::byte> from, std::span<std::byte> to);

 private:
  std::size_t write_blocks(std::span<const std::byte> from, std::size_t planes, std::span<std::byte> to,
                           int level);
  std::size_t write_last_blocks(std::span<const std::byte> from, std::span<std::byte> to, int level);

  LibraryState<libdeflate_compressor> compressor_;
  LibraryState<libdeflate_decompressor> decompressor_;
  int level_ = 0;  // the compressor's
  Buffer workspace_;
};

}  // namespace millrace::server::codec
