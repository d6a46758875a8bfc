// All that opening a file learns of it.
#pragma once

#include <vector>

#include "server/storage/hdf5/geometry/catalog.hpp"
#include "server/storage/hdf5/library/handle.hpp"
#include "server/team.hpp"

namespace millrace::server::hdf5 {

struct Inventory {
  std::vector<proto::Group> groups;
  std::vector<proto::Dimension> dimensions;
  std::vector<proto::Variable> variables;
  Catalog catalog;
};

// Sees the file as netCDF-C does. Not collective.
Inventory take_inventory(hid_t file);

// Gives every aggregator the inventory of aggregator 0.
void share(const Team& team, Inventory& inventory);

}  // namespace millrace::server::hdf5
