// The progress bar of `bench` and `copy`.
#pragma once

#include <cstdint>
#include <string>

namespace millrace::launch {

// A bar on standard error, if that is a terminal.
class ProgressBar {
 public:
  ProgressBar(std::string label, std::uint64_t total_bytes);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void show(std::uint64_t done_bytes);
  void finish();

 private:
  std::string line(std::uint64_t done_bytes) const;

  std::string label_;
  std::uint64_t total_bytes_;
  bool on_screen_ = false;
};

}  // namespace millrace::launch
