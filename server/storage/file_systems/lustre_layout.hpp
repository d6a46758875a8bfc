// The value of Lustre's `lustre.lov` attribute, which holds the striping of a file or the default of a
// directory.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "server/storage/file_systems/stripes.hpp"

namespace millrace::server {

// For a progressive layout, returns the component with the largest stripes, whose boundaries are boundaries
// of the smaller ones too.
std::optional<Striping> parse_lustre_layout(std::string_view bytes);

struct LustreRequest {
  std::optional<std::string> layout;  // none leaves the file with its directory's
  std::string warning;                // which part of the wanted striping is not possible, if any
};

// What to ask for a new file in a directory with this layout, which may be empty.
LustreRequest lustre_request(const Striping& wanted, std::string_view directory_layout);

}  // namespace millrace::server
