#pragma once

#include <memory>

#include "server/jobs/slot.hpp"

namespace millrace::server {

// The staging buffer that a rank offers; null if it offers none or this process cannot reach it.
std::shared_ptr<const Window> open_window(const proto::Hello& hello);

}  // namespace millrace::server
