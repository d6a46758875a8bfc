// A directory as one process sees it, so that a model and its server can tell whether they mean the same one.
#pragma once

#include <optional>
#include <string>

#include "proto/wire/values.pb.h"

namespace millrace::proto {

using wire::SeenDirectory;

// Nothing if this process finds nothing there.
std::optional<SeenDirectory> see_directory(const std::string& path);

// Whether this process finds that same directory at its path.
bool is_seen_here(const SeenDirectory& directory);

}  // namespace millrace::proto
