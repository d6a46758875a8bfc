#include "clientlib/netcdf/serving/open_names.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <vector>

#include "clientlib/guard/guard.hpp"
#include "clientlib/netcdf/serving/process.hpp"
#include "proto/base/printable.hpp"

namespace millrace::netcdf {
namespace {

std::vector<const OpenName*>& open_names() {
  static auto& all = *new std::vector<const OpenName*>;
  return all;
}

// Handing a file over takes its name from the list.
bool watch_names(const char* operation, detail::GuardedPath file, bool is_change) {
  const OneCall alone(std::try_to_lock);
  const int before = errno;
  bool allows = true;
  try {
    for (std::size_t i = alone.is_outermost() && !is_forked() ? open_names().size() : 0; i > 0; --i) {
      allows = open_names()[i - 1]->before(operation, file.directory, file.path, is_change) && allows;
    }
  } catch (...) {
    current_status();
    allows = false;
  }
  errno = before;
  return allows;
}

}  // namespace

OpenName::OpenName(std::filesystem::path path, bool exists, std::function<void()> hand_over)
    : path_(std::move(path)), exists_(exists), hand_over_(std::move(hand_over)) {
  open_names().push_back(this);
  detail::Guard::watch(watch_names);
}

OpenName::~OpenName() {
  std::erase(open_names(), this);
  detail::Guard::watch(open_names().empty() ? nullptr : watch_names);
}

bool OpenName::before(std::string_view operation, int directory, std::string_view path,
                      bool is_change) const {
  namespace fs = std::filesystem;
  const std::string_view whole = path_.native();
  const std::string_view name = path.substr(path.rfind('/') + 1);
  const bool may_be_directory = operation == "rename";
  const bool may_concern = may_be_directory ? whole.find(name) != std::string_view::npos
                                            : whole.substr(whole.rfind('/') + 1) == name;
  const bool matters = hand_over_ ? is_change || !exists_ : is_change && !exists_;
  if (!matters || !may_concern) {
    return true;
  }
  const fs::path start =
      directory == AT_FDCWD ? fs::current_path() : fs::path("/proc/self/fd") / std::to_string(directory);
  std::error_code ignored;
  const fs::path named = fs::weakly_canonical(start / path, ignored);
  const fs::path own = fs::weakly_canonical(path_, ignored);
  if (named.empty() ||
      std::mismatch(named.begin(), named.end(), own.begin(), own.end()).first != named.end()) {
    return true;
  }
  if (!hand_over_) {
    proto::print_message("the model's " + std::string(operation) + " of '" + std::string(path) +
                         "' is refused: its ranks are writing '" + path_.string() +
                         "', and have not synced it yet");
    return false;
  }
  const std::function<void()> hand_over = hand_over_;  // which destroys this object
  hand_over();
  return true;
}

}  // namespace millrace::netcdf
