#include "launch/cli/progress.hpp"

#include <unistd.h>

#include <algorithm>
#include <iomanip>
#include <iostream>
#include <utility>

#include "proto/base/errors.hpp"
#include "proto/base/spelling.hpp"

namespace millrace::launch {
namespace {

constexpr std::string_view erase_line = "\r\033[K";
constexpr std::size_t width = 30;

}  // namespace

ProgressBar::ProgressBar(std::string label, std::uint64_t total_bytes)
    : label_(std::move(label)), total_bytes_(total_bytes) {}

ProgressBar::~ProgressBar() {
  if (on_screen_) {
    std::cerr << erase_line;
  }
}

void ProgressBar::show(std::uint64_t done_bytes) {
  if (isatty(STDERR_FILENO) != 0) {
    std::cerr << proto::concat(erase_line, line(std::min(done_bytes, total_bytes_)));
    on_screen_ = true;
  }
}

void ProgressBar::finish() {
  show(total_bytes_);
  if (on_screen_) {
    on_screen_ = false;
    std::cerr << '\n';
  }
}

std::string ProgressBar::line(std::uint64_t done_bytes) const {
  const double part =
      total_bytes_ == 0 ? 1 : static_cast<double>(done_bytes) / static_cast<double>(total_bytes_);
  const auto filled = static_cast<std::size_t>(part * width);
  return proto::concat(label_, " [", std::string(filled, '#'), std::string(width - filled, '.'), "] ",
                       std::setw(3), static_cast<int>(part * 100), "% of ", proto::format_size(total_bytes_));
}

}  // namespace millrace::launch
