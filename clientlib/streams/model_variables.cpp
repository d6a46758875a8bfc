#include "clientlib/streams/model_variables.hpp"

#include <algorithm>
#include <numeric>

#include "clientlib/core/states.hpp"
#include "proto/base/limits.hpp"
#include "proto/base/masked_exceptions.hpp"
#include "proto/base/spelling.hpp"
#include "proto/model/cf.hpp"
#include "proto/model/elements.hpp"
#include "proto/model/names.hpp"

namespace millrace::client {
namespace {

using proto::fail;

constexpr double default_real_fill = 9.9692099683868690e+36;

std::string checked_name(std::string_view given) {
  std::string name = proto::normalised(given);
  proto::check_name(name);
  return name;
}

proto::Attribute checked_attribute(std::string_view name, const Value& value) {
  return {.name = checked_name(name), .type = value.type(), .bytes = value.bytes()};
}

// _FillValue and missing_value both set the one value that marks missing cells.
void mark_missing(ModelVariable& variable, std::string_view attribute, const Value& value) {
  check_values(std::string(attribute), {value.type(), nullptr, value.count()}, 1);
  const double marker = value.as<double>().front();
  const bool is_fill = attribute == proto::fill_attribute;
  const bool has_other = is_fill ? proto::find_attribute(variable.attributes, "missing_value") != nullptr
                                 : variable.fill_value.has_value();
  if (has_other &&
      proto::number_as(Type::float32, marker) != proto::number_as(Type::float32, variable.fill())) {
    fail(ErrorCode::invalid, "the ", attribute, " of '", variable.name, "' is ", marker, ", but ",
         variable.fill(), " already marks its missing cells");
  }
  if (is_fill || !has_other) {
    variable.fill_value = marker;
  }
}

std::optional<Markers> markers_of(const proto::MissingValues& missing) {
  if (missing.has_range() || missing.markers.size() > (missing.includes_nan ? 1 : 2)) {
    return std::nullopt;
  }
  return Markers{.first = missing.markers.empty() ? proto::gap : missing.markers.front(),
                 .second = missing.markers.empty() ? proto::gap : missing.markers.back(),
                 .includes_nan = missing.includes_nan};
}

void check_may_be_packed(const std::string& name, Type type) {
  if (proto::is_real(type)) {
    fail(ErrorCode::invalid, "'", name,
         "' has a scale_factor or an add_offset, so its values must be the packed integers, and not reals; "
         "to give reals, leave those attributes out");
  }
}

void convert_to_doubles(const Input& values, std::vector<double>& doubles) {
  doubles.resize(values.count);
  proto::convert(values.type, static_cast<const std::byte*>(values.data), Type::float64,
                 reinterpret_cast<std::byte*>(doubles.data()), values.count,
                 proto::default_fill(Type::float64));
}

}  // namespace

std::vector<double> as_doubles(const Input& values) {
  std::vector<double> doubles;
  convert_to_doubles(values, doubles);
  return doubles;
}

std::vector<std::int64_t> cells_of(const ModelVariable& variable) {
  if (variable.grid != nullptr) {
    const detail::DecompositionState& map = detail::Internal::state_of(variable.grid->decomposition);
    return indices_of(map.segments, map.shares, map.local_size);
  }
  std::vector<std::int64_t> cells(variable.values->count());
  std::iota(cells.begin(), cells.end(), 0);
  return cells;
}

void check_not_freed(const ModelVariable& field) {
  if (detail::Internal::state_of(field.grid->decomposition).freed) {
    fail(ErrorCode::invalid, "the decomposition of field '", field.name, "' has been freed");
  }
}

std::string role_of(const ModelVariable& coordinate) {
  const proto::Angle angle = proto::angle_of(coordinate.name, coordinate.attributes, true);
  return angle == proto::Angle::latitude    ? "latitude"
         : angle == proto::Angle::longitude ? "longitude"
                                            : proto::text_of(coordinate.attributes, "axis");
}

std::vector<const ModelVariable*> own_coordinates(const ModelVariable& field,
                                                  std::vector<const ModelVariable*> candidates) {
  std::set<std::string> own_roles;
  for (const ModelVariable* each : candidates) {
    if (each->grid == field.grid && field.grid != nullptr) {
      own_roles.insert(role_of(*each));
    }
  }
  own_roles.erase("");
  const std::vector<std::string> listed = proto::names_in(field.attributes, "coordinates");
  std::erase_if(candidates, [&](const ModelVariable* each) {
    return !own_roles.empty() && each->grid != field.grid && own_roles.contains(role_of(*each)) &&
           std::ranges::count(listed, each->name) == 0;
  });
  return candidates;
}

void check_values(const std::string& name, const Input& values, std::size_t expected) {
  detail::check_known(values.type, Type::int8, Type::string, "type");
  if (values.type == Type::text || values.type == Type::string) {
    fail(ErrorCode::invalid, "the values of '", name, "' must be numbers");
  }
  if (values.count != expected) {
    fail(ErrorCode::invalid, "the buffer for '", name, "' has ", values.count, " elements, but ", expected,
         " are needed");
  }
}

double ModelVariable::fill() const {
  return fill_value.value_or(default_real_fill);
}

std::vector<proto::Attribute> ModelVariable::attributes_with_fill() const {
  std::vector<proto::Attribute> all = attributes;
  if (fill_value) {
    all.push_back({.name = std::string(proto::fill_attribute),
                   .type = Type::float64,
                   .bytes = *proto::number_as(Type::float64, *fill_value)});
  }
  return all;
}

void ModelVariable::note_attributes() {
  const std::vector<proto::Attribute> all = attributes_with_fill();
  packing = proto::Packing::of(all);
  missing_when_converted.reset();
  of_floats = markers_of(proto::MissingValues::of(Type::float32, all));
  of_doubles = markers_of(proto::MissingValues::of(Type::float64, all));
}

Sample ModelVariable::sample_of(const Input& given, std::vector<double>& scratch) const {
  if (packing.packs()) {
    check_may_be_packed(name, given.type);
  }
  if (given.type == Type::float32 && of_floats) {
    return {.values = given, .fill = *of_floats};
  }
  if (given.type == Type::float64 && of_doubles) {
    return {.values = given, .fill = *of_doubles};
  }
  const proto::MaskedExceptions masked;
  if (!missing_when_converted || missing_when_converted->first != given.type) {
    missing_when_converted.emplace(given.type, proto::MissingValues::of(given.type, attributes_with_fill()));
  }
  const proto::MissingValues& missing = missing_when_converted->second;
  convert_to_doubles(given, scratch);
  if (const std::optional<Markers> markers = markers_of(missing)) {
    return {.values = scratch, .fill = *markers};
  }
  for (double& value : scratch) {
    value = missing.contains(value) ? proto::gap : value;
  }
  return {.values = scratch, .fill = {}};
}

std::vector<std::string> ModelVariables::checked_dimensions(const std::vector<std::string>& dimensions,
                                                            const proto::Shape& shape) const {
  if (dimensions.size() != shape.size()) {
    fail(ErrorCode::invalid, "the shape ", proto::describe(shape), " needs ", shape.size(),
         " names of dimensions, not ", dimensions.size());
  }
  std::vector<std::string> names;
  for (const std::string& given : dimensions) {
    const std::uint64_t length = shape[names.size()];
    const std::string name = checked_name(given);
    if (name == "time" || length == 0 || std::ranges::count(names, name) > 0) {
      fail(ErrorCode::invalid, "dimension '", name, "' ",
           name == "time" ? "is added by the streams"
           : length == 0  ? "has length 0"
                          : "is named twice");
    }
    if (lengths_.contains(name) && lengths_.at(name) != length) {
      fail(ErrorCode::invalid, "dimension '", name, "' has length ", length, " here, but had ",
           lengths_.at(name), " before");
    }
    names.push_back(name);
  }
  return names;
}

void ModelVariables::note_lengths(const std::vector<std::string>& dimensions, const proto::Shape& shape) {
  for (std::size_t d = 0; d < shape.size(); ++d) {
    lengths_[dimensions[d]] = shape[d];
  }
}

std::uint32_t ModelVariables::add_grid(const Decomposition& decomposition,
                                       const std::vector<std::string>& dimensions) {
  const proto::Shape shape = to_shape(decomposition.shape(), "the shape");
  const ModelGrid& grid = grids_.emplace_back(ModelGrid{
      .decomposition = decomposition, .dimensions = checked_dimensions(dimensions, shape), .shape = shape});
  note_lengths(grid.dimensions, shape);
  return static_cast<std::uint32_t>(grids_.size() - 1);
}

std::uint32_t ModelVariables::add(ModelVariable variable) {
  if (ids_.contains(variable.name)) {
    fail(ErrorCode::exists, "there is already a field or a coordinate '", variable.name, "'");
  }
  if (variables_.size() >= proto::limits::stream_fields) {
    fail(ErrorCode::invalid, "'", variable.name, "' is beyond the limit of ", proto::limits::stream_fields,
         " fields and coordinates");
  }
  variable.id = static_cast<std::uint32_t>(variables_.size());
  variable.note_attributes();
  ids_.emplace(variable.name, variable.id);
  return variables_.emplace_back(std::move(variable)).id;
}

std::uint32_t ModelVariables::add_field(std::string_view name, std::uint32_t grid,
                                        std::optional<double> fill_value,
                                        const std::optional<Input>& static_values) {
  const ModelGrid& on = grids_.at(grid);
  ModelVariable variable{
      .name = checked_name(name), .grid = &on, .dimensions = on.dimensions, .fill_value = fill_value};
  if (static_values) {
    check_values(variable.name, *static_values, on.decomposition.local_size());
    variable.values.emplace(*static_values);
  }
  return add(std::move(variable));
}

std::uint32_t ModelVariables::add_coordinate(std::string_view name,
                                             const std::vector<std::string>& dimensions, const Extents& shape,
                                             const Input& values) {
  const proto::Shape lengths = to_shape(shape, "the shape");
  ModelVariable variable{.name = checked_name(name), .dimensions = checked_dimensions(dimensions, lengths)};
  check_values(variable.name, values, proto::element_count(lengths));
  variable.values.emplace(values);
  const std::uint32_t id = add(std::move(variable));
  note_lengths(variables_[id].dimensions, lengths);
  return id;
}

const ModelVariable& ModelVariables::add_on_other_levels(ModelVariable field) {
  field.id = static_cast<std::uint32_t>(variables_.size());
  return variables_.emplace_back(std::move(field));
}

void ModelVariables::set_attribute(std::uint32_t variable, std::string_view name, const Value& value) {
  ModelVariable& owner = variables_.at(variable);
  const std::vector attribute{checked_attribute(name, value)};
  if (owner.values && proto::Packing::of(attribute).packs()) {
    check_may_be_packed(owner.name, owner.values->type());
  }
  if (name == "missing_value" || name == proto::fill_attribute) {
    mark_missing(owner, name, value);
  }
  if (name != proto::fill_attribute) {
    proto::set_attribute(owner.attributes, attribute.front());
  }
  owner.note_attributes();
  const std::vector<std::string> names = proto::names_of_grid_variables(attribute);
  of_grids_.insert(names.begin(), names.end());
  if (name == "bounds" || name == "coordinates" || name == "cell_measures") {
    (name == "bounds"        ? bounds_
     : name == "coordinates" ? listed_
                             : measures_)
        .insert(names.begin(), names.end());
  }
}

void ModelVariables::set_global_attribute(std::string_view name, const Value& value) {
  proto::set_attribute(global_attributes_, checked_attribute(name, value));
}

proto::Shape ModelVariables::shape_of(const ModelVariable& variable) const {
  if (variable.grid != nullptr) {
    return variable.grid->shape;
  }
  proto::Shape shape;
  for (const std::string& dimension : variable.dimensions) {
    shape.push_back(length_of(dimension));
  }
  return shape;
}

bool ModelVariables::is_of_a_grid(const std::string& dimension) const {
  return std::ranges::any_of(
      grids_, [&](const ModelGrid& grid) { return std::ranges::count(grid.dimensions, dimension) > 0; });
}

const ModelVariable* ModelVariables::find(const std::string& name) const {
  return ids_.contains(name) ? &variables_[ids_.at(name)] : nullptr;
}

const ModelVariable& ModelVariables::field(const std::string& name) const {
  if (!ids_.contains(name)) {
    std::vector<std::string> names;
    for (const ModelVariable& variable : variables_) {
      if (variable.grid != nullptr) {
        names.push_back(variable.name);
      }
    }
    fail(ErrorCode::not_found, "the model has no field '", name, "'", proto::suggest(name, names));
  }
  const ModelVariable& found = variables_[ids_.at(name)];
  if (found.grid == nullptr) {
    fail(ErrorCode::invalid, "'", name,
         "' is a coordinate, which goes into every file that uses its dimensions");
  }
  return found;
}

}  // namespace millrace::client
