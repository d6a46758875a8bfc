// Checks of what each file format can hold. Each throws an Error that names a format that could hold the
// item.
#pragma once

#include "proto/model/schema.hpp"

namespace millrace::proto {

void check_type_fits(Format format, Type type, std::string_view owner);
void check_dimension_fits(const Schema& schema, const Dimension& dimension);
void check_variable_fits(const Schema& schema, const Variable& variable);
void check_encoding_fits(const Schema& schema, const Variable& variable, const Encoding& encoding);
void check_attribute_fits(Format format, const Attribute& attribute);

}  // namespace millrace::proto
