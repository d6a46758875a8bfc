#include "server/jobs/close_log.hpp"

#include <algorithm>

namespace millrace::server {

using namespace proto;

const CloseLog::Close* CloseLog::describe(const Request& request) {
  const std::uint64_t call = described_++;
  if (const auto* open = std::get_if<Open>(&request); open != nullptr && open->mode != Mode::read) {
    names_[FileId{call}] = open->names;
  }
  const auto* action = std::get_if<FileAction>(&request);
  const bool background = is_background(request);
  if (background) {
    closes_.push_back({.call = call, .names = action ? names_[action->file] : std::vector<NameHash>()});
  }
  if (action != nullptr && action->how >= FileAction::How::close) {
    names_.erase(action->file);
  }
  return background ? &closes_.back() : nullptr;
}

std::vector<CloseLog::Close> CloseLog::forget_before(std::uint64_t call) {
  std::vector<Close> forgotten;
  for (; has_any_before(call); closes_.pop_front()) {
    forgotten.push_back(std::move(closes_.front()));
  }
  return forgotten;
}

std::uint64_t CloseLog::end_of_last(const Choice& choice, std::uint64_t calls) const {
  const auto last = std::find_if(closes_.rbegin(), closes_.rend(), [&](const Close& close) {
    return close.call < calls &&
           (choice.all || std::ranges::find_first_of(close.names, choice.names) != close.names.end());
  });
  return last == closes_.rend() ? 0 : last->call + 1;
}

}  // namespace millrace::server
