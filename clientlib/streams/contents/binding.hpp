// Checks a stream's fields against the model, and gives each its grid and its accumulators.
#pragma once

#include "clientlib/streams/contents/output_variable.hpp"
#include "clientlib/streams/stream_context.hpp"

namespace millrace::client {

// Removes the optional fields that the model does not define, and streams that have no others. Names them
// once.
void leave_out_absent_fields(std::vector<proto::StreamDefinition>& streams, const StreamContext& context);

// Collective. An Error names the line of the stream file.
std::vector<OutputVariable> bind_outputs(const proto::StreamDefinition& stream, StreamContext& context);

}  // namespace millrace::client
