#include "clientlib/streams/series/series_calls.hpp"

#include "proto/base/spelling.hpp"
#include "proto/wire/codec.hpp"

namespace millrace::client {

SeriesAnswer::SeriesAnswer(std::shared_ptr<detail::JobState> job, const std::string& path,
                           proto::SeriesAction action)
    : job_(std::move(job)) {
  if (action.how == SeriesHow::rename) {
    action.argument = detail::absolute_path(*job_, action.argument);
    action.umask = job_->settings.rank == 0 ? current_umask() : std::nullopt;
  }
  call_ = job_->track_call(job_->call(detail::at_path(*job_, path, std::move(action))).call);
}

std::vector<std::string> SeriesAnswer::wait() const {
  job_->wait_for_result(*call_);
  if (call_->result->error) {
    throw Error(*call_->result->error);
  }
  return proto::decode_strings(call_->result->payload.text());
}

std::string side_path(const std::string& path, const std::string& side) {
  return std::filesystem::path(path).parent_path() / side;
}

std::vector<ListedFile> list_series(const std::shared_ptr<detail::JobState>& job,
                                    const proto::PathTemplate& names) {
  constexpr std::array<std::string_view, 4> kinds{"finished", "unfinished", "interrupted", "displaced"};
  const std::string directory = names.fixed_directory();
  const std::vector<std::string> answer =
      SeriesAnswer(job, directory + "*", {.how = SeriesHow::list, .argument = names.glob()}).wait();
  std::vector<ListedFile> files;
  for (std::size_t i = 0; i + 2 < answer.size(); i += 3) {
    const std::string name = directory + answer[i];
    files.push_back(
        {.name = name,
         .path = answer[i + 2].empty() ? name : side_path(name, answer[i + 2]),
         .kind = static_cast<ListedFile::Kind>(proto::choose(answer[i + 1], kinds, "kind of file"))});
  }
  return files;
}

std::vector<std::int64_t> digests_in(const std::shared_ptr<detail::JobState>& job, const std::string& path,
                                     std::vector<std::string> variables,
                                     std::optional<std::uint64_t> record) {
  const SeriesAnswer answer(job, path,
                            {.how = SeriesHow::digest, .variables = std::move(variables), .record = record});
  std::vector<std::int64_t> digests;
  for (const std::string& number : answer.wait()) {
    digests.push_back(std::stoll(number));
  }
  return digests;
}

}  // namespace millrace::client
