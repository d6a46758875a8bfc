// Stands in for MPI and storage on all aggregators. It checks every value, and counts the messages between
// two aggregators that the product's routes and its plan of writers call for.
#pragma once

#include <deque>

#include "tests/unit/maps.hpp"
#include "tests/unit/simulation/node.hpp"

namespace millrace::test {

class Steps {
 public:
  Steps(Agenda& agenda, std::deque<Node>& nodes, std::uint32_t aggregators, bool sidecar)
      : agenda_(agenda), nodes_(nodes), queues_(aggregators), sidecar_(sidecar) {}

  void push(std::uint32_t aggregator, server::StepInput work);

  std::uint64_t steps = 0;
  std::uint64_t puts = 0;
  std::uint64_t values_checked = 0;

 private:
  void run();
  void decompose(std::vector<server::StepInput>& works, std::size_t item,
                 std::vector<server::StepResult>& done) const;
  void write(const std::vector<server::StepInput>& works, const std::vector<std::size_t>& items);

  Agenda& agenda_;
  std::deque<Node>& nodes_;
  std::vector<std::deque<server::StepInput>> queues_;
  bool sidecar_;
  std::size_t entered_ = 0;  // aggregators whose queue is not empty
};

}  // namespace millrace::test
