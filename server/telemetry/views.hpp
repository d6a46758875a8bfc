// Renders an Overview as text, Prometheus metrics or HTML. Each format escapes the names that users chose.
#pragma once

#include <span>

#include "server/system/wording.hpp"
#include "server/telemetry/status.hpp"

namespace millrace::server {

// For a running server.
std::string to_text(const Overview& overview);
std::string to_prometheus(const Overview& overview);

// For a server that has ended. Each row of the summary has a label and a text that is not yet escaped.
Table summarise(const Overview& overview);
std::string advise(const Overview& overview);
std::string to_html(const Overview& overview, std::span<const Profile> profiles);

// Used by several of the formats.
std::string in_columns(const Table& table, std::string_view indent = "");
std::string_view state_of(const FileStatus& file, bool server_ended);

}  // namespace millrace::server
