#include "tests/unit/simulation/storage.hpp"

#include <algorithm>
#include <cstring>

#include "tests/unit/messages.hpp"

namespace millrace::test {
namespace {

using namespace proto;
using server::StepCall;
using server::StepInput;
using server::StepResult;

std::string signature_of(const StepInput& work) {
  std::string text =
      concat(work.name, " to ", work.limit.call, ".", work.limit.round, work.abort ? " abort:" : ":");
  for (const auto& item : work.items) {
    const auto* task = std::get_if<StepCall>(&item);
    text += task != nullptr ? concat(" call ", task->number, "x", task->run.end_round - task->run.first_round)
                            : concat(" access of ", std::get<wire::Access>(item).rank());
  }
  return text;
}

// Such a step has no collective, so one aggregator may finish it before another has heard of it.
bool is_solitary(const StepInput& work) {
  return !work.abort && std::ranges::all_of(work.items, [](const auto& item) {
    const auto* task = std::get_if<StepCall>(&item);
    return task != nullptr && (task->call->has_free_decomposition() || task->call->has_cached_reads());
  });
}

std::array<std::uint64_t, 2> peak_of(const Routes& routes) {
  std::array<std::uint64_t, 2> peak{};
  for (const auto& route : routes) {
    peak = {std::max(peak[0], route->peak_elements()[0]), std::max(peak[1], route->peak_elements()[1])};
  }
  return peak;
}

}  // namespace

// One step, on all aggregators at once.
class Storage::Step {
 public:
  Step(JobState& job, std::vector<StepInput> works, Agenda& agenda)
      : job_(job),
        works_(std::move(works)),
        tally_(agenda.tally),
        dice_(agenda.dice),
        done_(works_.size(), {.job = first().job, .limit = first().limit}) {}

  std::vector<StepResult> run() && {
    require(!job_.over, "a step follows the job's last");
    for (; item_ < first().items.size(); ++item_) {
      std::visit([this](const auto& item) { perform(item); }, first().items[item_]);
    }
    require(job_.next == first().limit, "a step stops short of its limit");
    job_.over = job_.over || first().abort;
    return std::move(done_);
  }

 private:
  const StepInput& first() const { return works_.front(); }
  StepCall& task_on(std::size_t aggregator) { return std::get<StepCall>(works_[aggregator].items[item_]); }
  const Operation& operation() const { return job_.script->operations[job_.script->calls.at(call_)]; }

  File& file(std::uint64_t number) {
    const FileId id{number};
    require(job_.files.contains(id), "a step uses a file that is not open");
    return job_.files[id];
  }

  void conclude(bool fails, const std::string& payload = {}, bool subset = false) {
    const auto error = fails ? std::optional(Error(ErrorCode::storage, "no space")) : std::nullopt;
    for (StepResult& done : done_) {
      Message& outcome = done.outcomes.emplace_back(outcome_message(first().job, call_, subset));
      set_error(*outcome.body.mutable_outcome(), error);
      outcome.payload = Bytes::of(payload);
    }
  }

  void perform(const wire::Access& access) {
    require(job_.next == Position{.call = access.after(), .round = 0},
            "a put or a get is out of its rank's order");
    std::string& held = file(access.file())[{VariableId{access.variable()}, 0}];
    const bool puts = access.kind() == wire::Access::PUT;
    if (!access.at_home()) {
      held = puts ? access.values() : held;
    } else if (const Bytes& values = works_[access.home()].held.at(item_).bytes; puts) {
      held = values.text();
    } else {
      require(values.view.size() == held.size(), "a get has the wrong room");
      std::memcpy(const_cast<std::byte*>(values.view.data()), held.data(), held.size());
    }
    Message answer = answer_message(first().job, access.rank());
    answer.payload = Bytes::of(puts || access.at_home() ? "" : held);
    done_[0].answers.emplace_back(access.home(), std::move(answer));
  }

