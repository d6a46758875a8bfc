// What one output step costs the busiest process, at two sizes: scale FEWER MORE.
// Those are numbers of aggregators, each with 100 ranks. The outboxes, links, codec, aggregators, jobs,
// blocks and sequencer are the product's own. It fails if messages or memory grow more than twofold.
#include <cmath>
#include <iomanip>
#include <iostream>

#include "tests/unit/scale/meter.hpp"
#include "tests/unit/scale/model_rank.hpp"
#include "tests/unit/scale/own_files.hpp"
#include "tests/unit/scale/steps.hpp"

namespace millrace::test {
namespace {

constexpr std::uint32_t ranks_per_aggregator = 100;

// The most of any process of a kind.
struct Costs {
  Usage aggregator;
  Usage rank;
  std::uint64_t steps = 0;
};

// As near to a square as the number of ranks allows, and never a row of tiles for each aggregator, which
// would need no rearranging.
std::uint32_t tiles_across(std::uint32_t ranks) {
  auto across = static_cast<std::uint32_t>(std::sqrt(ranks)) + 1;
  while (ranks % across != 0 || across == ranks_per_aggregator) {
    ++across;
  }
  return across;
}

class Cluster {
 public:
  Cluster(std::uint32_t aggregators, bool sidecar)
      : model_{.ranks = aggregators * ranks_per_aggregator,
               .tiles_across = tiles_across(aggregators * ranks_per_aggregator),
               .sidecar = sidecar},
        steps_(agenda_, nodes_, aggregators, sidecar),
        plan_{.settings = {.timeout = std::chrono::hours(1)},
              .aggregators = aggregators,
              .queue_step = [this](std::uint32_t index, server::StepInput work) {
                steps_.push(index, std::move(work));
              }} {
    Agenda::running = 0;
    require(aggregators + model_.ranks < usage_by_process().size(), "too many processes");
    agenda_.packets_per_break = 0;
    agenda_.most_events = UINT64_MAX;
    agenda_.on_packet = [](std::uint32_t from, std::uint32_t to, const proto::Packet& packet) {
      std::uint64_t bytes = 0;
      for (const proto::Bytes& frame : packet) {
        bytes += frame.view.size();
      }
      count_message(from, bytes);
      count_message(to, bytes);
    };
    ranks_.reserve(model_.ranks);
    for (std::uint32_t index = 0; index < aggregators; ++index) {
      Agenda::running = 1 + index;
      nodes_.emplace_back(agenda_, plan_, index, nodes_);
    }
    for (std::uint32_t rank = 0; rank < model_.ranks; ++rank) {
      Agenda::running = 1 + aggregators + rank;
      ranks_.emplace_back(std::make_unique<ModelRank>(agenda_, model_, rank, nodes_));
    }
    agenda_.run_until_quiet();
    run_on_all(&ModelRank::set_up);
  }

  Costs output_step(bool puts) {
    restart_counting();
    steps_.steps = steps_.puts = steps_.values_checked = 0;
    run_on_all([&](ModelRank& rank) { rank.write_output(records_, puts); });
    ++records_;
    constexpr std::uint64_t fields = Model::surface_fields + Model::volume_fields * Model::levels;
    require(steps_.values_checked == fields * Model::tile * Model::tile * model_.ranks, "values are missing");
    require(steps_.puts == 1 + (puts ? model_.ranks : 0), "puts are missing");
    return costs();
  }

  Costs large_attribute() {
    restart_counting();
    steps_.steps = 0;
    run_on_all(&ModelRank::set_large_attribute);
    return costs();
  }

 private:
  Costs costs() const {
    const auto processes = usage_by_process().subspan(1);
    return {.aggregator = most_of(processes.first(nodes_.size())),
            .rank = most_of(processes.subspan(nodes_.size(), model_.ranks)),
            .steps = steps_.steps};
  }

