// Messages between aggregator 0 and each of the others.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "server/system/aggregator_group.hpp"

namespace millrace::server::hdf5 {

// Not collective: only the sender and the receiver take part.
void send(const AggregatorGroup& group, std::uint32_t to, std::span<std::byte> bytes);
void receive(const AggregatorGroup& group, std::uint32_t from, std::span<std::byte> bytes);

// Collective. Gives aggregator 0 every aggregator's message, and the others nothing. `sizes` has the size of
// each aggregator's message.
std::vector<std::string> gather(const AggregatorGroup& group, std::string mine,
                                std::span<const std::uint64_t> sizes);

}  // namespace millrace::server::hdf5
