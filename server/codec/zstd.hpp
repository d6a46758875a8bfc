// Compresses and expands Zstandard frames.
#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "server/codec/buffer.hpp"

struct ZSTD_CCtx_s;
struct ZSTD_DCtx_s;

namespace millrace::server::codec {

// Keeps the library's working memory between calls. For one thread at a time.
class Zstd {
 public:
  static std::size_t bound(std::size_t bytes);
  static std::optional<std::size_t> expanded_size(std::span<const std::byte> frame);

  // `to` has room for bound(). Returns the bytes used.
  std::size_t compress(std::span<const std::byte> from, std::span<std::byte> to, int level);

  // False unless `from` is a sound frame of exactly `to.size()` bytes.
  bool expand(std::span<const std::byte> from, std::span<std::byte> to);

 private:
  LibraryState<ZSTD_CCtx_s> compressor_;
  LibraryState<ZSTD_DCtx_s> decompressor_;
};

}  // namespace millrace::server::codec
