#include "launch/cli/input_file.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>

#include "proto/base/errors.hpp"

namespace millrace::launch {

std::string read_bytes(const std::filesystem::path& path, std::string_view what, std::uint64_t most) {
  std::ifstream file(path, std::ios::binary);
  std::string bytes;
  std::array<char, 1U << 16> piece{};
  while (file && bytes.size() < most) {
    const std::uint64_t wanted = std::min<std::uint64_t>(piece.size(), most - bytes.size());
    file.read(piece.data(), static_cast<std::streamsize>(wanted));
    bytes.append(piece.data(), static_cast<std::size_t>(file.gcount()));
  }
  if (!file.is_open() || file.bad()) {
    const int reason = errno;
    proto::fail(reason == ENOENT ? ErrorCode::not_found : ErrorCode::storage, "cannot read the ", what, " '",
                path.string(), "': ", proto::system_reason(reason));
  }
  return bytes;
}

}  // namespace millrace::launch
