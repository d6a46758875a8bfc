#include "server/steps/job_step.hpp"

#include <algorithm>
#include <utility>

#include "proto/base/errors.hpp"
#include "proto/base/limits.hpp"
#include "proto/wire/pool.hpp"
#include "server/rearrange/map_registration.hpp"
#include "server/steps/inspection.hpp"
#include "server/steps/series_actions.hpp"

namespace millrace::server {

using namespace proto;

StepResult StepExecutor::JobStep::run() && {
  halt_after_failed_close();
  for (; item_ < input_.items.size(); ++item_) {
    auto& item = input_.items[item_];
    if (!joins_reads(item)) {
      fault_on_error([this] { perform_reads(); });
    }
    fault_on_error([&] { std::visit([this](auto& each) { perform(each); }, item); });
  }
  fault_on_error([this] { perform_reads(); });
  for (auto& [id, file] : job_.files) {
    file.end_batch();
  }
  if (input_.abort) {
    context_.report(input_.name, *input_.abort);
    abandon_all();
  }
  if (input_.abort || left_ || (job_.files.empty() && job_.weights.empty() && job_.due_records.empty())) {
    executor_.jobs_.erase(input_.job);
  }
  result_.held = std::move(input_.held);
  return std::move(result_);
}

void StepExecutor::JobStep::fault_on_error(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    result_.fault = result_.fault.value_or(error);
  }
}

BatchedFile& StepExecutor::JobStep::file(std::uint64_t id) {
  const auto found = job_.files.find(FileId{id});
  if (found == job_.files.end()) {
    fail(ErrorCode::invalid, "a call names a file that is not open");
  }
  return found->second;
}

std::shared_ptr<Weights> StepExecutor::JobStep::weights(std::uint64_t id) const {
  const auto found = job_.weights.find(WeightsId{id});
  if (found == job_.weights.end()) {
    fail(ErrorCode::invalid, "a call names weights that are not loaded");
  }
  return found->second;
}

// Runs `action`, which may fill in the outcome and returns its payload, and tells the ranks how it went.
void StepExecutor::JobStep::run_with_outcome(const StepCall& step_call,
                                             const std::function<std::string(wire::Outcome&)>& action) {
  wire::Outcome outcome;
  outcome.set_call(step_call.number);
  std::string payload;
  try {
    payload = action(outcome);
  } catch (const Error& error) {
    set_error(outcome, error);
  }
  Bytes rest = Bytes::of(std::move(payload));
  while (rest.view.size() > limits::frame_bytes) {
    const Bytes part{.view = rest.view.first(limits::value_bytes), .owner = rest.owner};
    rest.view = rest.view.subspan(part.view.size());
    add_outcome(step_call.number, part).set_bytes_to_follow(rest.view.size());
  }
  add_outcome(step_call.number, std::move(rest)) = std::move(outcome);
}

wire::Outcome& StepExecutor::JobStep::add_outcome(std::uint64_t call, Bytes payload) {
  Message& message = result_.outcomes.emplace_back(Message{.job = input_.job, .payload = std::move(payload)});
  message.body.mutable_outcome()->set_call(call);
  return *message.body.mutable_outcome();
}

std::vector<std::string> StepExecutor::JobStep::carry_out(wire::Access& access) {
  BatchedFile& target = file(access.file());
  std::vector<std::string> values;
  if (access.at_home()) {
    auto* const held = const_cast<std::byte*>(input_.held[item_].bytes.view.data());
    access.kind() == wire::Access::GET ? target.get_at_home(access, held) : target.put(access, held);
  } else if (access.kind() == wire::Access::GET) {
    for (std::string& each : target.get(access)) {
      values.push_back(within_frame(std::move(each), target));
    }
  } else if (access.kind() == wire::Access::PUT) {
    target.put(access, reinterpret_cast<std::byte*>(access.mutable_values()->data()));
  } else if (access.has_error()) {
    target.forbid_publishing(from_wire(access.error()));
  }
  return values;
}

void StepExecutor::JobStep::perform(wire::Access& access) {
  std::optional<Error> failure;
  std::vector<std::string> values;
  try {
    values = carry_out(access);
  } catch (const Error& error) {
    failure = error;
  }
  const auto requests = context_.group.rank() == 0 ? parts_of(access) : std::vector<const wire::Access*>();
  values.resize(requests.size());
  for (std::size_t i = 0; i < requests.size(); ++i) {
    Message answer{.job = input_.job, .payload = Bytes::of(std::move(values[i]))};
    answer.body.mutable_answer()->set_rank(requests[i]->rank());
    set_error(*answer.body.mutable_answer(), failure);
    result_.answers.emplace_back(requests[i]->home(), std::move(answer));
  }
}

