#include "server/steps/executor.hpp"

#include <algorithm>
#include <utility>

#include "proto/base/errors.hpp"
#include "proto/base/limits.hpp"
#include "proto/base/spelling.hpp"
#include "proto/wire/codec.hpp"
#include "server/rearrange/map_registration.hpp"
#include "server/steps/inspection.hpp"

namespace millrace::server {

using namespace proto;

// One step of one job.
class StepExecutor::JobStep {
 public:
  JobStep(StepExecutor& executor, StepInput& input)
      : executor_(executor),
        context_(executor.context_),
        input_(input),
        job_(executor.jobs_[input.job]),
        result_{.job = input.job, .limit = input.limit} {}

  StepResult run() && {
    for (auto& item : input_.items) {
      if (!joins_reads(item)) {
        fault_on_error([this] { perform_reads(); });
      }
      fault_on_error([&] { std::visit([this](auto& each) { perform(each); }, item); });
    }
    fault_on_error([this] { perform_reads(); });
    for (auto& [id, file] : job_.files) {
      file.flush();
    }
    if (input_.abort) {
      context_.report(input_.name, *input_.abort);
      abandon_all();
    }
    if (input_.abort || left_ || (job_.files.empty() && job_.weights.empty())) {
      executor_.jobs_.erase(input_.job);
    }
    return std::move(result_);
  }

 private:
  template <class Action>
  void fault_on_error(Action action) {
    try {
      action();
    } catch (const Error& error) {
      result_.fault = result_.fault.value_or(error);
    }
  }

  OpenFile& file(FileId id) {
    const auto found = job_.files.find(id);
    if (found == job_.files.end()) {
      fail(ErrorCode::invalid, "a call names a file that is not open");
    }
    return found->second;
  }

  std::shared_ptr<Weights> weights(WeightsId id) const {
    const auto found = job_.weights.find(id);
    if (found == job_.weights.end()) {
      fail(ErrorCode::invalid, "a call names weights that are not loaded");
    }
    return found->second;
  }

