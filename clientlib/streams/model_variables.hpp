// The grids, fields and coordinates that a model has defined for its streams.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "clientlib/core/internal.hpp"
#include "clientlib/streams/accumulator.hpp"
#include "millrace/decomposition.hpp"
#include "proto/model/schema.hpp"

namespace millrace::client {

struct ModelGrid {
  Decomposition decomposition;
  std::vector<std::string> dimensions;
  proto::Shape shape;
};

struct ModelVariable {
  std::string name;
  const ModelGrid* grid = nullptr;  // null for a coordinate
  std::vector<std::string> dimensions;
  std::vector<proto::Attribute> attributes;
  std::optional<double> fill_value;
  std::optional<Value> values;  // this rank's of a static field, or all of a coordinate's
  std::uint32_t id = 0;
  const ModelVariable* original = nullptr;  // of a field on other levels: the one that the model sends
  bool holds_layer_totals = false;          // of such a field

  // Worked out from the attributes by note_attributes(). Markers are empty if they do not say all that is
  // missing.
  proto::Packing packing;
  std::optional<Markers> of_floats;
  std::optional<Markers> of_doubles;
  mutable std::optional<std::pair<Type, proto::MissingValues>> missing_when_converted;  // for the last type
  void note_attributes();

  double fill() const;  // `fill_value`, or netCDF's default for reals
  std::vector<proto::Attribute> attributes_with_fill() const;

  // The values as floats or doubles, in `scratch` if they are integers or have a valid range. Throws for
  // reals whose attributes say that they are packed.
  Sample sample_of(const Input& given, std::vector<double>& scratch) const;
  Input stored_values() const { return {values->type(), values->bytes().data(), values->count()}; }
};

// The coordinates among `candidates` that may be the field's. Where its own grid has a latitude, a longitude
// or an axis, those of other grids are not, unless the field lists them.
std::vector<const ModelVariable*> own_coordinates(const ModelVariable& field,
                                                  std::vector<const ModelVariable*> candidates);

// "latitude", "longitude", the `axis`, or nothing.
std::string role_of(const ModelVariable& coordinate);

std::vector<double> as_doubles(const Input& values);

// The global index of each of a static field's or a coordinate's values on this rank, or -1.
std::vector<std::int64_t> cells_of(const ModelVariable& variable);

void check_not_freed(const ModelVariable& field);

// An add function throws, and changes nothing, if its arguments are wrong.
class ModelVariables {
 public:
  std::uint32_t add_grid(const Decomposition& decomposition, const std::vector<std::string>& dimensions);
  std::uint32_t add_field(std::string_view name, std::uint32_t grid, std::optional<double> fill_value,
                          const std::optional<Input>& static_values);
  std::uint32_t add_coordinate(std::string_view name, const std::vector<std::string>& dimensions,
                               const Extents& shape, const Input& values);
  const ModelVariable& add_on_other_levels(ModelVariable field);  // no name leads to it
  void set_attribute(std::uint32_t variable, std::string_view name, const Value& value);
  void set_global_attribute(std::string_view name, const Value& value);

  const std::deque<ModelVariable>& all() const { return variables_; }
  const std::vector<proto::Attribute>& global_attributes() const { return global_attributes_; }
  std::uint64_t length_of(const std::string& dimension) const { return lengths_.at(dimension); }
  proto::Shape shape_of(const ModelVariable& variable) const;
  bool is_of_a_grid(const std::string& dimension) const;

  // Whether some variable's `bounds`, `coordinates` or `cell_measures` names this one.
  bool is_bounds(const std::string& name) const { return bounds_.contains(name); }
  bool is_listed(const std::string& name) const { return listed_.contains(name); }
  bool is_measure(const std::string& name) const { return measures_.contains(name); }

  // Whether any attribute names it as a part of a grid's description.
  bool describes_grid(const std::string& name) const { return of_grids_.contains(name); }

  const ModelVariable* find(const std::string& name) const;  // null if there is none

  // The field or static field. Throws, with the nearest name, if there is none.
  const ModelVariable& field(const std::string& name) const;

 private:
  std::vector<std::string> checked_dimensions(const std::vector<std::string>& dimensions,
                                              const proto::Shape& shape) const;
  void note_lengths(const std::vector<std::string>& dimensions, const proto::Shape& shape);
  std::uint32_t add(ModelVariable variable);

  std::deque<ModelGrid> grids_;
  std::deque<ModelVariable> variables_;
  std::map<std::string, std::uint32_t> ids_;
  std::map<std::string, std::uint64_t> lengths_;
  std::vector<proto::Attribute> global_attributes_;
  std::set<std::string> bounds_;
  std::set<std::string> listed_;
  std::set<std::string> measures_;
  std::set<std::string> of_grids_;
};

// Throws unless the values are numbers, and as many as the variable has on this rank.
void check_values(const std::string& name, const Input& values, std::size_t expected);

}  // namespace millrace::client
