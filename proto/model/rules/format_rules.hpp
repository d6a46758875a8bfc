// Checks of what each file format can hold. Each throws an Error that names a format that could hold the
// item.
#pragma once

#include <span>

#include "proto/model/schema.hpp"

namespace millrace::proto {

void check_type_fits(Format format, Type type, std::string_view owner);
void check_dimension_fits(const Schema& schema, const Dimension& dimension);
void check_variable_fits(const Schema& schema, const Variable& variable);
void check_encoding_fits(const Schema& schema, const Variable& variable, const Encoding& encoding);
void check_attribute_fits(Format format, const Attribute& attribute);

// Whether netcdf4-classic can hold these definitions of a netCDF-4 file. It does not throw.
bool fits_classic_model(std::span<const Group> groups, std::span<const Dimension> dimensions,
                        std::span<const Variable> variables);

}  // namespace millrace::proto
