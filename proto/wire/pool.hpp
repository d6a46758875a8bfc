// Numbers by key, which the ranks of a job combine through the server.
#pragma once

#include <algorithm>
#include <map>

#include "proto/wire/messages.hpp"

namespace millrace::proto {

using Pooled = std::map<std::uint64_t, std::uint64_t>;

inline void add_to_part(wire::PoolPart& part, const Pooled::value_type& entry) {
  part.add_keys(entry.first);
  part.add_numbers(entry.second);
}

inline void combine(Pooled& all, const wire::PoolPart& part, bool joins_bits) {
  for (int i = 0; i < std::min(part.keys_size(), part.numbers_size()); ++i) {
    std::uint64_t& number = all[part.keys(i)];
    number = joins_bits ? number | part.numbers(i) : std::max(number, part.numbers(i));
  }
}

}  // namespace millrace::proto
