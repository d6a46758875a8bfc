#include "proto/base/spelling.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <iomanip>
#include <map>
#include <numeric>
#include <vector>

#include "proto/base/errors.hpp"

namespace millrace::proto {
namespace {

constexpr std::array<std::string_view, 12> type_names{"byte",  "char",   "short",  "int",
                                                      "float", "double", "ubyte",  "ushort",
                                                      "uint",  "int64",  "uint64", "string"};
constexpr std::array<std::string_view, 5> format_names{"cdf1", "cdf2", "cdf5", "netcdf4", "netcdf4-classic"};
constexpr std::array<std::string_view, 3> rearranger_names{"auto", "box", "subset"};
constexpr std::array<std::string_view, 4> transport_names{"auto", "ipc", "tcp", "shm"};
constexpr std::array<std::string_view, 6> closing_names{"background",          "wait",           "unguarded",
                                                        "several-executables", "unknown-launch", "by-call"};
constexpr std::array<std::string_view, 3> codec_names{"none", "deflate", "zstd"};

using Units = std::map<std::string_view, double>;  // their factors, by their names

double quantity(std::string_view text, const Units& units, std::string_view expected) {
  const std::string_view digits = trimmed(text);
  double number = -1;
  const char* end = std::from_chars(digits.begin(), digits.end(), number, std::chars_format::fixed).ptr;
  const auto unit = units.find(lowered({end, digits.end()}));
  if (unit == units.end() || !(number >= 0 && number * unit->second < 0x1p62)) {
    fail(ErrorCode::invalid, "'", text, "' is not ", expected);
  }
  return number * unit->second;
}

// The fewest characters to insert, delete or replace to turn one text into the other.
std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0];
    ++row[0];
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replacing = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replacing, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n\f\v";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

std::string lowered(std::string_view text) {
  std::string result(trimmed(text));
  std::transform(result.begin(), result.end(), result.begin(),
                 [](unsigned char c) { return std::tolower(c); });
  return result;
}

std::size_t choose(std::string_view text, std::span<const std::string_view> names, std::string_view what) {
  const auto found = std::find(names.begin(), names.end(), lowered(text));
  if (found == names.end()) {
    fail(ErrorCode::invalid, "'", text, "' is not a ", what, "; choose from ", joined(names, ", "));
  }
  return static_cast<std::size_t>(found - names.begin());
}

std::string suggest(std::string_view name, std::span<const std::string> candidates) {
  const std::string wanted = lowered(name.substr(0, 64));
  const auto nearest = std::ranges::min_element(candidates, {}, [&](const std::string& candidate) {
    return edit_distance(wanted, lowered(std::string_view(candidate).substr(0, 64)));
  });
  return nearest == candidates.end() ? "" : "; the nearest name is '" + *nearest + "'";
}

std::string_view name_of(Type type) {
  return type_names.at(static_cast<std::size_t>(type) - 1);
}
std::string_view name_of(Format format) {
  return format_names.at(static_cast<std::size_t>(format));
}
std::string_view name_of(Rearranger rearranger) {
  return rearranger_names.at(static_cast<std::size_t>(rearranger));
}
std::string_view name_of(Transport transport) {
  return transport_names.at(static_cast<std::size_t>(transport));
}

std::string_view name_of(Closing closing) {
  return closing_names.at(static_cast<std::size_t>(closing));
}

Closing parse_closing(std::string_view text) {
  return static_cast<Closing>(choose(text, std::span(closing_names).first(2), "way to close"));
}

Type parse_type(std::string_view text) {
  return static_cast<Type>(choose(text, type_names, "type") + 1);
}
Format parse_format(std::string_view text) {
  return static_cast<Format>(choose(text, format_names, "format"));
}

Rearranger parse_rearranger(std::string_view text) {
  return static_cast<Rearranger>(choose(text, rearranger_names, "rearranger"));
}

Transport parse_transport(std::string_view text) {
  return static_cast<Transport>(choose(text, transport_names, "transport"));
}

Compression parse_compression(std::string_view text) {
  const std::size_t colon = text.find(':');
  const auto codec = static_cast<Codec>(choose(text.substr(0, colon), codec_names, "compression"));
  Compression compression = codec == Codec::deflate ? deflate()
                            : codec == Codec::zstd  ? zstd()
                                                    : Compression{};
  if (colon != std::string_view::npos) {
    const std::optional<int> level = number_from<int>(trimmed(text.substr(colon + 1)));
    if (codec == Codec::none || !level) {
      fail(ErrorCode::invalid, "'", text, "' is not a compression such as deflate:1 or zstd:3");
    }
    compression.level = *level;
  }
  return compression;
}

std::uint64_t parse_size(std::string_view text) {
  const Units units{{"", 1},       {"b", 1},        {"k", 0x1p10},   {"kib", 0x1p10}, {"kb", 1e3},
                    {"m", 0x1p20}, {"mib", 0x1p20}, {"mb", 1e6},     {"g", 0x1p30},   {"gib", 0x1p30},
                    {"gb", 1e9},   {"t", 0x1p40},   {"tib", 0x1p40}, {"tb", 1e12}};
  return static_cast<std::uint64_t>(quantity(text, units, "a size such as 4096, 64KiB or 1.5GiB"));
}

std::chrono::milliseconds parse_duration(std::string_view text) {
  const Units units{{"", 1e3}, {"ms", 1}, {"s", 1e3}, {"m", 6e4}, {"min", 6e4}, {"h", 36e5}};
  constexpr double ten_years = 3.2e11;  // longer than any run, and safe to add to a clock
  const double milliseconds = quantity(text, units, "a time such as 500ms, 30s, 10min or 2h");
  return std::chrono::milliseconds(static_cast<std::int64_t>(std::min(milliseconds, ten_years)));
}

std::string format_size(std::uint64_t bytes) {
  constexpr std::array<std::string_view, 7> units{"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto value = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; value >= 1024; ++unit) {
    value /= 1024;
  }
  return concat(std::setprecision(value >= 999.5 ? 4 : 3), value, " ", units.at(unit));
}

}  // namespace millrace::proto
