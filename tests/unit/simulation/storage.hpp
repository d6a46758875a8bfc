// Stands in for every aggregator's conveyor and executor, with files in memory. It checks each step: its
// place in the order, and every byte that it brings.
#pragma once

#include "server/steps/step_input.hpp"
#include "tests/unit/simulation/agenda.hpp"
#include "tests/unit/simulation/script.hpp"

namespace millrace::test {

class Storage {
 public:
  using Listener = std::function<void(std::uint32_t aggregator, server::StepResult)>;

  Storage(Agenda& agenda, std::uint32_t aggregators, const std::vector<Script>& scripts, Listener listener);

  void push(std::uint32_t aggregator, server::StepInput work);

  // A rank has heard that the server accepts these calls, or rank 0 has made a write, a sync or a close. That
  // must be carried out after those that were accepted in the model's other jobs.
  void note_accepted(const Script& script, std::uint64_t calls);
  void note_made(const Script& script, std::uint64_t call);
  std::uint64_t calls_accepted(const Script& script) const { return jobs_.at(script.name).accepted; }

  bool idle() const;
  std::uint64_t calls_done(const Script& script) const;

 private:
  using File = std::map<std::pair<proto::VariableId, std::uint64_t>, std::string>;

  struct Conveyor {
    Conveyor(Agenda& agenda, std::function<void()> turn) : thread(agenda, std::move(turn)) {}

    Thread thread;
    std::deque<server::StepInput> queue;
    std::size_t pushed = 0;
  };
  struct JobState {
    const Script* script = nullptr;
    proto::Position next;
    std::map<proto::FileId, File> files;
    bool over = false;
    std::uint64_t accepted = 0;
    std::multimap<std::uint64_t, std::pair<const JobState*, std::uint64_t>> predecessors;  // by call
  };
  class Step;

  void turn(std::uint32_t aggregator);

  Agenda& agenda_;
  Listener listener_;
  std::deque<Conveyor> conveyors_;
  std::vector<std::string> order_;  // of the steps, as the first aggregator to get each saw it
  std::size_t steps_done_ = 0;      // by the fastest
  std::map<std::string, JobState> jobs_;
};

}  // namespace millrace::test
