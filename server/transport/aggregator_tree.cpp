#include "server/transport/aggregator_tree.hpp"

#include <algorithm>
#include <utility>

namespace millrace::server {

AggregatorTree::AggregatorTree(ConnectionTable& connections, std::uint32_t index, std::uint32_t aggregators,
                               std::uint32_t fan_out)
    : connections_(&connections),
      fan_out_(fan_out),
      first_child_(index * fan_out + 1),
      children_(std::min(fan_out, aggregators - std::min(aggregators, first_child_))) {}

std::optional<std::size_t> AggregatorTree::recognise(const Connection& from) {
  if (from.hello.rank() < first_child_ || from.hello.rank() - first_child_ >= children_.size()) {
    return std::nullopt;
  }
  const std::size_t number = from.hello.rank() - first_child_;
  Child& child = children_[number];
  if (child.connection == 0) {
    child.connection = from.number;
    for (const proto::Message& message : std::exchange(child.unsent, {})) {
      send(child, message);
    }
  }
  return child.connection == from.number ? std::optional(number) : std::nullopt;
}

std::optional<std::uint32_t> AggregatorTree::absent_child() const {
  const auto absent = std::ranges::find(children_, 0U, &Child::connection);
  return absent == children_.end()
             ? std::nullopt
             : std::optional<std::uint32_t>(first_child_ + (absent - children_.begin()));
}

void AggregatorTree::send(Child& child, const proto::Message& message) {
  if (child.connection == 0) {
    child.unsent.push_back(message);
  } else {
    connections_->send(child.connection, message);
  }
}

void AggregatorTree::send_down(const proto::Message& message) {
  if (!message.home) {
    for (Child& child : children_) {
      send(child, message);
    }
    return;
  }
  std::uint32_t ancestor = *message.home;
  while (ancestor >= first_child_ + fan_out_) {
    ancestor = parent_of(ancestor, fan_out_);
  }
  if (ancestor >= first_child_ && ancestor - first_child_ < children_.size()) {
    send(children_[ancestor - first_child_], message);
  }
}

void AggregatorTree::dismiss_children() {
  for (const Child& child : children_) {
    connections_->dismiss(child.connection);
  }
}

}  // namespace millrace::server
