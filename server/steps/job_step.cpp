#include "server/steps/job_step.hpp"

#include <algorithm>
#include <utility>

#include "proto/base/errors.hpp"
#include "proto/base/limits.hpp"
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

BatchedFile& StepExecutor::JobStep::file(FileId id) {
  const auto found = job_.files.find(id);
  if (found == job_.files.end()) {
    fail(ErrorCode::invalid, "a call names a file that is not open");
  }
  return found->second;
}

std::shared_ptr<Weights> StepExecutor::JobStep::weights(WeightsId id) const {
  const auto found = job_.weights.find(id);
  if (found == job_.weights.end()) {
    fail(ErrorCode::invalid, "a call names weights that are not loaded");
  }
  return found->second;
}

// Runs `action`, which may fill in the outcome and returns its payload, and tells the ranks how it went.
void StepExecutor::JobStep::run_with_outcome(const StepCall& step_call,
                                             const std::function<std::string(Outcome&)>& action) {
  Outcome outcome{.call = step_call.number};
  std::string payload;
  try {
    payload = action(outcome);
  } catch (const Error& error) {
    outcome.error = error;
  }
  Bytes rest = Bytes::of(std::move(payload));
  while (rest.view.size() > limits::frame_bytes) {
    const Bytes part{.view = rest.view.first(limits::value_bytes), .owner = rest.owner};
    rest.view = rest.view.subspan(part.view.size());
    result_.outcomes.push_back(
        {.job = input_.job,
         .body = Outcome{.call = step_call.number, .bytes_to_follow = rest.view.size()},
         .payload = part});
  }
  result_.outcomes.push_back({.job = input_.job, .body = std::move(outcome), .payload = std::move(rest)});
}

Outcome& StepExecutor::JobStep::last_outcome() {
  return std::get<Outcome>(result_.outcomes.back().body);
}

std::vector<std::string> StepExecutor::JobStep::carry_out(Access& access) {
  BatchedFile& target = file(access.file);
  std::vector<std::string> values;
  if (access.at_home) {
    auto* const held = const_cast<std::byte*>(input_.held[item_].bytes.view.data());
    access.kind == Access::Kind::get ? target.get_at_home(access, held) : target.put(access, held);
  } else if (access.kind == Access::Kind::get) {
    for (std::string& each : target.get(access)) {
      values.push_back(within_frame(std::move(each), target));
    }
  } else if (access.kind == Access::Kind::put) {
    target.put(access, reinterpret_cast<std::byte*>(access.values.data()));
  } else if (access.reason) {
    target.forbid_publishing(*access.reason);
  }
  return values;
}

void StepExecutor::JobStep::perform(Access& access) {
  std::optional<Error> failure;
  std::vector<std::string> values;
  try {
    values = carry_out(access);
  } catch (const Error& error) {
    failure = error;
  }
  const std::span<const Access> requests =
      context_.group.rank() == 0 ? parts_of(access) : std::span<const Access>();
  values.resize(requests.size());
  for (std::size_t i = 0; i < requests.size(); ++i) {
    result_.answers.push_back({requests[i].home,
                               {.job = input_.job,
                                .body = Answer{.rank = requests[i].rank, .error = failure},
                                .payload = Bytes::of(std::move(values[i]))}});
  }
}

void StepExecutor::JobStep::perform(StepCall& step_call) {
  std::visit([&](const auto& request) { perform(step_call, request); }, step_call.call->request);
}

void StepExecutor::JobStep::perform(StepCall& step_call, Decompose call) {
  const PhaseTimer timed(Phase::decompose);
  if (call.rearranger == Rearranger::automatic) {
    call.rearranger = context_.settings.rearranger;
  }
  auto [route, most_rank_elements] =
      register_map(context_.group, call, input_.job_limits, std::move(step_call.segments),
                   input_.ranks_are_near && executor_.spans_machines_);
  result_.outcomes.push_back(
      {.job = input_.job,
       .body = Outcome{
           .call = step_call.number, .subset = route->subset(), .most_rank_elements = most_rank_elements}});
  result_.routes.emplace_back(DecompositionId{step_call.number}, std::move(route));
}

void StepExecutor::JobStep::perform(const StepCall&, const Free& call) {
  result_.routes.emplace_back(call.decomposition, nullptr);
}

void StepExecutor::JobStep::perform(const StepCall&, const Define& call) {
  file(call.file).define(call.definition);
}

void StepExecutor::JobStep::perform(const StepCall& step_call, const Transfer& call) {
  if (call.read_as) {
    reads_.push_back(&step_call);
  } else {
    file(call.file).write(step_call, call.weights ? weights(*call.weights) : nullptr);
  }
}

void StepExecutor::JobStep::perform(const StepCall& step_call, const Inspect& call) {
  run_with_outcome(step_call, [&](Outcome&) { return inspect(context_, call); });
}

void StepExecutor::JobStep::perform(const StepCall& step_call, const LoadWeights& call) {
  run_with_outcome(step_call, [&](Outcome&) {
    const std::uint64_t free =
        MemoryPlan(context_.settings.memory).most_for_weights() - executor_.weights_bytes();
    job_.weights.emplace(WeightsId{step_call.number}, load_weights(context_, call, free));
    result_.weights_bytes = job_.weights_bytes();
    return std::to_string(weights(WeightsId{step_call.number})->digest());
  });
}

void StepExecutor::JobStep::perform(const StepCall&, const FreeWeights& call) {
  job_.weights.erase(call.weights);
  result_.weights_bytes = job_.weights_bytes();
}

void StepExecutor::JobStep::perform(const StepCall&, const RegridStored& call) {
  file(call.to).regrid_from(file(call.from), *weights(call.weights), call.records);
}

void StepExecutor::JobStep::perform(const StepCall& step_call, const SeriesAction& call) {
  run_with_outcome(step_call, [&](Outcome&) { return act_on_series(context_, call); });
}

void StepExecutor::JobStep::perform(const StepCall&, const StreamSteps& call) {
  job_.due_records.erase(call.stream_file);
  if (!call.due_record.empty()) {
    job_.due_records.emplace(call.stream_file, call.due_record);
  }
}

void StepExecutor::JobStep::perform(const StepCall&, const CachedReads&) {}

void StepExecutor::JobStep::perform(const StepCall&, const PutAll&) {}

}  // namespace millrace::server
