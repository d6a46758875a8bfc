// Compares what a checkpoint holds with what the streams ask now, and decides field by field.
#pragma once

#include "clientlib/streams/checkpoint.hpp"

namespace millrace::client {

// Collective. Each statistic that the checkpoint has goes on, in whichever stream it stood. One that lacks
// the beginning of its stream's window is missing in that record. Throws if a statistic cannot go on because
// the model's field has changed.
void restore_streams(const CheckpointReader& checkpoint, const StreamContext& context,
                     std::deque<Stream>& streams);

}  // namespace millrace::client
