#include "server/streams/stream_file.hpp"

#include <fcntl.h>

#include <cmath>
#include <set>

#include "proto/base/limits.hpp"
#include "proto/base/spelling.hpp"
#include "proto/model/names.hpp"
#include "proto/model/rules/format_rules.hpp"
#include "proto/streams/path_template.hpp"
#include "server/streams/field_keys.hpp"
#include "server/system/descriptor.hpp"

namespace millrace::server {
namespace {

using namespace proto;

constexpr std::int64_t stream_file_version = 1;

RegionRange range_in(const toml::node& node) {
  const toml::array* ends = node.as_array();
  if (ends == nullptr || ends->size() != 2) {
    fail(ErrorCode::invalid, "a range is two indices, such as [0, 1]");
  }
  const std::int64_t begin = integer_in((*ends)[0], 0, INT64_MAX - 1);
  const std::int64_t end = integer_in((*ends)[1], 0, INT64_MAX);
  if (end <= begin) {
    fail(ErrorCode::invalid, "[", begin, ", ", end, "] is empty: a range does not include its second index");
  }
  return {.begin = static_cast<std::uint64_t>(begin),
          .end = static_cast<std::uint64_t>(end),
          .line = node.source().begin.line};
}

void read_region(const TableReader& keys, StreamDefinition& stream) {
  if (!keys.has("region")) {
    return;
  }
  const toml::table* ranges = keys.node("region").as_table();
  if (ranges == nullptr) {
    keys.refuse(keys.node("region"), "a region is ranges by dimension, such as { lev = [0, 1] }");
  }
  for (const auto& [dimension, range] : *ranges) {
    stream.region.push_back(keys.parse_at(range, concat("region.", dimension.str()), range_in));
    stream.region.back().dimension = normalised(dimension.str());
    if (std::ranges::count(stream.levels, stream.region.back().dimension, &Levels::name) > 0) {
      keys.refuse(range, "a region cannot cut the levels '", dimension.str(),
                  "'; list only those that are wanted");
    }
  }
}

double degrees_in(const toml::node& node, int most) {
  const double degrees = number_in(node);
  if (std::abs(degrees) > most) {
    fail(ErrorCode::invalid, "the value must be degrees from ", -most, " to ", most);
  }
  return degrees;
}

std::array<double, 2> ends_in(const toml::node& node, int most) {
  const toml::array* ends = node.as_array();
  if (ends == nullptr || ends->size() != 2) {
    fail(ErrorCode::invalid, "the value must be two ends in degrees, such as [-5.0, 5.0]");
  }
  return {degrees_in((*ends)[0], most), degrees_in((*ends)[1], most)};
}

// A box runs east from its first longitude, over the seam if the second is less.
GeographicBox read_box(const TableReader& outer) {
  const TableReader keys =
      outer.inner(outer.node("box"), "box = { lat = [-5.0, 5.0], lon = [-50.0, 50.0] }", {"lat", "lon"});
  if (!keys.has("lat") && !keys.has("lon")) {
    keys.refuse(outer.node("box"), "a box needs `lat`, `lon` or both");
  }
  std::array<double, 2> latitudes{-90, 90};
  std::array<double, 2> longitudes{0, 360};
  keys.read("lat", latitudes, [](auto& node) { return ends_in(node, 90); });
  keys.read("lon", longitudes, [](auto& node) { return ends_in(node, 720); });
  auto [west, east] = longitudes;
  while (east < west) {
    west >= 180 ? west -= 360 : east += 360;
  }
  return {.south = std::ranges::min(latitudes),
          .north = std::ranges::max(latitudes),
          .west = west,
          .east = std::min(east, west + 360),
          .limits_longitude = keys.has("lon")};
}

std::vector<Point> read_points(const TableReader& outer) {
  constexpr std::string_view example = R"(points = [{ name = "Papa", lat = 50.1, lon = -144.9 }])";
  const toml::array* entries = outer.node("points").as_array();
  if (entries == nullptr || entries->empty() || entries->size() > limits::stream_points) {
    outer.refuse(outer.node("points"), "points are a list of 1 to ", limits::stream_points,
                 " tables, such as ", example);
  }
  std::vector<Point> points;
  std::set<std::string> names;
  for (const toml::node& entry : *entries) {
    const TableReader keys = outer.inner(entry, example, {"name", "lat", "lon"});
    Point& point = points.emplace_back();
    keys.require("name", point.name, text_in);
    keys.require("lat", point.latitude, [](auto& node) { return degrees_in(node, 90); });
    keys.require("lon", point.longitude, [](auto& node) { return degrees_in(node, 720); });
    const bool is_new = names.insert(point.name).second;
    if (!is_new || point.name.empty() || point.name.size() > limits::name_bytes) {
      keys.refuse(entry, "each point needs a name of its own, of 1 to ", limits::name_bytes, " bytes");
    }
  }
  return points;
}

void read_place(const TableReader& keys, StreamDefinition& stream) {
  stream.place_line = keys.line(keys.has("box") ? "box" : "points");
  if (keys.has("box") && keys.has("points")) {
    keys.refuse(keys.node("points"), "a stream has a box or points, and not both");
  }
  if (keys.has("box")) {
    stream.box = read_box(keys);
  } else if (keys.has("points")) {
    stream.points = read_points(keys);
  }
}

std::vector<std::string> static_fields_in(const toml::node& node) {
  if (!node.is_array()) {
    fail(ErrorCode::invalid, "the value must be a list of names, such as [\"area\"]");
  }
  std::vector<std::string> names;
  for (const toml::node& each : *node.as_array()) {
    names.push_back(name_in(each));
  }
  return names;
}

void read_times(const TableReader& keys, StreamDefinition& stream) {
  keys.require("every", stream.every, period_in);
  keys.read("split", stream.split, period_in);
  keys.read("initial", stream.initial, truth_in);
  keys.read("anchor", stream.anchored_at_start, [](auto& node) {
    constexpr std::array<std::string_view, 2> anchors{"calendar", "start"};
    return choose(text_in(node), anchors, "known anchor") == 1;
  });
  if (stream.split && (stream.once() || stream.split->unit == Period::Unit::once)) {
    keys.refuse(keys.node("split"), "split does not go with \"once\"; leave it out for a single file");
  }
}

void read_encoding(const TableReader& keys, StreamDefinition& stream) {
  keys.read("format", stream.format, [](auto& node) { return parse_format(text_in(node)); });
  keys.read("compression", stream.compression, [&](auto& node) {
    const Compression compression = parse_compression(text_in(node));
    check_encoding_fits(Schema(stream.format), {.name = "of the stream"}, {.compression = compression});
    return compression;
  });
}

StreamDefinition read_stream(const toml::table& table, const std::string& source) {
  const TableReader keys(
      table, source,
      {"name",   "file",   "every",       "split",     "anchor",    "operation", "initial",  "fields",
       "type",   "format", "compression", "keep-bits", "min-valid", "regrid",    "min-area", "region",
       "levels", "of",     "box",         "points",    "attrs",     "static",    "optional"});
  StreamDefinition stream{.source = source,
                          .line = table.source().begin.line,
                          .file_line = keys.line("file"),
                          .every_line = keys.line("every"),
                          .regrid_line = keys.line("regrid"),
                          .static_line = keys.line("static")};
  keys.require("file", stream.file, path_in);
  stream.name = stream.file;
  keys.read("name", stream.name, text_in);
  read_times(keys, stream);
  stream.at_line(stream.file_line, [&] {
    const PathTemplate names(stream.file);
    if (stream.once() && names.has_end()) {
      fail(ErrorCode::invalid, "{end} does not go with \"once\", which has no windows");
    }
    if (stream.split) {
      names.check_distinguishes(*stream.split);
    }
  });
  read_encoding(keys, stream);
  read_variables(keys, stream);
  read_region(keys, stream);
  read_place(keys, stream);
  keys.read("attrs", stream.attributes, attributes_in);
  keys.read("static", stream.static_fields, static_fields_in);
  keys.read("min-valid", stream.min_valid, fraction_in);
  keys.read("regrid", stream.regrid, path_in);
  keys.read("min-area", stream.min_area, fraction_in);
  if (keys.has("min-area") && stream.regrid.empty()) {
    keys.refuse(keys.node("min-area"), "min-area needs regrid");
  }
  return stream;
}

// Streams with {field} may share the text of `file`, since their fields tell the files apart.
void check_distinct(const StreamDefinition& stream, const StreamDefinition& earlier) {
  if (stream.file == earlier.file && !PathTemplate(stream.file).has_field()) {
    fail(ErrorCode::invalid, stream.place(stream.file_line), ": the stream at line ", earlier.line,
         " has the same file");
  }
  if (stream.name == earlier.name) {
    fail(ErrorCode::invalid, stream.place(stream.line), ": the stream at line ", earlier.line,
         " has the same name; give each a `name` of its own");
  }
}

std::vector<StreamDefinition> read_streams(const toml::table& file, const std::string& source) {
  const TableReader keys(file, source, {"stream", "version"});
  if (keys.has("version") && keys.node("version").value_or(std::int64_t{0}) != stream_file_version) {
    keys.refuse(keys.node("version"), "this release reads version ", stream_file_version, " of stream files");
  }
  const toml::array* tables = keys.node("stream").as_array();
  if (keys.has("stream") && (tables == nullptr || !tables->is_array_of_tables())) {
    keys.refuse(keys.node("stream"), "each stream begins with the line [[stream]], with double brackets");
  }
  std::vector<StreamDefinition> streams;
  std::size_t variables = 0;
  for (std::size_t i = 0; tables != nullptr && i < tables->size(); ++i) {
    StreamDefinition stream = read_stream(*(*tables)[i].as_table(), source);
    variables += stream.variables.size();
    if (i >= limits::streams || variables > limits::stream_variables) {
      keys.refuse((*tables)[i], "the file is beyond the limits of ", limits::streams, " streams and of ",
                  limits::stream_variables, " fields in all of them");
    }
    for (const StreamDefinition& earlier : streams) {
      check_distinct(stream, earlier);
    }
    streams.push_back(std::move(stream));
  }
  return streams;
}

}  // namespace

// The file is opened without blocking, so that a named pipe cannot stall the server.
std::vector<StreamDefinition> read_stream_file(const std::filesystem::path& path) {
  const Descriptor file(path, O_RDONLY | O_NONBLOCK, "read the stream file", path.string());
  const std::string text = file.read(0, most_toml_bytes + 1, path.string());
  return read_streams(parse_toml(text, "stream file", path), path);
}

}  // namespace millrace::server
