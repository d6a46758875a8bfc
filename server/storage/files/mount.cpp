#include "server/storage/files/mount.hpp"

#include <fstream>
#include <sstream>

#include "proto/base/errors.hpp"

namespace millrace::server {
namespace {

std::string mount_number_of(const Descriptor& file) {
  std::ifstream facts(proto::concat("/proc/self/fdinfo/", file.number()));
  std::string word;
  for (std::string label; label != "mnt_id:" && facts;) {
    facts >> label >> word;
  }
  return word;
}

}  // namespace

// A line is "NUMBER ... - TYPE SOURCE OPTIONS". MooseFS 3 names itself only in the source.
Mount mount_of(const Descriptor& file) {
  const std::string start = mount_number_of(file) + " ";
  std::ifstream mounts("/proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    if (const std::size_t dash = line.find(" - "); line.starts_with(start) && dash != std::string::npos) {
      Mount mount;
      std::string source;
      std::istringstream(line.substr(dash + 3)) >> mount.type >> source >> mount.options;
      if (mount.type == "fuse" && source.starts_with("mfs")) {
        mount.type = moosefs_type;
      }
      return mount;
    }
  }
  return {};
}

}  // namespace millrace::server
