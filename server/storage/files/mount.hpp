// The kind of file system that holds a file.
#pragma once

#include <string>
#include <string_view>

#include "server/system/descriptor.hpp"

namespace millrace::server {

inline constexpr std::string_view moosefs_type = "fuse.mfs";

// As /proc/self/mountinfo gives them.
struct Mount {
  std::string type;
  std::string options;
};

// This node's mount of the file. Both fields are empty if it cannot be found.
Mount mount_of(const Descriptor& file);

}  // namespace millrace::server
