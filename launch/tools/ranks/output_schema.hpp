// The schema of the file that a tool writes: reading it from another file, encoding and sizing it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launch/cli/command.hpp"
#include "launch/tools/maps/choice.hpp"
#include "proto/model/schema.hpp"

namespace millrace::launch {

// The tools number variables by their position in the schema.
constexpr proto::VariableId variable_id(std::size_t variable) {
  return static_cast<proto::VariableId>(variable);
}

std::uint64_t record_count(const proto::Schema& schema, std::size_t variable);    // 1 without records
std::uint64_t variable_bytes(const proto::Schema& schema, std::size_t variable);  // 0 for strings
std::uint64_t total_bytes(const proto::Schema& schema);
std::vector<Array> arrays_of(const proto::Schema& schema);  // one for each variable

// Opens the file in a job of its own. Variables of unsupported types are described in `left_out` instead.
proto::Schema read_schema(const std::filesystem::path& path, Service& service,
                          std::vector<std::string>& left_out);

// The schema without attributes, chunks and records. Throws if its format cannot hold it.
proto::Schema bare_schema(const proto::Schema& schema);

// What --format, --compression and --keep-bits ask for.
struct Encoding {
  std::optional<Format> format;
  std::optional<Compression> compression;
  int keep_bits = 0;
};

std::vector<Option> encoding_options(Encoding& encoding);

// Throws if the resulting format cannot hold the schema.
void apply_encoding(proto::Schema& schema, const Encoding& encoding);

}  // namespace millrace::launch
