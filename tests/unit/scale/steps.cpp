#include "tests/unit/scale/steps.hpp"

#include <set>

#include "server/rearrange/map_registration.hpp"
#include "server/rearrange/writers.hpp"
#include "server/sequencer/budget.hpp"
#include "server/storage/file_systems/stripes.hpp"
#include "tests/unit/messages.hpp"
#include "tests/unit/scale/meter.hpp"

namespace millrace::test {
namespace {

using namespace proto;
using namespace server;

constexpr std::uint64_t step_ticks = 20000;  // twice the spread of the ranks' calls

// One direction of one AggregatorGroup::exchange, as one aggregator sees it.
class Parcels {
 public:
  void add(std::uint32_t peer, std::uint64_t bytes) {
    if (bytes >= AggregatorGroup::least_own_message) {
      large_.push_back(bytes);
    } else {
      small_[peer] += bytes;
    }
  }

  void count_for(std::uint32_t process) const {
    for (const std::uint64_t bytes : large_) {
      count_message(process, bytes);
    }
    for (const auto& [peer, bytes] : small_) {
      count_message(process, bytes);
    }
  }

 private:
  std::vector<std::uint64_t> large_;
  std::map<std::uint32_t, std::uint64_t> small_;
};

Traffic traffic_of(const std::vector<std::vector<Segment>>& by_home, bool homes_are_near) {
  Traffic traffic{.homes_are_near = homes_are_near};
  std::vector<std::set<std::uint32_t>> senders(by_home.size());
  for (std::uint32_t home = 0; home < by_home.size(); ++home) {
    std::set<std::uint32_t> own;
    for (const Segment& segment : by_home[home]) {
      own.insert(segment.rank);
      senders[segment.owner].insert(segment.rank);
      traffic.most_senders = std::max(traffic.most_senders, senders[segment.owner].size());
      traffic.elements += segment.cells.size();
      traffic.elements_away += segment.owner == home ? 0 : segment.cells.size();
    }
    traffic.most_own_ranks = std::max(traffic.most_own_ranks, own.size());
  }
  return traffic;
}

void count_exchange(std::span<const RecordPlacement> placements, std::uint32_t aggregator,
                    std::uint32_t aggregators, std::uint32_t process) {
  for (const ExchangePass& pass :
       plan_passes(placements, aggregator, aggregators, MemoryPlan(Settings().memory).exchange, 0)) {
    std::array<Parcels, 2> directions;
    for (const Move& move : pass.moves) {
      const bool sends = move.owner == aggregator;
      if (move.travels()) {
        directions.at(sends ? 0 : 1)
            .add(sends ? move.writer : move.owner, move.elements.size() * sizeof(double));
      }
    }
    directions[0].count_for(process);
    directions[1].count_for(process);
  }
}

}  // namespace

void Steps::push(std::uint32_t aggregator, StepInput work) {
  queues_[aggregator].push_back(std::move(work));
  if (queues_[aggregator].size() == 1 && ++entered_ == queues_.size()) {
    agenda_.after(step_ticks, [this] { run(); });
  }
}

void Steps::decompose(std::vector<StepInput>& works, std::size_t item, std::vector<StepResult>& done) const {
  const StepCall& first = std::get<StepCall>(works[0].items[item]);
  const Shape shape = wire::from_wire(first.call->decompose().shape());
  const Shares shares(shape, works.size(), works[0].job_limits.round_elements());
  std::vector<std::vector<Segment>> by_home;
  std::vector<Route::MapSegments> surveys;
  for (std::uint32_t home = 0; home < works.size(); ++home) {
    by_home.push_back(std::move(std::get<StepCall>(works[home].items[item]).segments));
    Agenda::running = nodes_[home].process();
    Route::MapSegments survey;
    survey.from_homes.resize(works.size());
    survey.to_owners.resize(works.size());
    Agenda::running = 0;
    surveys.push_back(std::move(survey));
  }
  const bool subset = prefers_subset(traffic_of(by_home, sidecar_));
  for (std::uint32_t home = 0; home < works.size(); ++home) {
    for (const Segment& segment : by_home[home]) {
      surveys[home].to_owners[segment.owner].push_back(segment);
      Agenda::running = nodes_[segment.owner].process();
      surveys[segment.owner].from_homes[home].push_back(segment);
      Agenda::running = 0;
    }
  }
  Routes routes;
  std::array<std::uint64_t, 2> peak{};
  for (std::uint32_t aggregator = 0; aggregator < works.size(); ++aggregator) {
    Agenda::running = nodes_[aggregator].process();
    const auto route = std::make_shared<Route>(shape, shares, aggregator, std::move(surveys[aggregator]),
                                               subset ? Route::Kind::subset : Route::Kind::box);
    Agenda::running = 0;
    peak = {std::max(peak[0], route->peak_elements()[0]), std::max(peak[1], route->peak_elements()[1])};
    routes.push_back(route);
  }
  for (std::uint32_t aggregator = 0; aggregator < works.size(); ++aggregator) {
    routes[aggregator]->settle(peak, std::nullopt);
    done[aggregator].routes.emplace_back(DecompositionId{first.number}, routes[aggregator]);
    done[aggregator].outcomes.push_back(outcome_message(works[0].job, first.number, subset));
  }
}

// The fields lie one after another in a classic file.
void Steps::write(const std::vector<StepInput>& works, const std::vector<std::size_t>& items) {
  std::vector<std::array<Parcels, 2>> relays(works.size());
  std::vector<RecordPlacement> placements;
  std::uint64_t origin = 0;
  for (const std::size_t item : items) {
    std::vector<Block*> blocks;
    for (const StepInput& work : works) {
      Block& block = *blocks.emplace_back(std::get<StepCall>(work.items[item]).run.blocks.at(0).get());
      for (std::size_t direction = 0; direction < 2; ++direction) {
        for (const Route::Relay& each : direction == 0 ? block.plan().owners : block.plan().homes) {
          relays[blocks.size() - 1].at(direction).add(each.peer, each.elements * sizeof(double));
        }
      }
    }
    relay(blocks, Towards::owners);
    for (const Block* block : blocks) {
      const Range elements = block->route()->block(0);
      std::vector<double> values(elements.size());
      block->assemble(elements.begin, elements.size(), reinterpret_cast<std::byte*>(values.data()));
      for (std::uint64_t i = 0; i < values.size(); ++i, ++values_checked) {
        require(values[i] == static_cast<double>(elements.begin + i), "a wrong value is stored");
      }
    }
    const Shares& shares = blocks[0]->route()->shares();
    placements.push_back({.layout = {.origin = origin, .unit = default_stripe_size},
                          .width = sizeof(double),
                          .shares = &shares});
    origin += shares.elements() * sizeof(double);
  }
  for (std::uint32_t aggregator = 0; aggregator < works.size(); ++aggregator) {
    const std::uint32_t process = nodes_[aggregator].process();
    relays[aggregator][0].count_for(process);
    relays[aggregator][1].count_for(process);
    count_exchange(placements, aggregator, works.size(), process);
  }
}

void Steps::run() {
  Agenda::running = 0;
  ++steps;
  std::vector<StepInput> works;
  entered_ = 0;
  for (std::deque<StepInput>& queue : queues_) {
    works.push_back(std::move(queue.front()));
    queue.pop_front();
    entered_ += queue.empty() ? 0 : 1;
  }
  const JobId job = works[0].job;
  std::vector<StepResult> done(works.size(), {.job = job, .limit = works[0].limit});
  std::vector<std::size_t> writes;
  for (std::size_t item = 0; item < works[0].items.size(); ++item) {
    const auto* task = std::get_if<StepCall>(&works[0].items[item]);
    if (task == nullptr) {
      for (const wire::Access* put : parts_of(std::get<wire::Access>(works[0].items[item]))) {
        done[0].answers.emplace_back(put->home(), answer_message(job, put->rank()));
        ++puts;
      }
    } else if (task->call->has_decompose()) {
      decompose(works, item, done);
    } else if (task->call->has_transfer()) {
      writes.push_back(item);
    } else if (task->call->has_file_action()) {
      for (StepResult& each : done) {
        each.outcomes.push_back(outcome_message(job, task->number));
      }
    }
  }
  write(works, writes);
  for (std::uint32_t aggregator = 0; aggregator < done.size(); ++aggregator) {
    nodes_[aggregator].take(std::move(done[aggregator]));
  }
  if (entered_ == queues_.size()) {
    agenda_.after(step_ticks, [this] { run(); });
  }
}

}  // namespace millrace::test
