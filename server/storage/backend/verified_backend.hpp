// The `verify` setting: reads back and checks everything that is written.
#pragma once

#include <memory>
#include <string>

#include "server/storage/backend/backend.hpp"

namespace millrace::server {

// A backend that reads every write back, on the next aggregator, and throws unless the checksums agree.
// Variables that are rounded on their way to the file are compared after the same rounding.
std::unique_ptr<FormatBackend> verified(std::unique_ptr<FormatBackend> backend, const AggregatorGroup& group,
                                        const proto::Schema& schema, std::string name,
                                        std::uint64_t scratch_bytes);

}  // namespace millrace::server
