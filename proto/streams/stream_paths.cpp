#include "proto/streams/stream_paths.hpp"

#include <filesystem>

namespace millrace::proto {
namespace {

std::string comparable_path(const std::string& path) {
  std::error_code ignored;
  return (std::filesystem::current_path(ignored) / path).lexically_normal();
}

}  // namespace

std::vector<std::string> paths_of(const StreamDefinition& stream, const PathTemplate& names,
                                  const Calendar& calendar, FileSpan span) {
  std::vector<std::string> paths;
  for (std::size_t i = 0; i < (names.has_field() ? stream.variables.size() : 1); ++i) {
    paths.push_back(names.expand(calendar, span, stream.variables[i].name));
  }
  return paths;
}

void TakenPaths::check_free(const std::string& path) const {
  if (const auto found = users_.find(comparable_path(path)); found != users_.end()) {
    fail(ErrorCode::exists, "the path '", path, "' is already ", found->second);
  }
}

bool TakenPaths::is_taken(const std::string& path) const {
  return users_.contains(comparable_path(path));
}

void TakenPaths::release(const std::string& path) {
  users_.erase(comparable_path(path));
}

void TakenPaths::take(const std::string& path, const std::string& user) {
  check_free(path);
  users_.emplace(comparable_path(path), user);
}

}  // namespace millrace::proto
