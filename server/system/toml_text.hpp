// Parses the TOML of a settings file or a stream file.
#pragma once

#include <toml++/toml.h>

#include <algorithm>
#include <string>
#include <string_view>

#include "proto/base/errors.hpp"

namespace millrace::server {

constexpr std::size_t most_toml_bytes = 1U << 20;

// toml++ recurses once for each dot of a dotted key, so this limit keeps it within the stack.
constexpr std::ptrdiff_t most_toml_dots = 10000;

// `what` is the kind of file, and `name` its path, for messages.
inline toml::table parse_toml(std::string_view text, std::string_view what, const std::string& name) {
  if (text.size() > most_toml_bytes) {
    proto::fail(ErrorCode::invalid, "the ", what, " '", name, "' is larger than 1 MiB");
  }
  if (std::ranges::count(text, '.') > most_toml_dots) {
    proto::fail(ErrorCode::invalid, "the ", what, " '", name, "' is beyond the limit of ", most_toml_dots,
                " dots");
  }
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    proto::fail(ErrorCode::invalid, name, ", line ", error.source().begin.line,
                ": this is not TOML in UTF-8: ", error.description());
  }
}

}  // namespace millrace::server
