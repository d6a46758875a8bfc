#include "server/codec/deflate.hpp"

#include <libdeflate.h>
#ifdef MILLRACE_ISAL
#include <isa-l/igzip_lib.h>
#endif

#include <cstdint>
#include <new>

#include "proto/errors.hpp"

namespace millrace::server::codec {
namespace {

// Returns 0 if this is not a case for ISA-L.
std::size_t compress_fast([[maybe_unused]] std::span<const std::byte> from,
                          [[maybe_unused]] std::span<std::byte> to, [[maybe_unused]] int level,
                          [[maybe_unused]] Buffer& workspace) {
#ifdef MILLRACE_ISAL
  if (level > 2 || to.size() > UINT32_MAX) {
    return 0;
  }
  const std::span<std::byte> memory = workspace.take(ISAL_DEF_LVL2_DEFAULT);
  isal_zstream stream;
  isal_deflate_stateless_init(&stream);
  stream.level = static_cast<std::uint32_t>(level);
  stream.level_buf = reinterpret_cast<std::uint8_t*>(memory.data());
  stream.level_buf_size = static_cast<std::uint32_t>(memory.size());
  stream.gzip_flag = IGZIP_ZLIB;
  stream.end_of_stream = 1;
  stream.next_in = reinterpret_cast<std::uint8_t*>(const_cast<std::byte*>(from.data()));
  stream.avail_in = static_cast<std::uint32_t>(from.size());
  stream.next_out = reinterpret_cast<std::uint8_t*>(to.data());
  stream.avail_out = static_cast<std::uint32_t>(to.size());
  return isal_deflate_stateless(&stream) == COMP_OK ? stream.total_out : 0;
#else
  return 0;
#endif
}

template <class State>
State* allocated(State* state) {
  if (state == nullptr) {
    throw std::bad_alloc();
  }
  return state;
}

}  // namespace

void Deflate::Free::operator()(libdeflate_compressor* compressor) const {
  libdeflate_free_compressor(compressor);
}

void Deflate::Free::operator()(libdeflate_decompressor* decompressor) const {
  libdeflate_free_decompressor(decompressor);
}

std::size_t Deflate::bound(std::size_t bytes) {
  return libdeflate_zlib_compress_bound(nullptr, bytes);
}

std::size_t Deflate::compress(std::span<const std::byte> from, std::span<std::byte> to, int level) {
  if (const std::size_t size = compress_fast(from, to, level, workspace_); size != 0) {
    return size;
  }
  if (level != level_) {
    compressor_.reset(allocated(libdeflate_alloc_compressor(level)));
    level_ = level;
  }
  const std::size_t size =
      libdeflate_zlib_compress(compressor_.get(), from.data(), from.size(), to.data(), to.size());
  if (size == 0) {
    proto::fail(ErrorCode::storage, "cannot deflate ", from.size(), " bytes into ", to.size());
  }
  return size;
}

bool Deflate::expand(std::span<const std::byte> from, std::span<std::byte> to) {
  if (!decompressor_) {
    decompressor_.reset(allocated(libdeflate_alloc_decompressor()));
  }
  return libdeflate_zlib_decompress(decompressor_.get(), from.data(), from.size(), to.data(), to.size(),
                                    nullptr) == LIBDEFLATE_SUCCESS;
}

}  // namespace millrace::server::codec
