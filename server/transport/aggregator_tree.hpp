// The links along which the sequencer's orders spread and the aggregators' reports gather. No aggregator
// talks to more than its parent and a few children, however many there are.
#pragma once

#include <optional>
#include <vector>

#include "server/transport/connection_table.hpp"

namespace millrace::server {

constexpr std::uint32_t usual_fan_out = 4;

// Aggregator 0 is the root, and has no parent.
constexpr std::uint32_t parent_of(std::uint32_t aggregator, std::uint32_t fan_out) {
  return (aggregator - 1) / fan_out;
}

// One aggregator's children. They connect to it, and are numbered from 0 here.
class AggregatorTree {
 public:
  AggregatorTree(ConnectionTable& connections, std::uint32_t index, std::uint32_t aggregators,
                 std::uint32_t fan_out);

  std::size_t children() const { return children_.size(); }

  // Returns which child is on this connection, or nothing if the sender is not a child or that child already
  // has another connection. A child's first message binds the connection to it.
  std::optional<std::size_t> recognise(const Connection& from);

  // The index of an aggregator that should have connected and has not.
  std::optional<std::uint32_t> absent_child() const;

  // Sends to every child or, if the message has a home, to the child on the way there. A child that has not
  // connected yet gets the message when it does.
  void send_down(const proto::Message& message);

  void dismiss_children();

 private:
  struct Child {
    std::uint64_t connection = 0;
    std::vector<proto::Message> unsent;
  };

  void send(Child& child, const proto::Message& message);

  ConnectionTable* connections_;
  std::uint32_t fan_out_;
  std::uint32_t first_child_;
  std::vector<Child> children_;
};

}  // namespace millrace::server
