// What the CF conventions say about a file's variables: which describe the grid, and which may be rounded.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "proto/model/schema.hpp"

namespace millrace::proto {

Attribute text_attribute(std::string_view name, std::string_view text);
std::string text_of(const std::vector<Attribute>& attributes,
                    std::string_view name);                                   // empty if there is none
void set_attribute(std::vector<Attribute>& attributes, Attribute attribute);  // replaces or adds

// The names that an attribute such as `coordinates` lists, without their groups.
std::vector<std::string> names_in(const std::vector<Attribute>& attributes, std::string_view name);

// Whether the attributes make their variable a latitude, a longitude or an axis.
bool marks_coordinate(const std::vector<Attribute>& attributes);

// For a variable on a horizontal grid alone: whether its name or attributes show that it gives the cells'
// position or area.
bool describes_cells(std::string_view name, const std::vector<Attribute>& attributes);

// The coordinates and bounds of a schema: by their own attributes, by those of others, or by their names.
class Coordinates {
 public:
  explicit Coordinates(const Schema& schema);

  bool contains(const Variable& variable) const;

 private:
  std::set<std::string, std::less<>> named_;
};

// `wanted` if the variable is a field of reals that may be rounded to that many mantissa bits, and otherwise
// 0.
int bits_to_keep(const Variable& variable, int wanted, const Coordinates& coordinates);

// For a variable that goes into a classic file: removes its encoding, and CF's attributes for its rounding.
void drop_encoding(Variable& variable);

// Adds the dimension, unless the schema has it with that length. Throws if it has it with another.
DimensionId require_dimension(Schema& schema, const std::string& name, std::uint64_t length);

}  // namespace millrace::proto
