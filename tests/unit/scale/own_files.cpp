#include "tests/unit/scale/own_files.hpp"

#include <iostream>
#include <set>

#include "clientlib/core/connection/outbox.hpp"
#include "tests/unit/messages.hpp"
#include "tests/unit/simulation/node.hpp"

namespace millrace::test {
namespace {

using namespace proto;

constexpr std::uint32_t own_file_aggregators = 7;
constexpr std::uint32_t writing_ranks = 8;

// Its file has `puts` puts, and is closed in the background.
class LoneRank {
 public:
  LoneRank(Agenda& agenda, Node& home, std::uint32_t number, std::function<void()> on_accepted)
      : on_accepted_(std::move(on_accepted)),
        socket_(agenda, home, hello_of(wire::Hello::HOME, 0), nullptr,
                [this](ReliableLink::Arrival arrival) { hear(std::move(arrival)); }),
        thread_(agenda, [this] { dispatch(); }) {
    Message join = join_message(concat("rank-", number), 0, 1);
    join.body.mutable_join()->set_local(true);
    socket_.link.send(join);
    thread_.wake();
  }

  void write(int puts) {
    const FileId file{outbox_->call(create_call("/own.nc")).call};
    for (int put = 0; put < puts; ++put) {
      wire::Access access;
      access.set_values(std::string(1024, 'v'));
      outbox_->access(access);
      outbox_->call(attribute_call(file, "history", "text"));
    }
    close_ = outbox_->call(call_of(file, wire::FileAction::CLOSE, true)).call;
    thread_.wake();
  }

  JobId job() const { return job_; }

 private:
  void hear(ReliableLink::Arrival arrival) {
    if (outbox_) {
      outbox_->delivered(0, arrival.delivered.size());
    }
    for (Message& message : arrival.messages) {
      if (outbox_) {
        outbox_->on(0, std::move(message));
      } else if (message.body.has_registration()) {
        job_ = message.job;
        outbox_.emplace(job_, 0, 0, false, message.body.registration().job_limits(), 1U << 20);
      }
    }
    if (close_ && outbox_->is_accepted(*close_)) {
      close_.reset();
      on_accepted_();
    }
    thread_.wake();
  }

  void dispatch() {
    for (const client::Outgoing& each :
         outbox_ ? outbox_->take_outgoing() : std::vector<client::Outgoing>()) {
      socket_.link.send(each.message);
    }
    socket_.flush();
  }

  std::function<void()> on_accepted_;
  JobId job_{};
  std::optional<client::Outbox> outbox_;
  std::optional<std::uint64_t> close_;
  Socket socket_;
  Thread thread_;
};

// The ranks' homes are aggregators 5 and 6. Each odd rank writes when the close of the rank before it has
// returned.
class OwnFiles {
 public:
  explicit OwnFiles(std::uint64_t seed) : agenda_(seed, tally_) {
    agenda_.packets_per_break = 0;
    for (std::uint32_t index = 0; index < own_file_aggregators; ++index) {
      Agenda::running = 1 + index;
      nodes_.emplace_back(agenda_, plan_, index, nodes_);
    }
    Agenda::running = 0;
    for (std::uint32_t rank = 0; rank < writing_ranks; ++rank) {
      ranks_.emplace_back(agenda_, nodes_[first_home + rank % 2], rank,
                          [this, rank] { note_accepted(rank); });
    }
    agenda_.run_until_quiet();
  }

  // Returns the most bytes that reach an aggregator which is no home.
  std::uint64_t write(int puts) {
    std::array<std::uint64_t, 1 + own_file_aggregators> bytes{};
    agenda_.on_packet = [&](std::uint32_t, std::uint32_t to, const Packet& packet) {
      for (const Bytes& frame : packet) {
        bytes.at(to) += frame.view.size();
      }
    };
    puts_ = puts;
    closed_.clear();
    for (std::uint32_t rank = 0; rank < writing_ranks; rank += 2) {
      ranks_[rank].write(puts);
    }
    agenda_.run_until_quiet();
    agenda_.on_packet = {};
    require(closed_.size() == writing_ranks, "a close does not end");
    require(std::ranges::none_of(nodes_, &Node::has_pending_close), "a close is counted for ever");
    return *std::max_element(bytes.begin() + 1, bytes.begin() + 1 + first_home);
  }

 private:
  static constexpr std::uint32_t first_home = 5;

  bool is_closed(std::uint32_t rank) const { return closed_.contains(ranks_[rank].job()); }

  void note_accepted(std::uint32_t rank) {
    require(is_closed(rank) || std::ranges::all_of(nodes_, &Node::has_pending_close),
            "a guard could miss a close");
    if (rank % 2 == 0) {
      ranks_[rank + 1].write(puts_);
    }
  }

  // A home carries its steps out in order, at a pace of its own.
  void queue(std::uint32_t aggregator, const server::StepInput& step) {
    require(aggregator >= first_home, "aggregator ", aggregator, " has a step");
    server::StepResult result{.job = step.job, .limit = step.limit};
    bool closes = false;
    for (const auto& item : step.items) {
      const auto* const call = std::get_if<server::StepCall>(&item);
      if (call == nullptr) {
        result.answers.emplace_back(0, answer_message(step.job, 0));
      } else if (call->call->has_file_action()) {
        result.outcomes.push_back(outcome_message(step.job, call->number));
        closes = true;
      }
    }
    for (std::uint32_t rank = 1; rank < writing_ranks; rank += 2) {
      require(!closes || ranks_[rank].job() != step.job || is_closed(rank - 1),
              "a close overtakes an earlier one");
    }
    std::uint64_t& busy_until = busy_until_.at(aggregator);
    busy_until =
        std::max(busy_until, agenda_.now()) + 1 + agenda_.dice.below(aggregator == first_home ? 100000 : 100);
    agenda_.after(busy_until - agenda_.now(), [this, aggregator, result, closes] {
      if (closes) {
        closed_.insert(result.job);
      }
      nodes_[aggregator].take(result);
    });
  }

  Tally tally_;
  Agenda agenda_;
  Node::Plan plan_{.settings = {.timeout = std::chrono::hours(1)},
                   .aggregators = own_file_aggregators,
                   .fan_out = 2,
                   .queue_step = [this](std::uint32_t aggregator, const server::StepInput& step) {
                     queue(aggregator, step);
                   }};
  std::deque<Node> nodes_;
  std::deque<LoneRank> ranks_;
  std::array<std::uint64_t, own_file_aggregators> busy_until_{};
  std::set<JobId> closed_;
  int puts_ = 0;
};

}  // namespace

void check_own_files() {
  std::array<std::uint64_t, 2> most{};
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    OwnFiles files(seed);
    most = {std::max(most[0], files.write(1)), std::max(most[1], files.write(200))};
  }
  std::cout << "A file of a rank's own: another aggregator has no step, and gets " << most[0] / writing_ranks
            << " bytes for 1 put and " << most[1] / writing_ranks << " for 200\n";
  require(most[1] <= 2 * most[0], "a rank's file costs other aggregators more as it grows");
}

}  // namespace millrace::test
