// An Overview for people and for programs. Whatever users have named stays text in each.
#pragma once

#include <span>

#include "server/system/wording.hpp"
#include "server/telemetry/status.hpp"

namespace millrace::server {

// A running server.
std::string to_text(const Overview& overview);
std::string to_prometheus(const Overview& overview);

// A server that has ended. Each row has a label and a text that is not yet escaped.
Table summarise(const Overview& overview);
std::string advise(const Overview& overview);
std::string to_html(const Overview& overview, std::span<const Profile> profiles);

// Parts of several of these.
std::string in_columns(const Table& table, std::string_view indent = "");
std::string_view state_of(const FileStatus& file, bool server_ended);

}  // namespace millrace::server
