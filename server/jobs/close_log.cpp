#include "server/jobs/close_log.hpp"

#include <algorithm>

namespace millrace::server {

using namespace proto;

const CloseLog::Close* CloseLog::describe(const wire::Call& call) {
  const std::uint64_t number = described_++;
  if (call.has_open() && is_for_writing(call.open())) {
    names_[FileId{number}] = wire::from_wire(call.open().names());
  }
  const FileId file{call.file_action().file()};
  const bool background = is_background(call);
  if (background) {
    closes_.push_back(
        {.call = number, .names = call.has_file_action() ? names_[file] : std::vector<NameHash>()});
  }
  if (ends_file(call)) {
    names_.erase(file);
  }
  return background ? &closes_.back() : nullptr;
}

const CloseLog::Close& CloseLog::add_accepted(const wire::LocalClose& close) {
  accepted_ = close.call() + 1;
  return closes_.emplace_back(Close{.call = close.call(), .names = wire::from_wire(close.names())});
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
