#include "server/storage/stripes.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include <algorithm>
#include <cerrno>

#include "proto/errors.hpp"
#include "server/storage/warning.hpp"

namespace millrace::server {
namespace {

constexpr std::uint32_t lustre_file_system = 0x0BD00BD0;
constexpr std::uint32_t gpfs_file_system = 0x47504653;

constexpr const char* layout_attribute = "lustre.lov";
constexpr std::size_t longest_attribute = 65536;
constexpr std::uint64_t stripe_granule = 65536;

// A little-endian number within a layout.
struct Field {
  std::size_t offset;
  std::size_t bytes;
};

constexpr Field magic{0, 4};
constexpr std::size_t header_bytes = 32;  // of both kinds of layout

namespace plain {
constexpr std::uint32_t version_1 = 0x0BD10BD0;
constexpr std::uint32_t version_3 = 0x0BD30BD0;
constexpr Field pattern{4, 4};
constexpr Field stripe_size{24, 4};
constexpr Field stripe_count{28, 2};
constexpr Field first_server{30, 2};
constexpr std::uint32_t round_robin = 0x1;
constexpr std::uint32_t on_metadata_server = 0x100;
constexpr std::uint32_t any_server = 0xFFFF;
constexpr std::uint32_t most_stripes = 2000;
}  // namespace plain

namespace progressive {
constexpr std::uint32_t version_1 = 0x0BD60BD0;
constexpr Field entries{14, 2};
constexpr std::size_t entry_bytes = 48;
constexpr Field entry_flags{4, 4};
constexpr Field entry_layout{24, 4};
constexpr std::uint32_t placeholder = 0x40;  // room for a component to extend into; it has no stripes
}  // namespace progressive

std::uint32_t get(std::string_view bytes, Field field) {
  std::uint32_t value = 0;
  for (std::size_t i = field.bytes; i-- > 0;) {
    value = value << 8 | static_cast<unsigned char>(bytes[field.offset + i]);
  }
  return value;
}

void set(std::string& bytes, Field field, std::uint64_t value) {
  for (std::size_t i = 0; i < field.bytes; ++i) {
    bytes[field.offset + i] = static_cast<char>(value >> (8 * i));
  }
}

std::optional<Striping> parse_plain(std::string_view bytes) {
  if (bytes.size() < header_bytes ||
      (get(bytes, magic) != plain::version_1 && get(bytes, magic) != plain::version_3) ||
      (get(bytes, plain::pattern) & plain::on_metadata_server) != 0 || get(bytes, plain::stripe_size) == 0) {
    return std::nullopt;
  }
  const std::uint32_t count = get(bytes, plain::stripe_count);
  return Striping{get(bytes, plain::stripe_size), count <= plain::most_stripes ? count : 0};
}

std::optional<Striping> parse_progressive(std::string_view bytes) {
  const std::size_t entries = get(bytes, progressive::entries);
  if (bytes.size() < header_bytes + entries * progressive::entry_bytes) {
    return std::nullopt;
  }
  std::optional<Striping> largest;
  for (std::size_t i = 0; i < entries; ++i) {
    const std::string_view entry = bytes.substr(header_bytes + i * progressive::entry_bytes);
    const std::size_t offset = std::min<std::size_t>(get(entry, progressive::entry_layout), bytes.size());
    const auto component = parse_plain(bytes.substr(offset));
    const bool has_stripes = (get(entry, progressive::entry_flags) & progressive::placeholder) == 0;
    if (component && has_stripes && (!largest || component->size >= largest->size)) {
      largest = component;
    }
  }
  return largest;
}

std::optional<Striping> read_lustre_layout(const Descriptor& file) {
  std::string bytes(longest_attribute, '\0');
  const ssize_t size = ::fgetxattr(file.number(), layout_attribute, bytes.data(), bytes.size());
  bytes.resize(static_cast<std::size_t>(std::max<ssize_t>(size, 0)));
  return parse_lustre_layout(bytes);
}

bool is_on_lustre(const std::filesystem::path& directory) {
  struct statfs status {};
  return ::statfs(directory.c_str(), &status) == 0 && status.f_type == lustre_file_system;
}

}  // namespace

std::optional<Striping> parse_lustre_layout(std::string_view bytes) {
  if (bytes.size() >= header_bytes && get(bytes, magic) == progressive::version_1) {
    return parse_progressive(bytes);
  }
  return parse_plain(bytes);
}

std::string lustre_layout(const Striping& wanted) {
  const bool size_is_possible = wanted.size % stripe_granule == 0 && wanted.size <= UINT32_MAX;
  std::string bytes(header_bytes, '\0');
  set(bytes, magic, plain::version_1);
  set(bytes, plain::pattern, plain::round_robin);
  set(bytes, plain::stripe_size, size_is_possible ? wanted.size : 0);
  set(bytes, plain::stripe_count, std::min(wanted.count, plain::most_stripes));
  set(bytes, plain::first_server, plain::any_server);
  return bytes;
}

FoundStriping find_striping(const Descriptor& file) {
  struct statfs status {};
  if (::fstatfs(file.number(), &status) == 0) {
    if (status.f_type == gpfs_file_system && status.f_bsize > 0) {
      return {{static_cast<std::uint64_t>(status.f_bsize)}, "the GPFS block size"};
    }
    if (const auto layout = status.f_type == lustre_file_system ? read_lustre_layout(file) : std::nullopt) {
      return {*layout, "the Lustre layout"};
    }
  }
  return {{default_stripe_size}, "the default, as the file system names none"};
}

Descriptor create_striped(const std::filesystem::path& path, const Striping& wanted, std::string_view name) {
  if ((wanted.size < stripe_granule && wanted.count == 0) || !is_on_lustre(path.parent_path())) {
    return {path, O_RDWR | O_CREAT | O_EXCL, "create", name};
  }
  // Lustre fixes the layout when a file is first opened, and mknod makes one without opening it.
  check_system(::mknod(path.c_str(), S_IFREG | 0666, 0), "create", name);
  const std::string layout = lustre_layout(wanted);
  if (::setxattr(path.c_str(), layout_attribute, layout.data(), layout.size(), 0) != 0) {
    const std::string reason = proto::system_reason(errno);
    warn(proto::concat("'", name, "' keeps the striping of its directory: ", reason));
  }
  return {path, O_RDWR | O_NOFOLLOW, "create", name};
}

}  // namespace millrace::server
