// What the loops of regridding need to know about a variable's values.
#pragma once

#include <string>

#include "proto/model/cf.hpp"
#include "proto/model/missing.hpp"

namespace millrace::server {

struct PlaneSource {
  std::string name;  // of the variable
  proto::MissingValues missing;
  proto::Quantity quantity = proto::Quantity::mean;
  double zero = 0;  // the stored number that stands for 0, which packing moves
  double fill = 0;  // for missing results

  // The marker that the loops look for themselves.
  double marker() const { return missing.markers.empty() ? proto::gap : missing.markers.front(); }
};

}  // namespace millrace::server
