#include "server/steps/executor.hpp"

#include <algorithm>
#include <utility>

#include "proto/base/errors.hpp"
#include "proto/base/limits.hpp"
#include "proto/base/spelling.hpp"
#include "proto/wire/codec.hpp"

#include "server/rearrange/map_registration.hpp"

namespace millrace::server {

using namespace proto;

// One step of one job.
class StepExecutor::JobStep {
 public:
  JobStep(StepExecutor& executor, StepInput& work)
      : executor_(executor),
        context_(executor.context_),
        work_(work),
        job_(executor.jobs_[work.job]),
        done_{.job = work.job, .limit = work.limit} {}

  StepResult run() && {
    for (auto& item : work_.items) {
      if (!joins_reads(item)) {
        faulting([this] { perform_reads(); });
      }
      faulting([&] { std::visit([this](auto& each) { perform(each); }, item); });
    }
    faulting([this] { perform_reads(); });
    for (auto& [id, file] : job_.files) {
      file.flush();
    }
    if (work_.abort) {
      context_.report(work_.name, *work_.abort);
      abandon_all();
    }
    if (work_.abort || left_ || job_.files.empty()) {
      executor_.jobs_.erase(work_.job);
    }
    return std::move(done_);
  }

 private:
  template <class Action>
  void faulting(Action action) {
    try {
      action();
    } catch (const Error& error) {
      done_.fault = done_.fault.value_or(error);
    }
  }

  OpenFile& file(FileId id) {
    const auto found = job_.files.find(id);
    if (found == job_.files.end()) {
      fail(ErrorCode::invalid, "a call names a file that is not open");
    }
    return found->second;
  }

  // Runs `action`, which may fill in the outcome and returns its payload, and tells the ranks how it went.
  template <class Action>
  void conclude(const StepCall& task, Action action) {
    Outcome outcome{.call = task.number};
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
      done_.outcomes.push_back({.job = work_.job,
                                .body = Outcome{.call = task.number, .bytes_to_follow = rest.view.size()},
                                .payload = part});
    }
    done_.outcomes.push_back({.job = work_.job, .body = std::move(outcome), .payload = std::move(rest)});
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
    const std::span<const Access> askers =
        context_.group.rank() == 0 ? parts_of(access) : std::span<const Access>();
    values.resize(askers.size());
    for (std::size_t i = 0; i < askers.size(); ++i) {
      done_.answers.push_back({askers[i].home,
                               {.job = work_.job,
                                .body = Answer{.rank = askers[i].rank, .error = failure},
                                .payload = Bytes::of(std::move(values[i]))}});
    }
  }

  void perform(StepCall& task) {
    std::visit([&](const auto& request) { perform(task, request); }, task.call->request);
  }

  void perform(StepCall& task, Decompose call) {
    const PhaseTimer timed(Phase::decompose);
    if (call.rearranger == Rearranger::automatic) {
      call.rearranger = executor_.settings_->rearranger;
    }
    auto [route, most_rank_elements] =
        register_map(context_.group, call, work_.job_limits, std::move(task.segments),
                     work_.ranks_are_near && executor_.spans_machines_);
    done_.outcomes.push_back(
        {.job = work_.job,
         .body = Outcome{
             .call = task.number, .subset = route->subset(), .most_rank_elements = most_rank_elements}});
    done_.routes.emplace_back(DecompositionId{task.number}, std::move(route));
  }

  void perform(const StepCall&, const Free& call) { done_.routes.emplace_back(call.decomposition, nullptr); }

  // Finds the files that are now both read and written, by any job.
  void note_writers(FileId id, OpenFile& opened) {
    for (auto& [job, others] : executor_.jobs_) {
      for (auto& [other_id, other] : others.files) {
        if (opened.is_changed_by(other) && opened.stop_reading_ahead()) {
          done_.rewritten.emplace_back(work_.job, id);
        } else if (other.is_changed_by(opened) && other.stop_reading_ahead()) {
          done_.rewritten.emplace_back(job, other_id);
        }
      }
    }
  }

  void perform(const StepCall& task, const Open& call) {
    const FileId id{task.number};
    const auto open = [&]() -> OpenFile& {
      OpenFile& opened =
          job_.files.try_emplace(id, context_, work_.name, id, call, executor_.settings_->root).first->second;
      note_writers(id, opened);
      return opened;
    };
    if (!call.mode) {
      open();
      return;
    }
    conclude(task, [&](Outcome&) { return encode(open().schema()); });
  }

  void perform(const StepCall&, const Define& call) { file(call.file).define(call.definition); }

  void perform(const StepCall& task, const Transfer& call) {
    if (call.read_as) {
      reads_.push_back(&task);
      records_read_.insert(call.record_at(0));
      records_read_.insert(call.further.begin(), call.further.end());
    } else {
      file(call.file).write(task);
    }
  }

  // Whether the reads so far can wait for this item, to be one batch with it.
  bool joins_reads(const std::variant<StepCall, Access>& item) const {
    const auto* task = std::get_if<StepCall>(&item);
    if (reads_.empty() || (task != nullptr && std::holds_alternative<CachedReads>(task->call->request))) {
      return true;
    }
    const auto is_read = [this](RecordId record) { return records_read_.contains(record); };
    const auto* call = task != nullptr ? std::get_if<Transfer>(&task->call->request) : nullptr;
    return call != nullptr && call->read_as && call->file == reads_.front()->transfer().file &&
           !is_read(call->record_at(0)) && std::ranges::none_of(call->further, is_read);
  }

