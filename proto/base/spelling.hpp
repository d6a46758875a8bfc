// Parses and prints settings and types as people write them. A parser's Error lists what it accepts.
#pragma once

#include <charconv>
#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "millrace/types.hpp"
#include "proto/base/closing.hpp"

namespace millrace::proto {

std::string_view trimmed(std::string_view text);
std::string lowered(std::string_view text);  // and trimmed

// Nothing, unless the whole text is one number that the type can hold.
template <class Number>
std::optional<Number> number_from(std::string_view text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc{} && end == text.end() ? std::optional(number) : std::nullopt;
}

// The index of `text` among the lower-case `names`. `what` is the kind of name, for the Error.
std::size_t choose(std::string_view text, std::span<const std::string_view> names, std::string_view what);

// "; the nearest name is 'T'", to end a message about an unknown name. Empty if there are no candidates.
std::string suggest(std::string_view name, std::span<const std::string> candidates);

std::string_view name_of(Type type);  // as in CDL: "float", "ubyte"
std::string_view name_of(Format format);
std::string_view name_of(Rearranger rearranger);
std::string_view name_of(Transport transport);
std::string_view name_of(Closing closing);

Type parse_type(std::string_view text);
Format parse_format(std::string_view text);
Rearranger parse_rearranger(std::string_view text);
Transport parse_transport(std::string_view text);
Closing parse_closing(std::string_view text);                     // background, wait
Compression parse_compression(std::string_view text);             // none, deflate[:LEVEL], zstd[:LEVEL]
std::uint64_t parse_size(std::string_view text);                  // 4096, 4MiB, 1.5 GB, 64k
std::chrono::milliseconds parse_duration(std::string_view text);  // 30 (seconds), 500ms, 2min

std::string format_size(std::uint64_t bytes);  // "4 MiB", "1.5 GiB"

}  // namespace millrace::proto
