// Reads a stream's `fields`, with the keys that they take from the stream.
#pragma once

#include "proto/streams/stream_definition.hpp"
#include "server/streams/table_reader.hpp"

namespace millrace::server {

// Needs the stream's times and format.
void read_variables(const TableReader& keys, proto::StreamDefinition& stream);

}  // namespace millrace::server
