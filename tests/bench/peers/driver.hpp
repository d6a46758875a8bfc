// One workload, timed the same way through any library. Each library's file defines start().
#pragma once

#include <mpi.h>

#include <map>
#include <memory>
#include <stdexcept>
#include <string>

#include "workload.hpp"

namespace peers {

using Settings = std::map<std::string, std::string>;

inline std::string dimension_name(std::size_t map, std::size_t axis) {
  return "map" + std::to_string(map) + "_" + std::to_string(axis);
}

inline std::string attribute_name(int number) {
  return "note" + std::to_string(number);
}

inline const std::string attribute_text = "as long as a usual long_name";

// Any failure throws. Files are created or opened one at a time, and many in turn.
class Library {
 public:
  virtual ~Library() = default;

  // The ranks that hold data; null on one that the library kept for itself.
  virtual MPI_Comm ranks() const { return MPI_COMM_WORLD; }

  virtual void decompose(const Workload& workload) = 0;
  virtual void create(const std::string& path, const Workload& workload) = 0;
  virtual void write(const Workload& workload, std::size_t field, int record, void* values) = 0;
  virtual void end_record() {}

  // Only for libraries that read. In a netCDF file, open() finds every field by its name.
  virtual void open(const std::string&, const Workload&) {
    throw std::logic_error("this driver only writes");
  }
  virtual void read(const Workload&, std::size_t /*field*/, int /*record*/, void* /*values*/) {}

  // Only for libraries that run a model's rhythm.
  virtual void open_to_append(const std::string&, const Workload&) {
    throw std::logic_error("this driver does not append");
  }
  virtual void sync() { throw std::logic_error("this driver does not sync"); }

  virtual void close() = 0;
  virtual void finish() {}
};

std::unique_ptr<Library> start(const Settings& settings);

}  // namespace peers
