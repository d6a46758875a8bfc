// Compresses and expands Zstandard frames.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>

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
  struct Free {
    void operator()(ZSTD_CCtx_s* compressor) const;
    void operator()(ZSTD_DCtx_s* decompressor) const;
  };

  std::unique_ptr<ZSTD_CCtx_s, Free> compressor_;
  std::unique_ptr<ZSTD_DCtx_s, Free> decompressor_;
};

}  // namespace millrace::server::codec
