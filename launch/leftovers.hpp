#pragma once

#include <filesystem>
#include <system_error>

namespace millrace::launch {

// Removes, when it goes, the unpublished file that a failed command leaves for `output`. Make it before the
// Service, so that a sidecar has let go of the file by then.
class Leftovers {
 public:
  explicit Leftovers(std::filesystem::path output) : partial_(output += ".partial") {
    std::error_code ignored;
    ours_ = !std::filesystem::exists(partial_, ignored);
  }
  Leftovers(const Leftovers&) = delete;
  Leftovers& operator=(const Leftovers&) = delete;

  ~Leftovers() {
    std::error_code ignored;
    if (ours_) {
      std::filesystem::remove(partial_, ignored);
    }
  }

 private:
  std::filesystem::path partial_;
  bool ours_ = false;
};

}  // namespace millrace::launch
