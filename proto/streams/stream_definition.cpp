#include "proto/streams/stream_definition.hpp"

#include <array>
#include <iomanip>

#include "proto/base/spelling.hpp"

namespace millrace::proto {
namespace {

constexpr std::array<std::string_view, 6> operation_names{"instant", "mean", "minimum",
                                                          "maximum", "sum",  "variance"};

}  // namespace

std::string_view name_of(Operation operation) {
  return operation_names.at(static_cast<std::size_t>(operation));
}

Operation parse_operation(std::string_view text) {
  return static_cast<Operation>(choose(text, operation_names, "known operation"));
}

std::string StreamDefinition::place(std::uint32_t at) const {
  return concat(source, ", line ", at, ": stream '", name, "'");
}

std::string StreamDefinition::as_user_of_path() const {
  return concat("a file of stream '", name, "', at line ", line);
}

std::string canonical_text(const Period& period) {
  constexpr std::array<std::string_view, 4> units{"once", "steps", "us", "months"};
  return concat(period.count, " ", units.at(static_cast<std::size_t>(period.unit)));
}

std::string canonical_text(const StreamDefinition& stream) {
  std::string text =
      concat(std::setprecision(17), "file ", std::quoted(stream.file), "\nevery ",
             canonical_text(stream.every), "\nsplit ", stream.split ? canonical_text(*stream.split) : "none",
             "\nanchor ", stream.anchored_at_start ? "start" : "calendar", "\ninitial ", stream.initial,
             "\nformat ", name_of(stream.format), "\ncompression ",
             static_cast<int>(stream.compression.codec), ":", stream.compression.level, "\nmin-valid ",
             stream.min_valid, "\nregrid ", std::quoted(stream.regrid), "\nmin-area ", stream.min_area);
  for (const RegionRange& range : stream.region) {
    text += concat("\nregion ", std::quoted(range.dimension), " ", range.begin, " ", range.end);
  }
  for (const StreamVariable& variable : stream.variables) {
    text += concat("\nfield ", std::quoted(variable.name), " ", std::quoted(variable.from), " ",
                   std::quoted(variable.weight), " ", name_of(variable.operation), " ",
                   variable.type ? name_of(*variable.type) : "default", " ", variable.keep_bits);
  }
  return text;
}

}  // namespace millrace::proto
