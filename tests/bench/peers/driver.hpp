// One workload, timed the same way through any library. Each library's file defines start().
#pragma once

#include <mpi.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace peers {

struct Map {
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> indices;  // this rank's: 0-based, C order
  bool whole = false;                 // not decomposed: every rank holds all of it
};

struct Field {
  std::string name;
  std::size_t map = 0;
  std::size_t width = 8;  // of a float or a double
  bool records = true;
  int attributes = 0;
};

struct Workload {
  std::vector<Map> maps;
  std::vector<Field> fields;
  int frames = 0;
};

using Settings = std::map<std::string, std::string>;

inline std::string dimension_name(std::size_t map, std::size_t axis) {
  return "map" + std::to_string(map) + "_" + std::to_string(axis);
}

inline std::string attribute_name(int number) {
  return "note" + std::to_string(number);
}

inline const std::string attribute_text = "as long as a usual long_name";

// Any failure throws. The time is taken from create() to the end of close().
class Writer {
 public:
  virtual ~Writer() = default;

  // The ranks that hold data; null on one that the library kept for itself.
  virtual MPI_Comm ranks() const { return MPI_COMM_WORLD; }

  virtual void decompose(const Workload& workload) = 0;
  virtual void create(const std::string& path, const Workload& workload) = 0;
  virtual void write(const Workload& workload, std::size_t field, int record, void* values) = 0;
  virtual void end_record() {}
  virtual void close() = 0;
  virtual void finish() {}
};

std::unique_ptr<Writer> start(const Settings& settings);

}  // namespace peers