  // Runs `action`, which may fill in the outcome and returns its payload, and tells the ranks how it went.
  template <class Action>
  void run_with_outcome(const StepCall& step_call, Action action) {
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

  static std::string within_frame(std::string payload, const OpenFile& from) {
    if (payload.size() > limits::frame_bytes) {
      fail(ErrorCode::unsupported, "'", from.path(), "': ", format_size(payload.size()),
           " of strings are beyond the limit of ", format_size(limits::frame_bytes));
    }
    return payload;
  }

  std::vector<std::string> carry_out(Access& access) {
    OpenFile& target = file(access.file);
    std::vector<std::string> values;
    if (access.kind == Access::Kind::get) {
      for (std::string& each : target.get(access)) {
        values.push_back(within_frame(std::move(each), target));
      }
    } else if (access.kind == Access::Kind::put) {
      target.put(access);
    } else if (access.reason) {
      target.forbid_publishing(*access.reason);
    }
    return values;
  }

  void perform(Access& access) {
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

  void perform(StepCall& step_call) {
    std::visit([&](const auto& request) { perform(step_call, request); }, step_call.call->request);
  }

  void perform(StepCall& step_call, Decompose call) {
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

  void perform(const StepCall&, const Free& call) {
    result_.routes.emplace_back(call.decomposition, nullptr);
  }

  // Finds the files of any job that are now both read and written, and stops reading ahead in them.
  void note_writers(FileId id, OpenFile& opened) {
    const auto stop_reading_ahead = [this](JobId job, FileId reader_id, OpenFile& reader) {
      const bool was_reading_ahead = reader.stop_reading_ahead();
      if (was_reading_ahead) {
        result_.rewritten.emplace_back(job, reader_id);
      }
    };
    for (auto& [job, others] : executor_.jobs_) {
      for (auto& [other_id, other] : others.files) {
        if (opened.is_changed_by(other)) {
          stop_reading_ahead(input_.job, id, opened);
        } else if (other.is_changed_by(opened)) {
          stop_reading_ahead(job, other_id, other);
        }
      }
    }
  }

  void perform(const StepCall& step_call, const Open& call) {
    const FileId id{step_call.number};
    const auto open = [&]() -> OpenFile& {
      OpenFile& opened = job_.files.try_emplace(id, context_, input_.name, id, call).first->second;
      note_writers(id, opened);
      return opened;
    };
    if (!call.mode) {
      open();
      return;
    }
    run_with_outcome(step_call, [&](Outcome&) { return encode(open().schema()); });
  }

  void perform(const StepCall&, const Define& call) { file(call.file).define(call.definition); }

  void perform(const StepCall& step_call, const Transfer& call) {
    if (call.read_as) {
      reads_.push_back(&step_call);
      records_read_.insert(call.record_at(0));
      records_read_.insert(call.further.begin(), call.further.end());
    } else {
      file(call.file).write(step_call, call.weights ? weights(*call.weights) : nullptr);
    }
  }

  // Whether the pending reads can be put off until after this item, to be read in one batch.
  bool joins_reads(const std::variant<StepCall, Access>& item) const {
    const auto* step_call = std::get_if<StepCall>(&item);
    if (reads_.empty() ||
        (step_call != nullptr && std::holds_alternative<CachedReads>(step_call->call->request))) {
      return true;
    }
    const auto is_read = [this](RecordId record) { return records_read_.contains(record); };
    const auto* call = step_call != nullptr ? std::get_if<Transfer>(&step_call->call->request) : nullptr;
    return call != nullptr && call->read_as && call->file == reads_.front()->transfer().file &&
           !is_read(call->record_at(0)) && std::ranges::none_of(call->further, is_read);
  }

  void perform_reads() {
    const std::vector<const StepCall*> step_calls = std::exchange(reads_, {});
    if (step_calls.empty()) {
      return;
    }
    records_read_.clear();
    std::vector<OpenFile::ReadResult> results;
    try {
      results = file(step_calls.front()->transfer().file).read(step_calls);
    } catch (const Error& error) {
      results.assign(step_calls.size(), {.failure = error});
    }
    for (std::size_t i = 0; i < step_calls.size(); ++i) {
      job_.read.failure = job_.read.failure ? job_.read.failure : results[i].failure;
      job_.read.out_of_range += results[i].out_of_range;
      if (job_.read.failure) {
        result_.failed_reads.push_back(step_calls[i]->number);
      }
      if (step_calls[i]->run.is_last()) {
        end_read(*step_calls[i], std::exchange(job_.read, {}));
      }
    }
  }

  void end_read(const StepCall& step_call, OpenFile::ReadResult result) {
    const Transfer& call = step_call.transfer();
    if (!result.failure && result.out_of_range > 0) {
      result.failure.emplace(ErrorCode::range,
                             concat("'", file(call.file).path(), "': ", result.out_of_range,
                                    result.out_of_range == 1 ? " value" : " values", " of variable '",
                                    call.name, "' did not fit the type ",
                                    name_of(call.read_as.value_or(call.type)), " and became the fill value"));
    }
    if (result.failure) {
      result_.outcomes.push_back(
          {.job = input_.job, .body = Outcome{.call = step_call.number, .error = std::move(result.failure)}});
    }
  }

  void perform(const StepCall& step_call, const GetAll& call) {
    run_with_outcome(step_call, [&](Outcome&) {
      std::string values = file(call.file).get(call.variable, call.slab);
      context_.group.broadcast(values);
      return within_frame(std::move(values), file(call.file));
    });
  }

  void perform(const StepCall& step_call, const GetAhead& call) {
    run_with_outcome(step_call, [&](Outcome&) {
      OpenFile& source = file(call.file);
      std::string values;
      std::uint64_t elements = 0;
      for (const VariableId variable : call.variables) {
        const Shape shape = source.schema().shape(variable);
        elements = checked_sum(elements, element_count(shape));
        if (elements > limits::frame_bytes / sizeof(double)) {
          fail(ErrorCode::invalid, "too many values are asked for ahead");
        }
        values += source.get(
            variable, {.start = Shape(shape.size()), .count = shape, .stride = Shape(shape.size(), 1)});
      }
      context_.group.broadcast(values);
      return within_frame(std::move(values), source);
    });
  }

  void perform(const StepCall& step_call, const Inspect& call) {
    run_with_outcome(step_call, [&](Outcome&) { return inspect(context_, call); });
  }

  void perform(const StepCall& step_call, const LoadWeights& call) {
    run_with_outcome(step_call, [&](Outcome&) {
      const std::uint64_t free =
          MemoryPlan(context_.settings.memory).most_for_weights() - executor_.weights_bytes();
      job_.weights.emplace(WeightsId{step_call.number}, load_weights(context_, call, free));
      result_.weights_bytes = job_.weights_bytes();
      return std::string();
    });
  }

  void perform(const StepCall&, const FreeWeights& call) {
    job_.weights.erase(call.weights);
    result_.weights_bytes = job_.weights_bytes();
  }

  void perform(const StepCall&, const RegridStored& call) {
    file(call.to).regrid_from(file(call.from), *weights(call.weights), call.records);
  }

  void perform(const StepCall&, const StreamSteps&) {}
  void perform(const StepCall&, const CachedReads&) {}
  void perform(const StepCall&, const PutAll&) {}

  void perform(const StepCall& step_call, const FileAction& call) {
    OpenFile& target = file(call.file);
    if (call.how == FileAction::How::abandon) {
      target.abandon();
    } else if (call.how == FileAction::How::close) {
      run_with_outcome(step_call, [&](Outcome&) {
        target.close();
        return std::string();
      });
    } else {
      run_with_outcome(step_call, [&](Outcome& outcome) {
        if (call.how == FileAction::How::sync) {
          target.sync();
        } else {
          target.check();
        }
        for (const Dimension& dimension : target.schema().dimensions()) {
          outcome.lengths.push_back(dimension.length);
        }
        return std::string();
      });
      return;
    }
    job_.files.erase(call.file);
  }

  void perform(const StepCall& step_call, const Pause&) {
    run_with_outcome(step_call, [&](Outcome& outcome) {
      outcome.error = close_all();
      job_.files.clear();
      return std::string();
    });
  }

  void perform(const StepCall& step_call, const Leave& call) {
    left_ = true;
    if (call.finish) {
      run_with_outcome(step_call, [&](Outcome& outcome) {
        outcome.error = close_all();
        return std::string();
      });
    } else {
      abandon_all();
    }
  }

  std::optional<Error> close_all() {
    std::optional<Error> first;
    for (auto& [id, each] : job_.files) {
      try {
        each.close();
      } catch (const Error& error) {
        if (!first && !each.failure_thrown()) {
          first = error;
        }
      }
    }
    return first;
  }

  void abandon_all() {
    for (auto& [id, each] : job_.files) {
      if (const auto left = each.abandon()) {
        context_.report(input_.name, {ErrorCode::connection,
                                      concat("the job ended with '", each.path(),
                                             "' open; what had arrived is in '", left->string(), "'")});
      }
    }
  }

  StepExecutor& executor_;
  const StepContext& context_;
  StepInput& input_;
  JobFiles& job_;
  StepResult result_;
  bool left_ = false;
  std::vector<const StepCall*> reads_;  // pending consecutive reads of one file
  std::set<RecordId> records_read_;     // the records that `reads_` cover
};

StepExecutor::StepExecutor(const AggregatorGroup& group, const Settings& settings, bool spans_machines,
                           const Timeline& timeline, ForkServer* inspector)
    : spans_machines_(spans_machines),
      timeline_(&timeline),
      storage_(group, settings.storage, MemoryPlan(settings.memory).scratch, inspector),
      exchange_(group, MemoryPlan(settings.memory).exchange),
      regridding_threads_(threads_per_aggregator(group)),
      context_{.group = group,
               .settings = settings,
               .storage = storage_,
               .exchange = exchange_,
               .regridding_threads = regridding_threads_,
               .status = status_,
               .closed = closed_} {}

StepResult StepExecutor::run(StepInput input) {
  const PhaseTimer timed(Phase::step, {}, input.name);
  ++status_.steps;
  return JobStep(*this, input).run();
}

std::uint64_t StepExecutor::JobFiles::weights_bytes() const {
  std::uint64_t bytes = 0;
  for (const auto& [id, each] : weights) {
    bytes += each->bytes();
  }
  return bytes;
}

std::uint64_t StepExecutor::weights_bytes() const {
  std::uint64_t bytes = 0;
  for (const auto& [id, job] : jobs_) {
    bytes += job.weights_bytes();
  }
  return bytes;
}

StorageStatus StepExecutor::status() const {
  StorageStatus status = status_;
  status.phases_s = timeline_->totals();
  status.steps_cpu_s = thread_cpu_s() - cpu_at_start_s_;
  status.open_files = storage_.open_files();
  status.evictions = storage_.evictions();
  status.weights_bytes = weights_bytes();
  for (const auto& [job, each] : jobs_) {
    for (const auto& [id, file] : each.files) {
      status.files.push_back(file.status());
    }
  }
  return status;
}

}  // namespace millrace::server
