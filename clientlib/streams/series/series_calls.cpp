#include "clientlib/streams/series/series_calls.hpp"

#include "proto/base/spelling.hpp"
#include "proto/wire/codec.hpp"

namespace millrace::client {

SeriesAnswer::SeriesAnswer(std::shared_ptr<detail::JobState> job, const std::string& path,
                           wire::SeriesAction::How how, const std::string& argument, wire::SeriesAction rest)
    : job_(std::move(job)) {
  wire::Call call;
  wire::SeriesAction& action = *call.mutable_series_action() = std::move(rest);
  const bool renames = how == wire::SeriesAction::RENAME;
  action.set_how(how);
  action.set_argument(renames ? detail::absolute_path(*job_, argument) : argument);
  detail::set_path(action, *job_, path);
  if (const auto umask = renames && job_->settings.rank == 0 ? current_umask() : std::nullopt) {
    action.set_umask(*umask);
  }
  call_ = job_->track_call(job_->call(std::move(call)).call);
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
      SeriesAnswer(job, directory + "*", wire::SeriesAction::LIST, names.glob()).wait();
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
                                     const std::vector<std::string>& variables,
                                     std::optional<std::uint64_t> record) {
  wire::SeriesAction wanted;
  wire::to_wire(variables, wanted.mutable_variables());
  proto::set_record(wanted, record);
  const SeriesAnswer answer(job, path, wire::SeriesAction::DIGEST, "", wanted);
  std::vector<std::int64_t> digests;
  for (const std::string& number : answer.wait()) {
    digests.push_back(std::stoll(number));
  }
  return digests;
}

}  // namespace millrace::client
