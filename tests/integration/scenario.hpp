// A job drawn from a seed: its maps, variables and calls, with what a serial program would have made of them.
#pragma once

#include <cstdint>
#include <variant>
#include <vector>

#include "tests/integration/harness/ranks.hpp"

namespace millrace::test {

struct Map {
  Rearranger rearranger;
  std::vector<Indices> indices;         // of each rank; negative in halos and skipped places
  std::vector<std::vector<Box>> boxes;  // the same as boxes, if it is made of them
};

struct Field {
  std::size_t file;
  Type type;
  bool has_records;
  VariableOptions options;
  double fill;
};

namespace call {

struct Define {
  std::size_t field;
};

// `values` are the whole record's, of which each rank sends its own.
struct Write {
  std::size_t field;
  std::size_t map;
  std::optional<std::int64_t> record;
  Type in_memory;
  Numbers values;
};

struct Read {
  std::size_t field;
  std::size_t map;
  std::optional<std::int64_t> record;
  Numbers expected;
};

struct Put {
  std::size_t field;
  Slab slab;
  Numbers values;
  std::optional<int> rank;  // that makes it alone
};

struct Get {
  std::size_t field;
  Slab slab;
  Numbers expected;
};

struct Sync {
  std::size_t file;
};

struct Reopen {
  std::size_t file;
  OpenOptions options;
};

// Makes a new, empty file at the same path.
struct Replace {
  std::size_t file;
  bool abandons;  // the old one, in place of closing it
};

}  // namespace call

using Call = std::variant<call::Define, call::Write, call::Read, call::Put, call::Get, call::Sync,
                          call::Reopen, call::Replace>;

struct Scenario {
  Job job;
  Extents shape;
  std::vector<CreateOptions> files;
  std::vector<Map> maps;  // the last has overlaps, and is only read with
  std::vector<Field> fields;
  std::vector<Call> calls;
  std::vector<Numbers> outcome;  // what each field holds in the end
};

// The same seed gives the same scenario with every standard library.
Scenario draw_scenario(std::uint64_t seed);

}  // namespace millrace::test
