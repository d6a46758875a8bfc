// Converts between a chunk's values and the bytes that HDF5's filters would make of them.
#pragma once

#include <cstddef>
#include <span>

#include "millrace/types.hpp"
#include "server/codec/buffer.hpp"
#include "server/codec/deflate.hpp"
#include "server/codec/zstd.hpp"

namespace millrace::server::codec {

// For one thread at a time. Only decode() takes Codec::none.
class ChunkCodec {
 public:
  // The most that `bytes` can become, under any codec.
  static std::size_t bound(std::size_t bytes);

  // Returns the bytes of `coded` that were used.
  std::size_t encode(const Compression& compression, std::size_t element_bytes,
                     std::span<const std::byte> values, std::span<std::byte> coded);

  // False if `coded` is damaged, or does not hold exactly as much as `values`.
  bool decode(const Compression& compression, std::size_t element_bytes, std::span<const std::byte> coded,
              std::span<std::byte> values);

  void release_above(std::size_t bytes) { shuffled_.release_above(bytes); }

 private:
  bool expand(Codec codec, std::span<const std::byte> from, std::span<std::byte> to);

  Deflate deflate_;
  Zstd zstd_;
  Buffer shuffled_;
};

}  // namespace millrace::server::codec
