// Reads the definitions of a file that is open in the real library, and copies them to another.
#pragma once

#include <string>
#include <vector>

#include "clientlib/netcdf/serving/real_group.hpp"
#include "millrace/values.hpp"

namespace millrace::netcdf {

struct GroupDefinition {
  RealGroup real;
  std::string path;  // empty for the root; else it ends with a slash
  std::string name;
  std::size_t parent = 0;
};

struct DimensionDefinition {
  std::string name;
  std::size_t group = 0;
  std::size_t length = 0;
  bool is_unlimited = false;
};

struct Filter {
  unsigned id = 0;
  std::vector<unsigned> parameters;
};

struct VariableDefinition {
  std::string name;
  nc_type type = NC_NAT;
  std::vector<int> dimensions;
  int no_fill = 0;

  // The rest is for netCDF-4.
  int storage = NC_CONTIGUOUS;
  std::vector<std::size_t> chunks;
  int shuffles = 0;
  int has_checksums = 0;
  int byte_order = NC_ENDIAN_NATIVE;
  std::vector<Filter> filters;  // all but those two
  int quantize_mode = NC_NOQUANTIZE;
  int digits = 0;
  bool is_unfilled_bytes = false;  // readers then take no value for missing
};

struct NamedValue {
  std::string name;
  Value value;

  bool operator==(const NamedValue&) const = default;
};

// Parents come before their groups, and dimensions in the order of their ids.
std::vector<GroupDefinition> groups_of(RealGroup root, Format format);
std::vector<DimensionDefinition> dimensions_of(const std::vector<GroupDefinition>& groups, Format format);

int creation_mode(Format format);
double bytes_of(const VariableDefinition& variable, const std::vector<DimensionDefinition>& dimensions);

int count_variables(RealGroup group);
VariableDefinition variable_of(RealGroup group, int varid, Format format);
std::vector<NamedValue> attributes_of(RealGroup group, int varid);  // they have no user-defined type

// Gives `to`, which is in define mode, all that it lacks of `from`. It holds a beginning of the same
// dimensions and variables.
void copy_definitions(RealGroup from, RealGroup to, Format format);

}  // namespace millrace::netcdf
