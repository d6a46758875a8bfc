#include "server/storage/file_systems/lustre_layout.hpp"

#include <algorithm>

#include "proto/base/errors.hpp"
#include "proto/base/spelling.hpp"

namespace millrace::server {
namespace {

constexpr std::uint64_t stripe_granule = 65536;

// A little-endian number within a layout.
struct Field {
  std::size_t offset;
  std::size_t bytes;
};

constexpr Field magic{.offset = 0, .bytes = 4};
constexpr std::size_t header_bytes = 32;  // of both kinds of layout

namespace plain {
constexpr std::uint32_t version_1 = 0x0BD10BD0;
constexpr std::uint32_t version_3 = 0x0BD30BD0;
constexpr Field pattern{.offset = 4, .bytes = 4};
constexpr Field stripe_size{.offset = 24, .bytes = 4};
constexpr Field stripe_count{.offset = 28, .bytes = 2};
constexpr Field first_server{.offset = 30, .bytes = 2};
constexpr std::uint32_t round_robin = 0x1;
constexpr std::uint32_t on_metadata_server = 0x100;
constexpr std::uint32_t any_server = 0xFFFF;
constexpr std::uint32_t every_server = 0xFFFF;  // as a count
constexpr std::uint32_t most_stripes = 2000;
}  // namespace plain

namespace progressive {
constexpr std::uint32_t version_1 = 0x0BD60BD0;
constexpr Field entries{.offset = 14, .bytes = 2};
constexpr std::size_t entry_bytes = 48;
constexpr Field entry_flags{.offset = 4, .bytes = 4};
constexpr Field entry_layout{.offset = 24, .bytes = 4};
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

bool is_plain(std::string_view bytes) {
  return bytes.size() >= header_bytes &&
         (get(bytes, magic) == plain::version_1 || get(bytes, magic) == plain::version_3);
}

std::optional<Striping> parse_plain(std::string_view bytes) {
  if (!is_plain(bytes) || (get(bytes, plain::pattern) & plain::on_metadata_server) != 0 ||
      get(bytes, plain::stripe_size) == 0) {
    return std::nullopt;
  }
  const std::uint32_t count = get(bytes, plain::stripe_count);
  return Striping{.size = get(bytes, plain::stripe_size),
                  .count = count <= plain::most_stripes ? count : all_targets};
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

// Lustre takes its own default for a size or a count of 0.
std::string plain_layout(std::uint64_t size, std::uint32_t count) {
  std::string bytes(header_bytes, '\0');
  set(bytes, magic, plain::version_1);
  set(bytes, plain::pattern, plain::round_robin);
  set(bytes, plain::stripe_size, size);
  set(bytes, plain::stripe_count,
      count >= plain::every_server ? plain::every_server : std::min(count, plain::most_stripes));
  set(bytes, plain::first_server, plain::any_server);
  return bytes;
}

}  // namespace

std::optional<Striping> parse_lustre_layout(std::string_view bytes) {
  if (bytes.size() >= header_bytes && get(bytes, magic) == progressive::version_1) {
    return parse_progressive(bytes);
  }
  return parse_plain(bytes);
}

// A file's own layout replaces the directory's altogether. So a size or a count that is not asked for is
// copied from the directory. A size without a count is not applied if the directory's layout is progressive
// or unknown.
LustreRequest lustre_request(const Striping& wanted, std::string_view directory_layout) {
  LustreRequest request;
  std::uint64_t size = wanted.size > 1 ? wanted.size : 0;
  if (size % stripe_granule != 0 || size > UINT32_MAX) {
    request.warning = proto::concat("Lustre has no stripes of ", proto::format_size(size),
                                    ", only multiples of 64 KiB under 4 GiB");
    size = 0;
  }
  if (wanted.count != 0) {
    const std::uint64_t inherited = parse_lustre_layout(directory_layout).value_or(Striping()).size;
    request.layout = plain_layout(size != 0 ? size : inherited, wanted.count);
  } else if (size != 0 && is_plain(directory_layout)) {
    request.layout = plain_layout(size, get(directory_layout, plain::stripe_count));
  } else if (size != 0 && parse_lustre_layout(directory_layout).value_or(Striping()).size != size) {
    request.warning =
        "a stripe size without a stripe count would replace the directory's layout by one target";
  }
  return request;
}

}  // namespace millrace::server
