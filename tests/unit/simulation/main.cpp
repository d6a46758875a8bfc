// A whole server and its jobs in one thread, replayed from a seed: simulation [SEEDS [FIRST]].
// The outboxes, links, codec, aggregators, jobs, blocks and sequencer are the product's own.
#include <algorithm>
#include <iostream>

#include "tests/unit/simulation/rank.hpp"

namespace millrace::test {
namespace {

using State = Rank::State;

std::vector<Script> random_scripts(Dice& dice) {
  std::vector<Script> scripts;
  for (int left = dice.pick({1, 1, 2, 3}); left > 0; --left) {
    scripts.emplace_back(dice, "job" + std::to_string(scripts.size()));
  }
  return scripts;
}

class World {
 public:
  World(std::uint64_t seed, Tally& tally) : agenda_(seed, tally) {
    for (std::uint32_t index = 0; index < aggregators_; ++index) {
      nodes_.emplace_back(agenda_, plan_, index, nodes_);
    }
    for (const Script& script : scripts_) {
      std::deque<Rank>& ranks = jobs_.emplace_back();
      for (std::uint32_t rank = 0; rank < script.ranks; ++rank) {
        ranks.emplace_back(agenda_, script, rank, nodes_, *storage_);
      }
    }
    agenda_.tally["servers with over 32 aggregators"] += aggregators_ > 32 ? 1 : 0;
    if (stopped_) {
      agenda_.after(dice_.below(50000), [this] { nodes_[dice_.below(aggregators_)].stop(); });
    }
  }
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World() { storage_.reset(); }  // its steps hold memory of the nodes

  // Each remedy comes only when nothing can happen without it, and only for a job that has a reason to wait.
  std::uint64_t run() {
    settle();
    for (std::size_t job = 0; job < jobs_.size(); ++job) {
      const bool joining = any_is(job, State::joining) || any_is(job, State::refused);
      require(joining || any_is(job, State::asleep) || any_is(job, State::dead) || is_over(job),
              "deadlock in ", scripts_[job].name, stalls());
    }
    while (for_any_rank(&Rank::wake_up) || for_any_rank(&Rank::be_missed)) {
      settle();
    }
    for (std::size_t job = 0; job < jobs_.size(); ++job) {
      if (any_is(job, State::refused) || any_is(job, State::dead)) {
        nodes_[0].let_an_hour_pass();
        do {
          settle();
        } while (for_any_rank(&Rank::wake_up) || for_any_rank(&Rank::be_missed));
      }
    }
    for (std::size_t job = 0; job < jobs_.size(); ++job) {
      require(is_over(job), "deadlock in ", scripts_[job].name, stalls());
      judge(job);
    }
    require(stalls().empty() && storage_->idle(), "a job outlives its ranks", stalls());
    nodes_.back().stop();
    settle();
    std::ranges::for_each(nodes_, &Node::check_clean_exit);
    return agenda_.now();
  }

 private:
  // Pings come only after a loss: whatever else waits for one would wait for half a second in the product.
  void settle() {
    agenda_.run_until_quiet();
    const std::uint64_t packets_per_break = agenda_.packets_per_break;
    for (int pings = 2, rounds = 0; pings > 0 && packets_per_break > 0; --pings) {
      // Among many links, some ping is lost in nearly every round. So in the end the connections hold.
      agenda_.packets_per_break = ++rounds > 100 ? 0 : packets_per_break;
      std::ranges::for_each(nodes_, &Node::ping);
      for (std::deque<Rank>& ranks : jobs_) {
        std::ranges::for_each(ranks, &Rank::ping);
      }
      agenda_.run_until_quiet();
      pings = std::exchange(agenda_.packets_were_lost, false) ? 3 : pings;
    }
    agenda_.packets_per_break = packets_per_break;
  }

  bool for_any_rank(bool (Rank::*act)()) {
    return std::ranges::any_of(jobs_,
                               [&](std::deque<Rank>& ranks) { return std::ranges::any_of(ranks, act); });
  }

  bool any_is(std::size_t job, State state) const {
    return std::ranges::count(jobs_[job], state, &Rank::state) > 0;
  }
  bool is_over(std::size_t job) const { return std::ranges::all_of(jobs_[job], &Rank::is_gone); }

  std::string stalls() const {
    std::string text;
    for (const Node& node : nodes_) {
      text += node.stalls();
    }
    return text;
  }

