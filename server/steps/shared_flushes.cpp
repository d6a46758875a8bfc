#include "server/steps/shared_flushes.hpp"

#include <ranges>

namespace millrace::server {
namespace {

using namespace proto;

bool ignores_what_is_stored(const std::variant<StepCall, wire::Access>& item) {
  if (const auto* access = std::get_if<wire::Access>(&item)) {
    return access->kind() == wire::Access::PUT;
  }
  const wire::Call& call = *std::get<StepCall>(item).call;
  return (call.has_transfer() && !call.transfer().has_read_as()) || call.has_define() || call.has_put_all() ||
         call.has_stream_steps() || call.has_cached_reads() || call.has_decompose() ||
         call.has_free_decomposition();
}

}  // namespace

std::set<std::uint64_t> syncs_with_later_flush(const StepInput& step) {
  std::set<std::uint64_t> syncs;
  std::set<std::uint64_t> flushed_later;
  bool keeps_order = false;  // the next sync or close is a background one
  for (const auto& item : std::views::reverse(step.items)) {
    if (ignores_what_is_stored(item)) {
      continue;
    }
    const auto* step_call = std::get_if<StepCall>(&item);
    const auto* action = step_call != nullptr ? &step_call->call->file_action() : nullptr;
    const bool is_sync = action != nullptr && action->how() == wire::FileAction::SYNC;
    if (is_sync && flushed_later.contains(action->file())) {
      syncs.insert(step_call->number);
    }
    if (!is_sync || action->background() || keeps_order) {
      flushed_later.clear();
    }
    if (is_sync || (action != nullptr && action->how() == wire::FileAction::CLOSE)) {
      flushed_later.insert(action->file());
      keeps_order = action->background();
    }
  }
  return syncs;
}

}  // namespace millrace::server
