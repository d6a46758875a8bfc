// Lists, compares, renames and removes the files of a stream's series, which the ranks cannot reach.
#pragma once

#include <string>

#include "server/steps/step_context.hpp"

namespace millrace::server {

// Collective, and throws the same Error everywhere. Returns the payload of the call's outcome.
std::string act_on_series(const StepContext& context, const wire::SeriesAction& call);

}  // namespace millrace::server
