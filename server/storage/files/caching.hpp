// What the aggregators may assume of each other's writes to one file system.
#pragma once

#include <cstdint>

#include "server/system/descriptor.hpp"

namespace millrace::server {

enum class Caching : std::uint8_t {
  shared,    // all aggregators use one mount of one machine, so each sees the others' writes at once
  separate,  // a node sees another's writes once those are flushed and it has dropped its own cache
  unsafe,    // even that fails, so only aggregator 0 opens a file
};

// Makes this node's next read of the file go to the file system's servers. That holds only where
// known_cache_fault() and the cache probe find nothing.
void drop_cache(const Descriptor& file);

}  // namespace millrace::server
