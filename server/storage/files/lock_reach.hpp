// Whether a file system shows a lock to every node that uses it.
#pragma once

#include <string_view>

#include "server/system/descriptor.hpp"

namespace millrace::server {

// True only where that is known, from the kind of file system and the options of this node's mount.
bool locks_reach_all_nodes(const Descriptor& file);

// The same for a mount's type and its options, as /proc/self/mountinfo gives them.
bool locks_reach_all_nodes(std::string_view type, std::string_view options);

}  // namespace millrace::server
