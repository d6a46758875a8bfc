// Storage through aggregator 0 alone, for a file system on which several nodes could lose each other's
// writes.
#pragma once

#include "server/storage/backend/backend.hpp"

namespace millrace::server {

// `alone` is a driver whose group is this one aggregator. The result is a driver for the whole `group`, with
// aggregator 0 as the only writer and reader of every variable.
Driver single_node_driver(const AggregatorGroup& group, Driver alone);

}  // namespace millrace::server
