// Checks the structure of a classic header before PnetCDF reads it.
#pragma once

#include <string_view>

#include "proto/model/schema.hpp"
#include "server/system/descriptor.hpp"

namespace millrace::server::classic {

// Walks through the header, and throws if it is cut short or breaks the grammar of the format. PnetCDF cannot
// be left to do that: it reads zeros past the end of a file, and allocates whatever a count asks for. Returns
// the record dimension, if there is one.
std::optional<proto::Dimension> check_outline(const Descriptor& file, Format format, std::string_view name);

// Throws if the file has fewer than the `needed` of the bytes that its header has `described`.
void check_length(const Descriptor& file, std::uint64_t needed, std::uint64_t described,
                  std::string_view name);

}  // namespace millrace::server::classic
