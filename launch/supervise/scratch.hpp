// A temporary directory that removes itself.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

#include "proto/base/errors.hpp"

namespace millrace::launch {

// Only its owner may enter the directory. The destructor removes it with all its contents.
struct Scratch {
  Scratch(const std::filesystem::path& parent, const std::string& prefix) {
    std::string name = std::filesystem::weakly_canonical(parent / (prefix + "XXXXXX"));
    const char* made = mkdtemp(name.data());
    if (made == nullptr) {
      proto::fail(ErrorCode::denied, "cannot make a directory in '", parent.string(),
                  "': ", proto::system_reason(errno));
    }
    path = std::filesystem::absolute(name);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::filesystem::path path;
};

}  // namespace millrace::launch
