// Recognises a file's format from its first bytes.
#pragma once

#include <string_view>

#include "millrace/types.hpp"
#include "server/system/descriptor.hpp"

namespace millrace::server {

// The format that the file's signature announces. Throws, saying what the file is instead, if it has none.
Format recognise_format(const Descriptor& file, std::string_view name);

}  // namespace millrace::server
