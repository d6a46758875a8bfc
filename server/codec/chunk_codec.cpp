#include "server/codec/chunk_codec.hpp"

#include <algorithm>

#include "server/codec/shuffle.hpp"

namespace millrace::server::codec {

std::size_t ChunkCodec::bound(std::size_t bytes) {
  return std::max(Deflate::bound(bytes), Zstd::bound(bytes));
}

std::size_t ChunkCodec::encode(const Compression& compression, std::size_t element_bytes,
                               std::span<const std::byte> values, std::span<std::byte> coded) {
  const std::size_t planes = compression.shuffle ? element_bytes : 1;
  if (planes > 1) {
    const std::span<std::byte> shuffled = shuffled_.take(values.size());
    shuffle(values, shuffled.data(), element_bytes);
    values = shuffled;
  }
  return compression.codec == Codec::deflate ? deflate_.compress(values, planes, coded, compression.level)
                                             : zstd_.compress(values, coded, compression.level);
}

bool ChunkCodec::expand(Codec codec, std::span<const std::byte> from, std::span<std::byte> to) {
  if (codec != Codec::none) {
    return codec == Codec::deflate ? deflate_.expand(from, to) : zstd_.expand(from, to);
  }
  std::copy_n(from.begin(), std::min(from.size(), to.size()), to.begin());
  return from.size() == to.size();
}

bool ChunkCodec::decode(const Compression& compression, std::size_t element_bytes,
                        std::span<const std::byte> coded, std::span<std::byte> values) {
  const bool shuffled = compression.shuffle && element_bytes > 1;
  const std::span<std::byte> expanded = shuffled ? shuffled_.take(values.size()) : values;
  const bool sound = expand(compression.codec, coded, expanded);
  if (sound && shuffled) {
    unshuffle(expanded, values.data(), element_bytes);
  }
  return sound;
}

}  // namespace millrace::server::codec
