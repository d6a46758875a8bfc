#include "server/storage/file_systems/stripes.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include <algorithm>
#include <cerrno>
#include <charconv>

#include "proto/base/errors.hpp"
#include "server/storage/file_systems/lustre_layout.hpp"
#include "server/system/log.hpp"

namespace millrace::server {
namespace {

constexpr std::uint32_t lustre_file_system = 0x0BD00BD0;
constexpr std::uint32_t gpfs_file_system = 0x47504653;

constexpr const char* layout_attribute = "lustre.lov";
constexpr std::size_t longest_attribute = 65536;

std::string read_layout(const std::filesystem::path& path) {
  std::string bytes(longest_attribute, '\0');
  const ssize_t size = ::getxattr(path.c_str(), layout_attribute, bytes.data(), bytes.size());
  bytes.resize(static_cast<std::size_t>(std::max<ssize_t>(size, 0)));
  return bytes;
}

bool is_on_lustre(const std::filesystem::path& directory) {
  struct statfs status {};
  return ::statfs(directory.c_str(), &status) == 0 && status.f_type == lustre_file_system;
}

// 0 if the hint is absent. MPI-IO ignores one that it cannot read, so that is no error.
std::int64_t number_in_hint(const std::map<std::string, std::string>& hints, const std::string& key,
                            std::int64_t least, std::int64_t most) {
  const auto hint = hints.find(key);
  if (hint == hints.end()) {
    return 0;
  }
  const std::string_view text = hint->second;
  const std::size_t first = std::min(text.size(), text.find_first_not_of(' '));
  const char* const last = text.data() + std::max(first, text.find_last_not_of(' ') + 1);
  std::int64_t number = 0;
  const auto [end, failure] = std::from_chars(text.data() + first, last, number);
  if (failure != std::errc() || end != last || number < least || number > most) {
    log_warning(proto::concat("the hint ", key, " is ignored: '", text, "' is not a whole number from ",
                              least, " to ", most));
    return 0;
  }
  return number;
}

Striping or_else(const Striping& first, const Striping& second) {
  return {.size = first.size != 0 ? first.size : second.size,
          .count = first.count != 0 ? first.count : second.count};
}

Striping hinted_striping(const std::map<std::string, std::string>& hints) {
  return {.size = static_cast<std::uint64_t>(number_in_hint(hints, "striping_unit", 0, UINT32_MAX)),
          .count = static_cast<std::uint32_t>(number_in_hint(hints, "striping_factor", -1, UINT16_MAX))};
}

}  // namespace

Striping wanted_striping(const proto::FileOptions& file, const StorageSettings& server) {
  return or_else(
      or_else({.size = file.stripe_size, .count = file.stripe_count}, hinted_striping(file.hints)),
      or_else({.size = server.stripe_size, .count = server.stripe_count}, hinted_striping(server.hints)));
}

FoundStriping find_striping(const Descriptor& file) {
  struct statfs status {};
  if (::fstatfs(file.number(), &status) == 0) {
    if (status.f_type == gpfs_file_system && status.f_bsize > 0) {
      return {.striping = {.size = static_cast<std::uint64_t>(status.f_bsize)},
              .source = "the GPFS block size",
              .named = true};
    }
    const bool on_lustre = status.f_type == lustre_file_system;
    if (const auto layout = on_lustre ? parse_lustre_layout(read_layout(file.link())) : std::nullopt) {
      return {.striping = *layout, .source = "the Lustre layout", .named = true};
    }
  }
  return {.striping = {.size = default_stripe_size}, .source = "the default, as the file system names none"};
}

Striping striping_to_follow(const FoundStriping& found, const Striping& wanted) {
  const std::uint64_t size = wanted.size != 0 ? wanted.size : found.striping.size;
  const std::uint32_t count = found.named ? found.striping.count : wanted.count;
  const bool cuts_are_stripes = size > 1 && (!found.named || size == found.striping.size);
  return {.size = size, .count = cuts_are_stripes && count < UINT16_MAX ? count : 0};
}

Descriptor create_striped(const std::filesystem::path& path, const Striping& wanted, std::string_view name,
                          mode_t mode) {
  const LustreRequest request = is_on_lustre(path.parent_path())
                                    ? lustre_request(wanted, read_layout(path.parent_path()))
                                    : LustreRequest();
  if (!request.warning.empty()) {
    log_warning(proto::concat("'", name, "' keeps the stripe size of its directory: ", request.warning));
  }
  if (!request.layout) {
    const int created = ::open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    check_system(created, "create", name);
    return Descriptor(created);
  }
  // Lustre fixes the layout when a file is first opened, and mknod makes one without opening it.
  check_system(::mknod(path.c_str(), S_IFREG | mode, 0), "create", name);
  const int result =
      ::setxattr(path.c_str(), layout_attribute, request.layout->data(), request.layout->size(), 0);
  if (result != 0) {
    const std::string reason = proto::system_reason(errno);
    log_warning(proto::concat("'", name, "' keeps the striping of its directory: ", reason));
  }
  return {path, O_RDWR | O_NOFOLLOW, "create", name};
}

}  // namespace millrace::server
