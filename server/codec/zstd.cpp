#include "server/codec/zstd.hpp"

#include <zstd.h>

#include "proto/base/errors.hpp"

namespace millrace::server::codec {
namespace {

std::size_t check_zstd(std::size_t result) {
  if (ZSTD_isError(result) != 0) {
    proto::fail(ErrorCode::storage, "cannot compress with zstd: ", ZSTD_getErrorName(result));
  }
  return result;
}

}  // namespace

std::size_t Zstd::bound(std::size_t bytes) {
  return ZSTD_compressBound(bytes);
}

std::optional<std::size_t> Zstd::expanded_size(std::span<const std::byte> frame) {
  const auto size = ZSTD_getFrameContentSize(frame.data(), frame.size());
  if (size == ZSTD_CONTENTSIZE_UNKNOWN || size == ZSTD_CONTENTSIZE_ERROR) {
    return std::nullopt;
  }
  return size;
}

std::size_t Zstd::compress(std::span<const std::byte> from, std::span<std::byte> to, int level) {
  if (!compressor_) {
    compressor_ = allocated(ZSTD_createCCtx(), ZSTD_freeCCtx);
  }
  ZSTD_CCtx* const compressor = compressor_.get();
  check_zstd(ZSTD_CCtx_reset(compressor, ZSTD_reset_session_only));
  check_zstd(ZSTD_CCtx_setParameter(compressor, ZSTD_c_compressionLevel, level));
  // Without a checksum, most damage to a frame would go unnoticed and give wrong values.
  check_zstd(ZSTD_CCtx_setParameter(compressor, ZSTD_c_checksumFlag, 1));
  return check_zstd(ZSTD_compress2(compressor, to.data(), to.size(), from.data(), from.size()));
}

bool Zstd::expand(std::span<const std::byte> from, std::span<std::byte> to) {
  if (!decompressor_) {
    decompressor_ = allocated(ZSTD_createDCtx(), ZSTD_freeDCtx);
  }
  return ZSTD_decompressDCtx(decompressor_.get(), to.data(), to.size(), from.data(), from.size()) ==
         to.size();
}

}  // namespace millrace::server::codec
