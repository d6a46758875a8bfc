#include "proto/streams/stream_definition.hpp"

#include <array>
#include <iomanip>

#include "proto/base/hashing.hpp"
#include "proto/base/spelling.hpp"

namespace millrace::proto {
namespace {

constexpr std::array<std::string_view, 7> operation_names{
    "instant", "mean", "minimum", "maximum", "sum", "variance", "standard-deviation"};

std::string exact_text(const std::vector<Attribute>& attributes) {
  std::string text;
  for (const Attribute& each : attributes) {
    text += concat(" ", std::quoted(each.name), " ", name_of(each.type), " ", std::quoted(each.bytes));
  }
  return text;
}

// The keys that a restart does not read back from a checkpoint. Nothing, if all are at their defaults.
std::string other_keys(const StreamDefinition& stream) {
  std::string text = describe_place(stream) + exact_text(stream.attributes);
  text += stream.static_fields ? " static " + joined(*stream.static_fields, "/") : "";
  for (const Levels& levels : stream.levels) {
    text += concat(" levels ", levels.name, "/", canonical_text(levels), exact_text(levels.attributes));
  }
  for (const StreamVariable& variable : stream.variables) {
    std::string own = exact_text(variable.attributes);
    own += variable.levels ? concat(" levels ", *variable.levels) : "";
    own += variable.of ? concat(" of ", name_of(variable.of->operation), canonical_text(variable.of->every))
                       : "";
    for (const ScalarCoordinate& scalar : variable.scalars) {
      own += " scalar" + exact_text({scalar.value}) + exact_text(scalar.attributes);
    }
    text += own.empty() ? "" : concat(" field ", variable.name, "/", own);
  }
  return text;
}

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

StreamDefinition StreamDefinition::inner_windows(const StreamVariable& variable) const {
  return {.name = name,
          .every = variable.of->every,
          .anchored_at_start = anchored_at_start,
          .source = source,
          .line = variable.line,
          .every_line = variable.line};
}

std::string describe_place(const StreamDefinition& stream) {
  if (const std::optional<GeographicBox>& box = stream.box) {
    return concat(std::setprecision(15), "latitudes [", box->south, ", ", box->north, "]") +
           (box->limits_longitude
                ? concat(std::setprecision(15), ", longitudes [", box->west, ", ", box->east, "]")
                : "");
  }
  std::string all;
  for (const Point& point : stream.points) {
    all += concat(std::setprecision(17), std::quoted(point.name), point.latitude, " ", point.longitude);
  }
  return all.empty() ? "" : concat(stream.points.size(), " points #", std::hex, hash_of_bytes(all));
}

std::string canonical_text(const Levels& levels) {
  const std::string_view values(reinterpret_cast<const char*>(levels.values.data()),
                                levels.values.size() * sizeof(double));
  return concat(level_method_names.at(index_of(levels.method)), " along ", levels.along,
                levels.by.empty() ? "" : " by " + levels.by,
                levels.thickness.empty() ? "" : " with thickness " + levels.thickness, " to ", levels.count(),
                " levels #", std::hex, hash_of_bytes(values));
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
  const std::string others = other_keys(stream);
  return others.empty() ? text : concat(text, "\nothers ", std::hex, hash_of_bytes(others));
}

}  // namespace millrace::proto
