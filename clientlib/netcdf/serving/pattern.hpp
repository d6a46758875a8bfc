// What the ranks learn, in one reduction, of the parts of a variable that they name in a collective call.
#pragma once

#include "clientlib/netcdf/serving/mpi.hpp"
#include "clientlib/netcdf/serving/parts.hpp"

namespace millrace::netcdf {

struct Pattern {
  // This rank's, for a variable of that many dimensions.
  static std::vector<Tally> tallies_of(const Parts& parts, std::size_t dimensions, int rank);

  Pattern() = default;

  // Takes the variable's combined tallies from the front.
  Pattern(std::span<const Tally>& tallies, std::size_t dimensions);

  std::vector<std::size_t> start;  // of the bounding box
  std::vector<std::size_t> count;
  std::uint64_t key = 0;       // the same wherever the ranks name the same cells of their bounding box
  std::uint64_t elements = 0;  // that all ranks name together, counting those of replicas once
  std::uint64_t ranks = 0;     // that name any
  int first_rank = 0;          // of those
  bool are_replicas = false;   // there are several, and all name the same parts
  bool is_one_part = false;    // on each of them
  bool has_strides = false;
  bool is_tiling = false;  // each cell of the box is named once, if replicas count as one

  Part box() const { return {.start = start, .count = count}; }
};

}  // namespace millrace::netcdf
