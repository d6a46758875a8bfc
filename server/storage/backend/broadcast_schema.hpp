// Sends a file's definitions from aggregator 0, which alone reads them, to the other aggregators.
#pragma once

#include "proto/wire/codec.hpp"
#include "server/system/aggregator_group.hpp"

namespace millrace::server {

// Collective. Gives the other aggregators the schema that aggregator 0 has.
inline void broadcast_schema(const AggregatorGroup& group, proto::Schema& schema) {
  if (group.size() == 1) {
    return;
  }
  std::string bytes;
  group.on_first([&] { bytes = proto::encode(schema); });
  group.broadcast(bytes);
  group.together([&] {
    if (group.rank() != 0) {
      schema = proto::decode_schema(bytes);
    }
  });
}

}  // namespace millrace::server