  static Usage most_of(std::span<const Usage> processes) {
    Usage most;
    for (const Usage& each : processes) {
      most = {.messages = std::max(most.messages, each.messages),
              .bytes = std::max(most.bytes, each.bytes),
              .most_held = std::max(most.most_held, each.most_held)};
    }
    return most;
  }

  void run_on_all(const std::function<void(ModelRank&)>& calls) {
    Agenda::running = 0;
    for (const std::unique_ptr<ModelRank>& rank : ranks_) {
      calls(*rank);
    }
    agenda_.run_until_quiet();
    Agenda::running = 0;
    require(std::ranges::all_of(ranks_, &ModelRank::has_synced), "a sync does not end");
  }

  Tally tally_;
  Agenda agenda_{1, tally_};
  Model model_;
  std::deque<Node> nodes_;
  Steps steps_;
  Node::Plan plan_;
  std::vector<std::unique_ptr<ModelRank>> ranks_;
  std::uint64_t records_ = 0;
};

// Returns whether messages and memory stay within twice.
bool compare(std::string_view who, const Usage& small, const Usage& large) {
  const auto print = [](std::string_view what, std::uint64_t from, std::uint64_t to) {
    std::cout << "  " << what << ' ' << from << " to " << to << " (" << std::fixed << std::setprecision(2)
              << static_cast<double>(to) / static_cast<double>(from) << "x)";
  };
  std::cout << "  " << std::left << std::setw(20) << who;
  print("messages", small.messages, large.messages);
  print("bytes", small.bytes, large.bytes);
  print("memory", small.most_held, large.most_held);
  std::cout << '\n';
  return large.messages <= 2 * small.messages && large.most_held <= 2 * small.most_held;
}

enum Action : std::uint8_t { output, attribute, output_with_puts };
constexpr std::array action_names{"an output step", "an attribute of 64 KiB",
                                  "an output step with a put from every rank"};

std::array<Costs, action_names.size()> measure(std::uint32_t aggregators, bool sidecar) {
  Cluster cluster(aggregators, sidecar);
  return {cluster.output_step(false), cluster.large_attribute(), cluster.output_step(true)};
}

bool scales(std::uint32_t fewer, std::uint32_t more, bool sidecar) {
  const std::array small = measure(fewer, sidecar);
  const std::array large = measure(more, sidecar);
  bool holds = true;
  for (const Action action : {output, attribute, output_with_puts}) {
    std::cout << (sidecar ? "An aggregator on each node, " : "I/O nodes, ") << action_names.at(action) << ": "
              << small.at(action).steps << " and " << large.at(action).steps << " server steps\n";
    const bool ranks_hold = compare("any rank", small.at(action).rank, large.at(action).rank);
    const bool aggregators_hold =
        compare("any aggregator", small.at(action).aggregator, large.at(action).aggregator);
    // The values of all puts go through aggregator 0, within the eighth of its memory that is for them.
    const bool puts_fit = large.at(action).aggregator.most_held <=
                          large[output].aggregator.most_held + server::Settings().memory / 8;
    const bool puts_hold =
        puts_fit && large.at(action).aggregator.messages <= 2 * small.at(action).aggregator.messages;
    holds = holds && (action == output_with_puts ? puts_hold : ranks_hold && aggregators_hold);
  }
  std::cout.flush();
  return holds;
}

}  // namespace
}  // namespace millrace::test

int main(int argc, char** argv) try {
  using millrace::test::scales;
  const auto fewer = static_cast<std::uint32_t>(argc > 2 ? std::stoul(argv[1]) : 100);
  const auto more = static_cast<std::uint32_t>(argc > 2 ? std::stoul(argv[2]) : 1000);
  millrace::test::check_own_files();
  const bool beside_ranks = scales(fewer, more, true);
  return scales(fewer, more, false) && beside_ranks ? 0 : 1;
} catch (const std::exception& error) {
  std::cout << error.what() << '\n';
  return 1;
}
