// Opening one and the same file on nodes that each cache its directory.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "server/system/aggregator_group.hpp"
#include "server/system/descriptor.hpp"

namespace millrace::server {

// Collective. Aggregator 0 has `file` open at `path`, and the others open it into their own `file`. A name
// that was just created, renamed or replaced may lead to another file there, so each compares the inode
// number and the size with aggregator 0's. Returns the first aggregator that has not found the file after
// some seconds, if there is one. Throws the same Error everywhere if an open fails for another reason.
std::optional<std::uint32_t> open_same_file(const AggregatorGroup& group, Descriptor& file,
                                            const std::filesystem::path& path, int flags,
                                            std::string_view name);

}  // namespace millrace::server
