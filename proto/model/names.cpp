#include "proto/model/names.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <memory>

#include "proto/base/errors.hpp"
#include "proto/base/limits.hpp"

namespace millrace::proto {
namespace {

bool is_control(unsigned char c) {
  return c < 0x20 || c == 0x7F;
}

// Replaces control characters for an error message, which a NUL would cut short.
std::string shown(std::string_view name) {
  std::string text(name);
  std::ranges::replace_if(text, is_control, '?');
  return text;
}

}  // namespace

std::string normalised(std::string_view name) {
  if (name.size() > limits::path_bytes) {
    fail(ErrorCode::invalid, "the name '", shown(name.substr(0, 40)), "...' is ", name.size(),
         " bytes long; the limit is ", limits::name_bytes);
  }
  if (std::ranges::all_of(name, [](unsigned char c) { return c < 0x80; })) {
    return std::string(name);
  }
  utf8proc_uint8_t* result = nullptr;
  const auto length = utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(name.data()),
                                   static_cast<utf8proc_ssize_t>(name.size()), &result,
                                   static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE));
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> owner(result, std::free);
  if (length < 0) {
    fail(ErrorCode::invalid, "the name '", shown(name), "' is not UTF-8");
  }
  return {reinterpret_cast<const char*>(result), static_cast<std::size_t>(length)};
}

std::string normalised_path(std::string_view path) {
  return normalised(path.substr(path.starts_with('/') ? 1 : 0));
}

void check_name(std::string_view name) {
  const auto refuse = [&](const auto&... reason) {
    fail(ErrorCode::invalid, "the name '", shown(name), "' ", reason...);
  };
  if (name.empty()) {
    fail(ErrorCode::invalid, "a name cannot be empty");
  }
  if (name.size() > limits::name_bytes) {
    refuse("is ", name.size(), " bytes long; the limit is ", limits::name_bytes);
  }
  const auto first = static_cast<unsigned char>(name.front());
  if (first < 0x80 && std::isalnum(first) == 0 && first != '_') {
    refuse("must begin with a letter, a digit or '_'");
  }
  if (std::ranges::any_of(name, [](unsigned char c) { return is_control(c) || c == '/'; })) {
    refuse("holds a '/' or a control character");
  }
  if (name.back() == ' ') {
    refuse("ends with a space");
  }
}

std::string_view parent_of(std::string_view path) {
  const std::size_t slash = path.rfind('/');
  return path.substr(0, slash == std::string_view::npos ? 0 : slash);
}

std::string_view leaf_of(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

}  // namespace millrace::proto
