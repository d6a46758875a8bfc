// The definitions that are read from an existing file when it is opened.
#pragma once

#include <vector>

#include "proto/base/fields.hpp"
#include "server/storage/hdf5/geometry/catalog.hpp"
#include "server/storage/hdf5/library/handle.hpp"

namespace millrace::server::hdf5 {

struct Inventory {
  bool classic_model = false;
  std::vector<proto::Group> groups;
  std::vector<proto::Dimension> dimensions;
  std::vector<proto::Variable> variables;
  Catalog catalog;
  std::vector<std::string> omissions;  // what the file has and the schema lacks, each as a phrase

  MILLRACE_FIELDS(classic_model, groups, dimensions, variables, catalog, omissions)
};

// Reads the file's definitions, and interprets them as netCDF-C does. Not collective.
Inventory take_inventory(hid_t file);

}  // namespace millrace::server::hdf5
