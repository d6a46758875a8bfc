// Only aggregator 0 reads a file's definitions.
#pragma once

#include "proto/codec.hpp"
#include "server/team.hpp"

namespace millrace::server {

// Collective. Gives the other aggregators the schema that aggregator 0 has.
inline void share_schema(const Team& team, proto::Schema& schema) {
  if (team.size() == 1) {
    return;
  }
  std::string bytes;
  team.on_first([&] { bytes = proto::encode(schema); });
  team.broadcast(bytes);
  team.together([&] {
    if (team.rank() != 0) {
      schema = proto::decode_schema(bytes);
    }
  });
}

}  // namespace millrace::server
