// A file's definitions, apart from any file: read from one, and given to another.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "launch/cli/command.hpp"
#include "launch/tools/maps/choice.hpp"
#include "millrace/file.hpp"
#include "proto/model/schema.hpp"

namespace millrace::launch {

struct Blueprint {
  using AttributeList = std::vector<std::pair<std::string, Value>>;

  struct Group {
    std::string name;
    AttributeList attributes;
  };

  struct Dimension {
    std::string name;
    std::uint64_t length = 0;
    bool unlimited = false;
  };

  struct Variable {
    std::string name;
    Type type = Type::float64;
    std::vector<std::size_t> dimensions;
    VariableOptions options;
    AttributeList attributes;
  };

  Format format = Format::cdf5;
  AttributeList attributes;
  std::vector<Group> groups;
  std::vector<Dimension> dimensions;
  std::vector<Variable> variables;
  std::vector<std::string> left_out;  // what Millrace cannot carry, each with the reason

  proto::Shape shape(const Variable& variable) const;
  bool has_records(const Variable& variable) const;
  std::uint64_t records(const Variable& variable) const;  // 1 without a record dimension
  std::uint64_t bytes(const Variable& variable) const;    // strings count as nothing
  std::uint64_t bytes() const;
  std::vector<Array> arrays() const;  // one for each variable
};

Blueprint blueprint_of(const File& file);

// Without attributes. Throws if the format cannot hold it.
proto::Schema schema_of(const Blueprint& blueprint);

// Opens the file as a job of its own.
Blueprint read_blueprint(const std::filesystem::path& path, Service& service);

// Returns the variables, in the blueprint's order.
std::vector<Variable> define(File& file, const Blueprint& blueprint);

// What --format, --compression and --keep-bits ask for.
struct Encoding {
  std::optional<Format> format;
  std::optional<Compression> compression;
  int keep_bits = 0;
};

std::vector<Option> encoding_options(Encoding& encoding);

// Throws if the blueprint is then more than its format can hold.
void apply_encoding(Blueprint& blueprint, const Encoding& encoding);

}  // namespace millrace::launch
