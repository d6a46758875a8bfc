// What the weights of each destination cell are meant to add up to. Most maps take means, and their weights
// add up to 1, to the covered fraction of the cell, or to its covered area. Others also scale the values, to
// keep a total over areas that the model gave. Others again, such as those for runoff, gather amounts.
#pragma once

#include "server/regrid/weight_file.hpp"

namespace millrace::server {

struct RowSummary {
  std::uint32_t row = 0;
  std::uint32_t terms = 0;  // its weights that are not 0
  double covered = 1;       // the fraction of the cell that the source grid covers
  double divisor = 0;       // of its weights; 0 if that is their own sum
  double area = 0;          // times a weight, the area that the two cells share
};

struct RowSummaries {
  std::vector<RowSummary> rows;  // this aggregator's part of the whole destination grid
  bool gathers = false;          // the weights are applied as they are, whichever sources are missing
  std::uint64_t digest = 0;      // of all links, in any order, with their weights in single precision
};

// Collective. Reads and checks all the links.
RowSummaries summarise_rows(const AggregatorGroup& group, const WeightFile& file, bool with_areas);

}  // namespace millrace::server
