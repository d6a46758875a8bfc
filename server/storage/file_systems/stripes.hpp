// How a file system spreads a file over its servers.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "proto/model/file_options.hpp"
#include "server/system/descriptor.hpp"
#include "server/system/settings.hpp"

namespace millrace::server {

constexpr std::uint64_t default_stripe_size = 1U << 20;

// A size or a count of 0 is unknown, or left to the file system.
struct Striping {
  std::uint64_t size = 0;
  std::uint32_t count = 0;

  bool operator==(const Striping&) const = default;
};

struct FoundStriping {
  Striping striping;
  std::string_view source;  // for people: "the Lustre layout"
  bool named = false;       // the file system reported it, so it is not our default
};

// In order of precedence: the file's options, its hints striping_unit and striping_factor, the server's
// settings, and the server's hints. Warns of such a hint that is not a number.
Striping wanted_striping(const proto::FileOptions& file, const StorageSettings& server);

FoundStriping find_striping(const Descriptor& file);

// The size of the parts in which a file is divided among its writers, and the number of storage targets if
// each part is known to lie on one target.
Striping striping_to_follow(const FoundStriping& found, const Striping& wanted);

// Makes an empty file, with the wanted striping where the file system lets us choose. Fails if one exists.
Descriptor create_striped(const std::filesystem::path& path, const Striping& wanted, std::string_view name,
                          mode_t mode = 0600);

}  // namespace millrace::server
