// Parses and prints settings and types as people write them. A parser's Error lists what it accepts.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "millrace/types.hpp"

namespace millrace::proto {

std::string_view name_of(Type type);  // as in CDL: "float", "ubyte"
std::string_view name_of(Format format);
std::string_view name_of(Rearranger rearranger);
std::string_view name_of(Transport transport);

Type parse_type(std::string_view text);
Format parse_format(std::string_view text);
Rearranger parse_rearranger(std::string_view text);
Transport parse_transport(std::string_view text);
Compression parse_compression(std::string_view text);             // none, deflate[:LEVEL], zstd[:LEVEL]
std::uint64_t parse_size(std::string_view text);                  // 4096, 4MiB, 1.5 GB, 64k
std::chrono::milliseconds parse_duration(std::string_view text);  // 30 (seconds), 500ms, 2min

std::string format_size(std::uint64_t bytes);  // "4 MiB", "1.5 GiB"

}  // namespace millrace::proto
