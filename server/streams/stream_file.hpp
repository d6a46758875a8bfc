// Reads and checks a stream file. docs/streams.md describes the format.
#pragma once

#include <filesystem>
#include <vector>

#include "proto/streams/stream_definition.hpp"

namespace millrace::server {

// An Error names the file, the line and the cause. What depends on the model is checked later, by the ranks.
std::vector<proto::StreamDefinition> read_stream_file(const std::filesystem::path& path);

}  // namespace millrace::server