  void judge(std::size_t job) {
    const Script& script = scripts_[job];
    const std::uint64_t done = storage_->calls_done(script);
    require(done >= storage_->calls_accepted(script), "a close that was accepted is not carried out");
    std::vector<std::uint32_t> culprits;
    const Rank* witness = nullptr;
    for (std::uint32_t number = 0; number < script.ranks; ++number) {
      const Rank& rank = jobs_[job][number];
      if (script.fates[number].kind > Fate::Kind::sleeps) {
        culprits.push_back(number);
      }
      if (rank.verdict()) {
        witness = witness != nullptr ? witness : &rank;
        require(rank.verdict() == witness->verdict(), "one rank is told '", *rank.verdict(),
                "' and another '", *witness->verdict(), "'");
        require(rank.concluded() == witness->concluded(), "a call has an outcome on some ranks only");
      }
    }
    const std::string error = witness != nullptr ? *witness->verdict() : "";
    require(witness == nullptr || error.empty() == (done > script.calls.size()), "ranks are told '", error,
            "' after ", done, " of ", script.calls.size() + 1, " calls");
    ++agenda_.tally[done > script.calls.size() ? "jobs completed" : "jobs cut short"];
    const bool bad_map = std::ranges::any_of(script.operations, [](const Operation& each) {
      return each.kind == Operation::Kind::decompose && each.fails;
    });
    if (stopped_ || bad_map || any_is(job, State::refused) || culprits.size() > 1) {
      return;
    }
    if (culprits.empty()) {
      require(done > script.calls.size(), script.name, " fails for no fault of its own: ", error);
      return;
    }
    require(error.empty() || error.find(proto::concat("rank ", culprits[0])) != std::string::npos, "'", error,
            "' does not name rank ", culprits[0]);
    require(done >= jobs_[job][culprits[0]].calls_delivered(), "calls that had arrived whole are lost");
  }

  Agenda agenda_;
  Dice& dice_ = agenda_.dice;
  std::uint32_t aggregators_ = dice_.between(1, dice_.one_in(8) ? dice_.pick({20U, 64U}) : 4U);
  bool stopped_ = dice_.one_in(15);
  std::vector<Script> scripts_ = random_scripts(dice_);
  std::optional<Storage> storage_{
      std::in_place, agenda_, aggregators_, scripts_,
      [this](std::uint32_t index, server::StepResult done) { nodes_[index].take(std::move(done)); }};
  // Budgets below the least that a user may set make small arrays take many rounds.
  Node::Plan plan_{.settings = {.memory = dice_.pick<std::uint64_t>({4096, 16384, 65536, 1U << 20}),
                                .jobs = dice_.pick<std::uint32_t>({1, 2, 3, 3, 8}),
                                .timeout = std::chrono::hours(1000)},
                   .aggregators = aggregators_,
                   .fan_out = aggregators_ <= 4 ? dice_.pick({1U, 2U, 4U}) : server::usual_fan_out,
                   .queue_step = [this](std::uint32_t index, server::StepInput work) {
                     storage_->push(index, std::move(work));
                   }};
  std::deque<Node> nodes_;
  std::deque<std::deque<Rank>> jobs_;
};

int simulate(std::uint64_t seeds, std::uint64_t first) {
  Tally tally;
  int failures = 0;
  std::uint64_t seed = first;
  for (; seed < first + seeds && failures < 5; ++seed) {
    try {
      const std::uint64_t ended = World(seed, tally).run();
      Tally unused;
      require(seed > first || World(seed, unused).run() == ended, "the run does not replay");
    } catch (const std::exception& error) {
      std::cout << "seed " << seed << ": " << error.what() << std::endl;
      ++failures;
    }
  }
  for (const auto& [situation, count] : tally) {
    std::cout << count << '\t' << situation << '\n';
  }
  std::cout << failures << " of " << seed - first << " seeds failed\n";
  return failures == 0 ? 0 : 1;
}

}  // namespace
}  // namespace millrace::test

int main(int argc, char** argv) {
  return millrace::test::simulate(
      argc > 1 ? std::stoull(argv[1]) : millrace::test::number_from_environment("MILLRACE_TEST_SEEDS", 1000),
      argc > 2 ? std::stoull(argv[2]) : 0);
}
