// How a file system spreads a file over its servers.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "server/storage/descriptor.hpp"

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
};

FoundStriping find_striping(const Descriptor& file);

// Makes an empty file, with the wanted striping where the file system lets us choose. Fails if one exists.
Descriptor create_striped(const std::filesystem::path& path, const Striping& wanted, std::string_view name);

// Reads the value of a `lustre.lov` attribute. A progressive layout gives its component with the largest
// stripes, whose boundaries are boundaries of the smaller ones too.
std::optional<Striping> parse_lustre_layout(std::string_view bytes);

// The value of that attribute which asks for `wanted`.
std::string lustre_layout(const Striping& wanted);

}  // namespace millrace::server