  void perform(const StepCall& task) {
    require(job_.next == Position{.call = task.number, .round = task.run.first_round},
            "a call is skipped or repeated");
    call_ = task.number;
    for (auto [each, end] = job_.predecessors.equal_range(call_); each != end; ++each) {
      require(each->second.first->next.call >= each->second.second, "a call overtakes a close of its model");
      ++tally_["calls that follow a close of another job"];
    }
    job_.next = {.call = call_ + 1, .round = 0};
    const wire::Call& call = *task.call;
    switch (call.request_case()) {
      case wire::Call::kDecompose:
        return carry_out(call.decompose());
      case wire::Call::kTransfer:
        return carry_out(call.transfer());
      case wire::Call::kDefine:
        return carry_out(call.define());
      case wire::Call::kFileAction:
        return carry_out(call.file_action());
      case wire::Call::kFreeDecomposition:
        return free_route(DecompositionId{call.free_decomposition()});
      case wire::Call::kLeave:
        return leave(call.leave());
      case wire::Call::kOpen:
        job_.files[FileId{call_}];
        return;
      case wire::Call::kGetAll:
        return conclude(false, file(call.get_all().file())[{VariableId{call.get_all().variable()}, 0}]);
      default:
        return;
    }
  }

  void carry_out(const wire::Decompose& call) {
    if (operation().fails) {
      for (StepResult& done : done_) {
        done.fault.emplace(ErrorCode::invalid, "the map is refused");
      }
      return;
    }
    std::vector<std::vector<Segment>> by_home;
    for (std::size_t home = 0; home < works_.size(); ++home) {
      by_home.push_back(std::move(task_on(home).segments));
    }
    const Shape shape = wire::from_wire(call.shape());
    const Shares shares(shape, call.whole() ? 1 : works_.size(), first().job_limits.round_elements());
    using Kind = server::Route::Kind;
    const Kind cut = call.rearranger() == index_of(Rearranger::subset) ? Kind::subset : Kind::box;
    const Routes routes = lay_routes(shape, shares, by_home, call.whole() ? Kind::whole : cut);
    if (routes[0]->subset() && peak_of(routes)[0] * sizeof(double) > first().job_limits.reserved_bytes()) {
      std::ranges::for_each(routes, &server::Route::become_box);
    }
    const auto peak = peak_of(routes);
    for (std::size_t aggregator = 0; aggregator < routes.size(); ++aggregator) {
      routes[aggregator]->settle(peak, std::nullopt);
      done_[aggregator].routes.emplace_back(DecompositionId{call_}, routes[aggregator]);
    }
    conclude(false, {}, routes[0]->subset());
  }

  void carry_out(const wire::Transfer& call) {
    const server::BlockRun& run = task_on(0).run;
    std::string& record = file(call.file())[{VariableId{call.variable()}, call.record()}];
    record.resize(run.route->shares().elements() * size_of(stored_type(call)));
    for (std::uint32_t round = run.first_round; round < run.end_round && !operation().fails; ++round) {
      move_round(call, round, record);
    }
    for (StepResult& done : done_) {
      done.failed_reads.insert(done.failed_reads.end(), operation().fails ? 1 : 0, call_);
    }
    if (!run.is_last()) {
      job_.next = {.call = call_, .round = run.end_round};
      ++tally_["transfers cut between steps"];
    } else if (operation().fails) {
      conclude(true);
    } else if (call.has_read_as()) {
      ++tally_[call.ahead() ? "prefetches" : "reads"];
    } else {
      require(record == operation().values, "wrong bytes are stored by call ", call_);
      ++tally_[run.route->whole() ? "whole writes" : run.route->subset() ? "subset writes" : "box writes"];
    }
  }

  void move_round(const wire::Transfer& call, std::uint32_t round, std::string& record) {
    std::vector<server::Block*> blocks;
    for (std::size_t aggregator = 0; aggregator < works_.size(); ++aggregator) {
      const server::BlockRun& run = task_on(aggregator).run;
      require(run.blocks.empty() == (run.route->whole() && aggregator != call.owner()),
              "a block is misplaced");
      if (!run.blocks.empty()) {
        blocks.push_back(run.blocks.at(round - run.first_round).get());
      }
    }
    if (!call.has_read_as()) {
      relay(blocks, Towards::owners);
    }
    for (const server::Block* block : blocks) {
      const Range elements = block->route()->block(round);
      const Range bytes{.begin = elements.begin * block->width(), .end = elements.end * block->width()};
      if (call.has_read_as()) {
        distribute(*block, records_in(call) - 1, std::string_view(record).substr(bytes.begin), dice_);
        tally_["prefetches of several records"] += records_in(call) - 1;
      } else {
        record.replace(bytes.begin, bytes.size(), assembled(*block, elements, dice_));
      }
    }
    if (call.has_read_as()) {
      relay(blocks, Towards::homes);
    }
  }

