// Reads the stream files and weight files that a job names.
#pragma once

#include <memory>
#include <string>

#include "server/regrid/weights.hpp"
#include "server/steps/step_context.hpp"

namespace millrace::server {

// Both are collective, and throw the same Error everywhere.

// Returns the payload of the call's outcome.
std::string inspect(const StepContext& context, const wire::Inspect& call);

std::shared_ptr<Weights> load_weights(const StepContext& context, const wire::LoadWeights& call,
                                      std::uint64_t most_bytes);

}  // namespace millrace::server