  void perform_reads() {
    const std::vector<const StepCall*> tasks = std::exchange(reads_, {});
    if (tasks.empty()) {
      return;
    }
    records_read_.clear();
    std::vector<OpenFile::ReadResult> results;
    try {
      results = file(tasks.front()->transfer().file).read(tasks);
    } catch (const Error& error) {
      results.assign(tasks.size(), {.failure = error});
    }
    for (std::size_t i = 0; i < tasks.size(); ++i) {
      job_.read.failure = job_.read.failure ? job_.read.failure : results[i].failure;
      job_.read.out_of_range += results[i].out_of_range;
      if (job_.read.failure) {
        done_.failed_reads.push_back(tasks[i]->number);
      }
      if (tasks[i]->run.is_last()) {
        end_read(*tasks[i], std::exchange(job_.read, {}));
      }
    }
  }

  void end_read(const StepCall& task, OpenFile::ReadResult result) {
    const Transfer& call = task.transfer();
    if (!result.failure && result.out_of_range > 0) {
      result.failure.emplace(ErrorCode::range,
                             concat("'", file(call.file).path(), "': ", result.out_of_range,
                                    result.out_of_range == 1 ? " value" : " values", " of variable '",
                                    call.name, "' did not fit the type ",
                                    name_of(call.read_as.value_or(call.type)), " and became the fill value"));
    }
    if (result.failure) {
      done_.outcomes.push_back(
          {.job = work_.job, .body = Outcome{.call = task.number, .error = std::move(result.failure)}});
    }
  }

  void perform(const StepCall& task, const GetAll& call) {
    conclude(task, [&](Outcome&) {
      std::string values = file(call.file).get(call.variable, call.slab);
      context_.group.broadcast(values);
      return within_frame(std::move(values), file(call.file));
    });
  }

  void perform(const StepCall& task, const GetAhead& call) {
    conclude(task, [&](Outcome&) {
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

  void perform(const StepCall&, const CachedReads&) {}
  void perform(const StepCall&, const PutAll&) {}

  void perform(const StepCall& task, const FileAction& call) {
    OpenFile& target = file(call.file);
    if (call.how == FileAction::How::abandon) {
      target.abandon();
    } else if (call.how == FileAction::How::close) {
      conclude(task, [&](Outcome&) {
        target.close();
        return std::string();
      });
    } else {
      conclude(task, [&](Outcome& outcome) {
        call.how == FileAction::How::sync ? target.sync() : target.check();
        for (const Dimension& dimension : target.schema().dimensions()) {
          outcome.lengths.push_back(dimension.length);
        }
        return std::string();
      });
      return;
    }
    job_.files.erase(call.file);
  }

  void perform(const StepCall& task, const Pause&) {
    conclude(task, [&](Outcome& outcome) {
      outcome.error = close_all();
      job_.files.clear();
      return std::string();
    });
  }

  void perform(const StepCall& task, const Leave& call) {
    left_ = true;
    if (call.finish) {
      conclude(task, [&](Outcome& outcome) {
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
        if (!first && !each.told()) {
          first = error;
        }
      }
    }
    return first;
  }

  void abandon_all() {
    for (auto& [id, each] : job_.files) {
      if (const auto left = each.abandon()) {
        context_.report(work_.name, {ErrorCode::connection,
                                     concat("the job ended with '", each.path(),
                                            "' open; what had arrived is in '", left->string(), "'")});
      }
    }
  }

  StepExecutor& executor_;
  const StepContext& context_;
  StepInput& work_;
  JobFiles& job_;
  StepResult done_;
  bool left_ = false;
  std::vector<const StepCall*> reads_;  // consecutive, of one file
  std::set<RecordId> records_read_;     // by those
};

StepExecutor::StepExecutor(const AggregatorGroup& group, const Settings& settings, bool spans_machines,
                           const Timeline& timeline, ForkServer* inspector)
    : settings_(&settings),
      spans_machines_(spans_machines),
      timeline_(&timeline),
      storage_(group, settings.storage, MemoryPlan(settings.memory).scratch, inspector),
      exchange_(group, MemoryPlan(settings.memory).exchange),
      context_{
          .group = group, .storage = storage_, .exchange = exchange_, .status = status_, .closed = closed_} {}

StepResult StepExecutor::run(StepInput work) {
  const PhaseTimer timed(Phase::step, {}, work.name);
  ++status_.steps;
  return JobStep(*this, work).run();
}

StorageStatus StepExecutor::status() const {
  StorageStatus status = status_;
  status.phases_s = timeline_->totals();
  status.steps_cpu_s = thread_cpu_s() - cpu_at_birth_s_;
  status.open_files = storage_.open_files();
  status.evictions = storage_.evictions();
  for (const auto& [job, each] : jobs_) {
    for (const auto& [id, file] : each.files) {
      status.files.push_back(file.status());
    }
  }
  return status;
}

}  // namespace millrace::server
