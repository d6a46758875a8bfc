// Stores netCDF's dimensions as HDF5's dimension scales. The lists that tie scales and variables together are
// written directly, because H5DSattach_scale takes quadratic time.
#pragma once

#include <string>
#include <vector>

#include "server/storage/hdf5/geometry/catalog.hpp"
#include "server/storage/hdf5/library/attributes.hpp"

namespace millrace::server::hdf5 {

hobj_ref_t reference_to(hid_t location, const std::string& path);

void mark_coordinate(const Attributes& scale, const proto::Dimension& dimension);
void mark_placeholder(const Attributes& scale, const proto::Dimension& dimension);
void unmark_scale(const Attributes& scale);
void write_number(const Attributes& scale, int number);

void write_dimension_list(const Attributes& variable, std::vector<hobj_ref_t> scales);

struct DimensionList {
  std::vector<hobj_ref_t> last_scales;  // of each axis, or 0; empty if the variable has no list
  bool has_several_on_one_axis = false;
};

DimensionList read_dimension_list(const Attributes& variable, std::size_t rank);

// Rewrites the REFERENCE_LIST of each stale dimension, which lists the variables that use it.
void write_reference_lists(hid_t file, const proto::Schema& schema, const Catalog& catalog);

// HDF5's address of the object's header.
hobj_ref_t reference_to(hid_t location, const std::string& path);

}  // namespace millrace::server::hdf5
