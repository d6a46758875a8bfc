#include "server/storage/files/side_files.hpp"

#include <libdeflate.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <iomanip>

#include "proto/base/errors.hpp"

namespace millrace::server {
namespace {

std::filesystem::path with_suffix(std::filesystem::path path, std::string_view suffix) {
  constexpr std::size_t always_allowed = 128;  // eCryptfs allows 143 bytes, and the others 255
  constexpr std::size_t checksum_bytes = 9;
  const std::string name = path.filename();
  if (name.size() + suffix.size() <= always_allowed) {
    return path += suffix;
  }
  const long stated = ::pathconf((path.parent_path() / ".").c_str(), _PC_NAME_MAX);
  const auto longest =
      static_cast<std::size_t>(std::clamp<long>(stated < 0 ? NAME_MAX : stated, always_allowed, NAME_MAX));
  if (name.size() + suffix.size() <= longest) {
    return path += suffix;
  }
  std::size_t kept = longest - suffix.size() - checksum_bytes;
  while (kept > 0 && (static_cast<unsigned char>(name[kept]) & 0xC0) == 0x80) {
    --kept;  // to the start of a UTF-8 character
  }
  return path.replace_filename(proto::concat(name.substr(0, kept), "~", std::hex, std::setfill('0'),
                                             std::setw(8), libdeflate_crc32(0, name.data(), name.size()),
                                             suffix));
}

}  // namespace

std::filesystem::path partial_path(const std::filesystem::path& path) {
  return with_suffix(path, ".partial");
}

std::filesystem::path journal_path(const std::filesystem::path& path) {
  return with_suffix(path, ".journal");
}

std::filesystem::path moving_path(const std::filesystem::path& partial) {
  return with_suffix(partial, ".moving");
}

std::filesystem::path earlier_path(const std::filesystem::path& partial, std::size_t number) {
  return with_suffix(partial, proto::concat(".old", number));
}

std::filesystem::path displaced_path(const std::filesystem::path& path, std::size_t number) {
  return with_suffix(path, proto::concat(displaced_suffix, number));
}

std::filesystem::path shortened_path(const std::filesystem::path& path) {
  return with_suffix(path, shortened_suffix);
}

std::filesystem::path constants_path(const std::filesystem::path& path) {
  return with_suffix(path, constants_suffix);
}

}  // namespace millrace::server