  void free_route(DecompositionId id) {
    for (StepResult& done : done_) {
      done.routes.emplace_back(id, nullptr);
    }
  }

  void carry_out(const wire::Define& call) {
    file(call.file());
    require(call.definition().set_attribute().values() == operation().values, "a wrong attribute");
  }

  void carry_out(const wire::FileAction& call) {
    file(call.file());
    conclude(operation().fails);
    if (call.how() == wire::FileAction::CLOSE) {
      job_.files.erase(FileId{call.file()});
    }
  }

  void leave(bool finish) {
    job_.over = true;
    if (finish) {
      conclude(false);
    }
  }

  JobState& job_;
  std::vector<StepInput> works_;
  Tally& tally_;
  Dice& dice_;
  std::vector<StepResult> done_;
  std::size_t item_ = 0;
  std::uint64_t call_ = 0;
};

Storage::Storage(Agenda& agenda, std::uint32_t aggregators, const std::vector<Script>& scripts,
                 Listener listener)
    : agenda_(agenda), listener_(std::move(listener)) {
  for (std::uint32_t aggregator = 0; aggregator < aggregators; ++aggregator) {
    conveyors_.emplace_back(agenda, [this, aggregator] { turn(aggregator); });
  }
  for (const Script& script : scripts) {
    jobs_[script.name].script = &script;
  }
}

void Storage::push(std::uint32_t aggregator, StepInput work) {
  Conveyor& conveyor = conveyors_[aggregator];
  const std::string signature = signature_of(work);
  if (conveyor.pushed == order_.size()) {
    order_.push_back(signature);
    ++agenda_.tally["steps"];
  }
  const std::string& agreed = order_[conveyor.pushed++];
  require(signature == agreed, "aggregator ", aggregator, " takes the step '", signature,
          "' where another takes '", agreed, "'");
  agenda_.tally["steps queued behind another"] += conveyor.queue.empty() ? 0 : 1;
  conveyor.queue.push_back(std::move(work));
  conveyor.thread.wake();
}

void Storage::turn(std::uint32_t aggregator) {
  Conveyor& own = conveyors_[aggregator];
  if (own.queue.empty()) {
    return;
  }
  const std::size_t number = own.pushed - own.queue.size();
  const bool alone = is_solitary(own.queue.front());
  const auto has_entered = [&](const Conveyor& each) {
    return !each.queue.empty() && each.pushed - each.queue.size() == number;
  };
  if (!alone && !std::ranges::all_of(conveyors_, has_entered)) {
    return;
  }
  JobState& job = jobs_.at(own.queue.front().name);
  const std::uint32_t first = alone ? aggregator : 0;
  std::vector<StepInput> works;
  for (std::uint32_t each = first; each < (alone ? first + 1 : conveyors_.size()); ++each) {
    works.push_back(std::move(conveyors_[each].queue.front()));
    conveyors_[each].queue.pop_front();
    conveyors_[each].thread.wake();
  }
  // Only the first aggregator to take a step changes the job.
  JobState replay{.script = job.script,
                  .next = {.call = works[0].limit.call - works[0].items.size(), .round = 0}};
  const bool is_first = number == steps_done_;
  steps_done_ += is_first ? 1 : 0;
  std::vector<StepResult> done = Step(is_first ? job : replay, std::move(works), agenda_).run();
  for (std::uint32_t each = 0; each < done.size(); ++each) {
    listener_(first + each, std::move(done[each]));
  }
}

void Storage::note_accepted(const Script& script, std::uint64_t calls) {
  JobState& job = jobs_.at(script.name);
  agenda_.tally["closes accepted before they were carried out"] +=
      job.accepted < calls && job.next.call < calls ? 1 : 0;
  job.accepted = std::max(job.accepted, calls);
}

void Storage::note_made(const Script& script, std::uint64_t call) {
  for (const auto& [name, other] : jobs_) {
    if (name != script.name && !script.model.empty() && other.script->model == script.model &&
        other.next.call < other.accepted) {
      jobs_.at(script.name).predecessors.emplace(call, std::pair(&other, other.accepted));
    }
  }
}

bool Storage::idle() const {
  return std::ranges::all_of(conveyors_, [](const Conveyor& each) { return each.queue.empty(); });
}

std::uint64_t Storage::calls_done(const Script& script) const {
  return jobs_.at(script.name).next.call;
}

}  // namespace millrace::test
