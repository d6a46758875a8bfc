#include "server/streams/stream_file.hpp"

#include <fcntl.h>

#include <set>

#include "proto/base/limits.hpp"
#include "proto/base/spelling.hpp"
#include "proto/model/names.hpp"
#include "proto/model/rules/format_rules.hpp"
#include "proto/streams/path_template.hpp"
#include "server/system/descriptor.hpp"
#include "server/system/toml_text.hpp"

namespace millrace::server {
namespace {

using namespace proto;

constexpr std::int64_t stream_file_version = 1;

std::string text_in(const toml::node& node) {
  if (!node.is_string()) {
    fail(ErrorCode::invalid, "the value must be text in quotes");
  }
  return node.as_string()->get();
}

std::string name_in(const toml::node& node) {
  std::string name = normalised(text_in(node));
  check_name(name);
  return name;
}

std::string path_in(const toml::node& node) {
  std::string path = text_in(node);
  if (path.empty() || path.size() > limits::path_bytes || path.find('\0') != std::string::npos ||
      path.ends_with('/')) {
    fail(ErrorCode::invalid, "the value must be the path of a file, of 1 to ", limits::path_bytes, " bytes");
  }
  return path;
}

std::int64_t integer_in(const toml::node& node, std::int64_t least, std::int64_t most) {
  const std::int64_t number = node.is_number() ? node.value_or(least - 1) : least - 1;
  if (number < least || number > most) {
    fail(ErrorCode::invalid, "the value must be a whole number from ", least, " to ", most);
  }
  return number;
}

double fraction_in(const toml::node& node) {
  const double number = node.is_number() ? node.value_or(-1.0) : -1;
  if (!(number >= 0 && number <= 1)) {
    fail(ErrorCode::invalid, "the value must be a fraction from 0 to 1");
  }
  return number;
}

bool truth_in(const toml::node& node) {
  if (!node.is_boolean()) {
    fail(ErrorCode::invalid, "the value must be true or false");
  }
  return node.as_boolean()->get();
}

Type type_in(const toml::node& node) {
  constexpr std::array<std::string_view, 5> names{"float", "double", "byte", "short", "int"};
  return parse_type(names.at(choose(text_in(node), names, "type of a stream")));
}

// The keys of one TOML table. An Error about a value gets the file, the line and the key.
class TableReader {
 public:
  // Throws if the table has a key that is not `known`.
  TableReader(const toml::table& table, const std::string& source, const std::vector<std::string>& known)
      : table_(table), source_(source) {
    for (const auto& [key, value] : table) {
      if (std::ranges::count(known, key.str()) == 0) {
        refuse(value, "'", key.str(), "' is not a key here", suggest(key.str(), known));
      }
    }
  }

  template <class... Parts>
  [[noreturn]] void refuse(const toml::node& at, const Parts&... parts) const {
    fail(ErrorCode::invalid, source_, ", line ", at.source().begin.line, ": ", parts...);
  }

  // The value of the key, or else the table itself.
  const toml::node& node(std::string_view key) const {
    return table_.contains(key) ? *table_.get(key) : table_;
  }
  std::uint32_t line(std::string_view key) const { return node(key).source().begin.line; }
  bool has(std::string_view key) const { return table_.contains(key); }

  template <class Parse>
  auto parse_at(const toml::node& value, std::string_view what, Parse parse) const {
    try {
      return parse(value);
    } catch (const Error& error) {
      refuse(value, what, ": ", error.what());
    }
  }

  template <class Target, class Parse>
  void read(std::string_view key, Target& target, Parse parse) const {
    if (has(key)) {
      target = parse_at(node(key), key, parse);
    }
  }

  template <class Target, class Parse>
  void require(std::string_view key, Target& target, Parse parse) const {
    if (!has(key)) {
      refuse(table_, "the key '", key, "' is missing");
    }
    read(key, target, parse);
  }

 private:
  const toml::table& table_;
  const std::string& source_;
};

// The keys that a stream sets for all its fields, and that a field may set for itself.
void read_inherited_keys(const TableReader& keys, StreamVariable& variable) {
  keys.read("operation", variable.operation, [](auto& node) { return parse_operation(text_in(node)); });
  keys.read("type", variable.type, type_in);
  keys.read("keep-bits", variable.keep_bits,
            [](auto& node) { return static_cast<int>(integer_in(node, 0, 52)); });
}

StreamVariable read_variable(const TableReader& stream, const toml::node& entry, const std::string& source,
                             StreamVariable variable) {
  variable.line = entry.source().begin.line;
  if (const toml::table* table = entry.as_table()) {
    const TableReader keys(*table, source, {"name", "from", "operation", "weight", "type", "keep-bits"});
    keys.require("name", variable.name, name_in);
    keys.read("from", variable.from, name_in);
    keys.read("weight", variable.weight, name_in);
    read_inherited_keys(keys, variable);
  } else {
    variable.name = stream.parse_at(entry, "fields", name_in);
  }
  if (variable.type && variable.type != Type::float32 && variable.type != Type::float64) {
    variable.keep_bits = 0;
  }
  variable.from = variable.from.empty() ? variable.name : variable.from;
  return variable;
}

void check_variable(const StreamDefinition& stream, const StreamVariable& variable) {
  const bool is_instant = variable.operation == Operation::instant;
  if (!is_instant && (stream.once() || stream.initial)) {
    fail(ErrorCode::invalid, "'", variable.name, "' is a ", name_of(variable.operation), ", but ",
         stream.once() ? "every = \"once\"" : "initial = true", " needs the operation instant");
  }
  if (!variable.weight.empty() && variable.operation != Operation::mean &&
      variable.operation != Operation::variance) {
    fail(ErrorCode::invalid, "'", variable.name, "' has a weight, which only mean and variance take");
  }
  check_encoding_fits(Schema(stream.format),
                      {.name = variable.name, .type = variable.type.value_or(Type::float32)},
                      {.keep_bits = variable.keep_bits});
}

void read_variables(const TableReader& keys, StreamDefinition& stream) {
  StreamVariable inherited{.operation = stream.once() ? Operation::instant : Operation::mean};
  read_inherited_keys(keys, inherited);
  const toml::array* entries = keys.node("fields").as_array();
  if (entries == nullptr || entries->empty()) {
    keys.refuse(keys.node("fields"), "a stream needs a list of fields, such as fields = [\"T\", \"S\"]");
  }
  std::set<std::string> names;
  for (const toml::node& entry : *entries) {
    const StreamVariable& variable =
        stream.variables.emplace_back(read_variable(keys, entry, stream.source, inherited));
    const bool is_new = names.insert(variable.name).second;
    if (!is_new) {
      keys.refuse(entry, "the stream has '", variable.name,
                  "' twice; give one of them another name, with `from`");
    }
    stream.at_line(variable.line, [&] { check_variable(stream, variable); });
  }
}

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
  }
}

void read_times(const TableReader& keys, StreamDefinition& stream) {
  const auto period_in = [](const toml::node& node) { return parse_period(text_in(node)); };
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
      {"name", "file", "every", "split", "anchor", "operation", "initial", "fields", "type", "format",
       "compression", "keep-bits", "min-valid", "regrid", "min-area", "region"});
  StreamDefinition stream{.source = source,
                          .line = table.source().begin.line,
                          .file_line = keys.line("file"),
                          .every_line = keys.line("every"),
                          .regrid_line = keys.line("regrid")};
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
