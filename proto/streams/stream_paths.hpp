// The names of the files that a run's streams write. No two files may have one name.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "proto/streams/path_template.hpp"
#include "proto/streams/stream_definition.hpp"

namespace millrace::proto {

// The files of that span: one, or with {field} one for each of the stream's variables.
std::vector<std::string> paths_of(const StreamDefinition& stream, const PathTemplate& names,
                                  const Calendar& calendar, FileSpan span);

class TakenPaths {
 public:
  // Throws if the path is taken. `user` says for messages what takes it.
  void take(const std::string& path, const std::string& user);
  void check_free(const std::string& path) const;
  bool is_taken(const std::string& path) const;
  void release(const std::string& path);

 private:
  std::map<std::string, std::string> users_;
};

}  // namespace millrace::proto