void StepExecutor::JobStep::perform(StepCall& step_call) {
  const wire::Call& call = *step_call.call;
  switch (call.request_case()) {
    case wire::Call::kDecompose:
      return decompose(step_call);
    case wire::Call::kFreeDecomposition:
      return result_.routes.push_back({DecompositionId{call.free_decomposition()}, nullptr});
    case wire::Call::kOpen:
      return open(step_call);
    case wire::Call::kDefine:
      return file(call.define().file()).define(from_wire(call.define().definition()));
    case wire::Call::kTransfer:
      return transfer(step_call);
    case wire::Call::kGetAll:
      return run_with_outcome(step_call, [&](wire::Outcome&) { return get_all(call.get_all()); });
    case wire::Call::kFileAction:
      return perform_file_action(step_call);
    case wire::Call::kInspect:
      return run_with_outcome(step_call, [&](wire::Outcome&) { return inspect(context_, call.inspect()); });
    case wire::Call::kLoadWeights:
      return run_with_outcome(step_call, [&](wire::Outcome&) {
        return add_weights(WeightsId{step_call.number}, call.load_weights());
      });
    case wire::Call::kFreeWeights:
      job_.weights.erase(WeightsId{call.free_weights()});
      result_.weights_bytes = job_.weights_bytes();
      return;
    case wire::Call::kRegridStored: {
      const wire::RegridStored& request = call.regrid_stored();
      return file(request.to()).regrid_from(file(request.from()), *weights(request.weights()), request);
    }
    case wire::Call::kStreamSteps:
      return note_due_record(call.stream_steps());
    case wire::Call::kSeriesAction:
      return run_with_outcome(step_call,
                              [&](wire::Outcome&) { return act_on_series(context_, call.series_action()); });
    case wire::Call::kPool:
      return run_with_outcome(step_call, [&](wire::Outcome&) { return pool(step_call); });
    case wire::Call::kLeave:
      return leave(step_call);
    case wire::Call::kCachedReads:
      for (const auto& [id, bytes] : call.cached_reads().resident_bytes()) {
        file(id).count_read_by_ranks(bytes);
      }
      return;
    case wire::Call::kPutAll:  // it is only compared between the ranks
    case wire::Call::REQUEST_NOT_SET:
      return;
  }
}

void StepExecutor::JobStep::decompose(StepCall& step_call) {
  const PhaseTimer timed(Phase::decompose);
  wire::Decompose call = step_call.call->decompose();
  if (call.rearranger() == proto::index_of(Rearranger::automatic)) {
    call.set_rearranger(proto::index_of(context_.settings.rearranger));
  }
  auto [route, most_rank_elements, most_span_cost] =
      register_map(context_.group, call, input_.job_limits, std::move(step_call.segments),
                   input_.ranks_are_near && executor_.spans_machines_);
  wire::Outcome& outcome = add_outcome(step_call.number);
  outcome.set_subset(route->subset());
  outcome.set_most_rank_elements(most_rank_elements);
  outcome.set_most_span_cost(most_span_cost);
  result_.routes.emplace_back(DecompositionId{step_call.number}, std::move(route));
}

void StepExecutor::JobStep::transfer(const StepCall& step_call) {
  const wire::Transfer& call = step_call.transfer();
  if (call.has_read_as()) {
    reads_.push_back(&step_call);
  } else {
    file(call.file()).write(step_call, call.has_weights() ? weights(call.weights()) : nullptr);
  }
}

std::string StepExecutor::JobStep::pool(const StepCall& step_call) const {
  const bool joins_bits = step_call.call->pool().joins_bits();
  Pooled all;
  const auto encoded = [&] {
    wire::PoolPart part;
    std::ranges::for_each(all, [&](const auto& entry) { add_to_part(part, entry); });
    return encode(part);
  };
  for (const wire::PoolPart& part : step_call.pool_parts) {
    combine(all, part, joins_bits);
  }
  for (const std::string& part : context_.group.all_to_all(std::vector(context_.group.size(), encoded()))) {
    combine(all, parse<wire::PoolPart>(part), joins_bits);
  }
  return encoded();
}

// Returns their digest.
std::string StepExecutor::JobStep::add_weights(WeightsId id, const wire::LoadWeights& call) {
  const std::uint64_t free =
      MemoryPlan(context_.settings.memory).most_for_weights() - executor_.weights_bytes();
  job_.weights.emplace(id, load_weights(context_, call, free));
  result_.weights_bytes = job_.weights_bytes();
  return std::to_string(job_.weights.at(id)->digest());
}

void StepExecutor::JobStep::note_due_record(const wire::StreamSteps& call) {
  job_.due_records.erase(call.stream_file());
  if (!call.due_record().empty()) {
    job_.due_records.emplace(call.stream_file(), call.due_record());
  }
}

}  // namespace millrace::server
