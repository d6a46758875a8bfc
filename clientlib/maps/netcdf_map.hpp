// Reads and writes ParallelIO's netCDF decomposition files, one rank's map at a time:
//   global_size(dims), maplen(task), and map(task, map_element), whose entries count from 0
// The code is all in this header because the ParallelIO layer links only what libmillrace exports.
#pragma once

#include <algorithm>
#include <numeric>

#include "millrace/file.hpp"
#include "proto/base/errors.hpp"
#include "proto/base/limits.hpp"

namespace millrace::maps {

using Integers = std::vector<std::int64_t>;

// Collective. A damaged header must not make us allocate what the file cannot hold.
inline Integers read_list(const File& file, const std::string& name, std::size_t most) {
  const Variable variable = file.variable(name);
  if (variable.shape().size() != 1 || variable.count() > most) {
    proto::fail(ErrorCode::bad_file, "'", name, "' is not a list of at most ", most, " numbers");
  }
  return variable.get_all<std::int64_t>();
}

// Collective. How many entries each rank has.
inline Integers read_lengths(const File& file, const std::string& name) {
  Integers lengths = read_list(file, name, proto::limits::ranks);
  if (lengths.empty()) {
    proto::fail(ErrorCode::bad_file, "'", name, "' lists no ranks");
  }
  if (const auto least = std::ranges::min_element(lengths); *least < 0) {
    proto::fail(ErrorCode::bad_file, "'", name, "' gives rank ", least - lengths.begin(), " ", *least,
                " entries");
  }
  return lengths;
}

struct NetcdfMapReader {
  // Collective. Throws if the variables do not fit together.
  explicit NetcdfMapReader(const File& file)
      : shape(read_list(file, "global_size", proto::limits::variable_dimensions)),
        fortran_order(file.has_attribute("array_order") &&
                      file.attribute("array_order").text().starts_with("Fortran")),
        lengths(read_lengths(file, "maplen")),
        table(file.variable("map")) {
    const Extents room = table.shape();
    if (room.size() != 2 || room[0] != std::ssize(lengths) || room[1] < std::ranges::max(lengths)) {
      proto::fail(ErrorCode::bad_file, "'map' does not have the ", lengths.size(), " rows of ",
                  std::ranges::max(lengths), " entries that 'maplen' announces");
    }
  }

  Integers read_rank(std::size_t rank) const {
    const Slab row{.start = {rank, 0}, .count = {1, lengths[rank]}};
    return lengths[rank] == 0 ? Integers{} : table.get<std::int64_t>(row);
  }

  Integers shape;  // in the file's order
  bool fortran_order;
  Integers lengths;
  Variable table;
};

// Every rank of the job constructs it and calls add_table(). Any of them may then write any rank's map.
class NetcdfMapWriter {
 public:
  NetcdfMapWriter(File& file, const Extents& shape, std::int64_t ranks)
      : file_(file),
        shape_(shape),
        global_size_(
            file.add_variable("global_size", index_type(), {file.add_dimension("dims", std::ssize(shape))})),
        maplen_(file.add_variable<std::int32_t>("maplen", {file.add_dimension("task", ranks)})) {}

  Variable& maplen() { return maplen_; }

  void add_table(std::int32_t longest, bool fortran_order = false) {
    file_.set_attribute("max_maplen", longest);
    file_.set_attribute("array_order", fortran_order ? "Fortran" : "C");
    const Dimension element = file_.add_dimension("map_element", std::max(longest, 1));
    table_ = file_.add_variable("map", index_type(), {maplen_.dimensions().front(), element});
    global_size_.put_all(shape_);
  }

  void write_rank(std::size_t rank, const Integers& entries) {
    maplen_.put(entries.size(), {.start = {rank}, .count = {1}});
    table_->put(entries, {.start = {rank, 0}, .count = {1, entries.size()}});
  }

 private:
  // Of the classic formats, only CDF-5 has 64-bit integers.
  Type index_type() const {
    const double cells = std::accumulate(shape_.begin(), shape_.end(), 1.0, std::multiplies<double>());
    return cells > INT32_MAX && file_.format() == Format::cdf5 ? Type::int64 : Type::int32;
  }

  File& file_;
  Extents shape_;
  Variable global_size_;
  Variable maplen_;
  std::optional<Variable> table_;
};

}  // namespace millrace::maps
