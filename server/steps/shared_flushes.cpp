#include "server/steps/shared_flushes.hpp"

#include <ranges>

namespace millrace::server {
namespace {

using namespace proto;

bool ignores_what_is_stored(const std::variant<StepCall, Access>& item) {
  if (const auto* access = std::get_if<Access>(&item)) {
    return access->kind == Access::Kind::put;
  }
  const Request& request = std::get<StepCall>(item).call->request;
  const auto* transfer = std::get_if<Transfer>(&request);
  return (transfer != nullptr && !transfer->read_as) || std::holds_alternative<Define>(request) ||
         std::holds_alternative<PutAll>(request) || std::holds_alternative<StreamSteps>(request) ||
         std::holds_alternative<CachedReads>(request) || std::holds_alternative<Decompose>(request) ||
         std::holds_alternative<Free>(request);
}

}  // namespace

std::set<std::uint64_t> syncs_with_later_flush(const StepInput& step) {
  std::set<std::uint64_t> syncs;
  std::set<FileId> flushed_later;
  bool keeps_order = false;  // the next sync or close is a background one
  for (const auto& item : std::views::reverse(step.items)) {
    if (ignores_what_is_stored(item)) {
      continue;
    }
    const auto* step_call = std::get_if<StepCall>(&item);
    const auto* action = step_call != nullptr ? std::get_if<FileAction>(&step_call->call->request) : nullptr;
    const bool is_sync = action != nullptr && action->how == FileAction::How::sync;
    if (is_sync && flushed_later.contains(action->file)) {
      syncs.insert(step_call->number);
    }
    if (!is_sync || action->background || keeps_order) {
      flushed_later.clear();
    }
    if (is_sync || (action != nullptr && action->how == FileAction::How::close)) {
      flushed_later.insert(action->file);
      keeps_order = action->background;
    }
  }
  return syncs;
}

}  // namespace millrace::server
