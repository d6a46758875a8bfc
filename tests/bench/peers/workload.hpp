// One rank's part of a workload, as workloads.py saves it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace peers {

struct Map {
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> indices;  // this rank's: 0-based, C order, -1 for a skipped slot
  bool whole = false;                 // not decomposed: every rank holds all of it
};

struct Field {
  std::string name;
  std::size_t map = 0;
  std::size_t width = 8;  // of a float or a double
  bool records = true;
  int attributes = 0;
};

// One record of one field.
struct Access {
  std::size_t field = 0;
  int record = 0;
  std::size_t offset = 0;  // of its bytes among the rank's values
};

struct Workload {
  std::vector<Map> maps;
  std::vector<Field> fields;
  int frames = 0;
};

Workload load_workload(const std::filesystem::path& directory, int rank);
std::vector<char> load_values(const std::filesystem::path& directory, int rank);

// Every access once, in the same order on all ranks. The orders are "as-written" (all fields of a record,
// then the next record), "by-variable" (all records of a field, then the next field) and "random".
std::vector<Access> accesses(const Workload& workload, const std::string& order = "as-written");

// Throws unless `actual` has the bytes of `expected` in every slot that is not skipped.
void check_values(const Workload& workload, const std::vector<char>& expected,
                  const std::vector<char>& actual);

}  // namespace peers
