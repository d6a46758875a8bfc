// Sends lists of plain structures between the aggregators.
#pragma once

#include <algorithm>

#include "server/system/aggregator_group.hpp"

namespace millrace::server {

// Collective. Hands `outgoing[a]` to aggregator a, and returns what each aggregator had for this one.
template <class Item>
std::vector<std::vector<Item>> hand_over(const AggregatorGroup& group,
                                         const std::vector<std::vector<Item>>& outgoing) {
  std::vector<std::string> bytes;
  for (const std::vector<Item>& items : outgoing) {
    bytes.emplace_back(reinterpret_cast<const char*>(items.data()), items.size() * sizeof(Item));
  }
  std::vector<std::vector<Item>> incoming;
  for (const std::string& each : group.all_to_all(bytes)) {
    std::vector<Item>& items = incoming.emplace_back(each.size() / sizeof(Item));
    std::ranges::copy(each, reinterpret_cast<char*>(items.data()));
  }
  return incoming;
}

}  // namespace millrace::server
