// The ranks' side of a SeriesAction. Every call is collective, and every rank gets the same answer.
#pragma once

#include "clientlib/core/states.hpp"
#include "proto/streams/path_template.hpp"

namespace millrace::client {

// The answer to an action, for which the ranks need not wait at once.
class SeriesAnswer {
 public:
  SeriesAnswer(std::shared_ptr<detail::JobState> job, const std::string& path, wire::SeriesAction::How how,
               const std::string& argument = "", wire::SeriesAction rest = {});

  std::vector<std::string> wait() const;

 private:
  std::shared_ptr<detail::JobState> job_;
  std::shared_ptr<detail::PendingCall> call_;
};

// The path of a side file that an answer about `path` names.
std::string side_path(const std::string& path, const std::string& side);

struct ListedFile {
  enum class Kind : std::uint8_t { finished, unfinished, interrupted, displaced };

  std::string name;  // the path that a stream gave it
  std::string path;  // where it lies
  Kind kind = Kind::finished;
};

// These wait. The list has all files of the stream, and may have others.
std::vector<ListedFile> list_series(const std::shared_ptr<detail::JobState>& job,
                                    const proto::PathTemplate& names);
std::vector<std::int64_t> digests_in(const std::shared_ptr<detail::JobState>& job, const std::string& path,
                                     const std::vector<std::string>& variables,
                                     std::optional<std::uint64_t> record = {});

}  // namespace millrace::client
