// What the CF conventions say about a file's variables: which describe the grid, what the others hold,
// and which may be rounded.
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

enum class Angle : std::uint8_t { none, latitude, longitude };

// Which a variable is, by its attributes or else by its name. `is_listed` says that some `coordinates` has
// it.
Angle angle_of(std::string_view name, const std::vector<Attribute>& attributes, bool is_listed);
bool is_possible(Angle angle, double degrees);

// Whether a variable gives its cells' horizontal position. Its units or its `axis` alone show that only if it
// is listed or constant, since a field too can be in degrees north.
bool is_horizontal_coordinate(std::string_view name, const std::vector<Attribute>& attributes, bool is_listed,
                              bool is_constant);

// For a variable on a horizontal grid alone: whether its name or attributes show that it gives the cells'
// area.
bool gives_cell_area(std::string_view name, const std::vector<Attribute>& attributes);

// The word that `cell_methods` has for a name, such as "sum" for "area"; or nothing.
std::string cell_method(const std::vector<Attribute>& attributes, std::string_view name);

// `cell_methods` that name time once, with this method.
std::string with_time_method(const std::string& methods, const std::string& method);

// What a cell's value is, which decides how cells are combined.
enum class Quantity : std::uint8_t { mean, total, classes };
Quantity quantity_of(const std::vector<Attribute>& attributes);

// For values that were worked out from a variable's: removes the attributes with the range of those.
void drop_ranges(std::vector<Attribute>& attributes);

// Whether a value that is worked out from the variable's could equal its fill value, and so read as missing.
// A mean stays among the values; an `unbounded` result, such as a sum, does not.
bool could_be_result(const Variable& variable, double fill, bool unbounded);

// Gives a variable that is to be regridded a type that holds the results, and a fill value beside them.
void widen_for_regridding(Variable& variable);

// The variables that these attributes name as coordinates, bounds, cell measures or terms of a formula.
std::vector<std::string> names_of_grid_variables(const std::vector<Attribute>& attributes);

// Whether its own name or attributes show that a variable describes the grid.
bool describes_grid(std::string_view name, const std::vector<Attribute>& attributes);

// The variables of a schema that describe its grid, by either of those two signs.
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
