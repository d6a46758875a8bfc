#include "clientlib/streams/model_variables.hpp"

#include <algorithm>

#include "clientlib/core/states.hpp"
#include "proto/base/limits.hpp"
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

}  // namespace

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

Sample ModelVariable::sample_of(const Input& given, std::vector<double>& scratch) const {
  if (given.type == Type::float32 || given.type == Type::float64) {
    return {.values = given, .fill = fill()};
  }
  scratch.resize(given.count);
  proto::convert(given.type, static_cast<const std::byte*>(given.data), Type::float64,
                 reinterpret_cast<std::byte*>(scratch.data()), given.count,
                 proto::default_fill(Type::float64));
  return {.values = scratch, .fill = fill()};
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
    variable.kind = ModelVariable::Kind::static_field;
    variable.values.emplace(*static_values);
  }
  return add(std::move(variable));
}

std::uint32_t ModelVariables::add_coordinate(std::string_view name,
                                             const std::vector<std::string>& dimensions, const Extents& shape,
                                             const Input& values) {
  const proto::Shape lengths = to_shape(shape, "the shape");
  ModelVariable variable{.kind = ModelVariable::Kind::coordinate,
                         .name = checked_name(name),
                         .dimensions = checked_dimensions(dimensions, lengths)};
  check_values(variable.name, values, proto::element_count(lengths));
  variable.values.emplace(values);
  const std::uint32_t id = add(std::move(variable));
  note_lengths(variables_[id].dimensions, lengths);
  return id;
}

void ModelVariables::set_attribute(std::uint32_t variable, std::string_view name, const Value& value) {
  if (name == "missing_value") {
    mark_missing(variables_.at(variable), name, value);
  }
  if (name != proto::fill_attribute) {
    std::vector<proto::Attribute>& attributes = variables_.at(variable).attributes;
    proto::set_attribute(attributes, checked_attribute(name, value));
    if (name == "bounds" || name == "coordinates" || name == "cell_measures") {
      const std::vector<std::string> names = proto::names_in(attributes, name);
      (name == "bounds" ? bounds_ : referred_to_).insert(names.begin(), names.end());
    }
    return;
  }
  mark_missing(variables_.at(variable), name, value);
}

void ModelVariables::set_global_attribute(std::string_view name, const Value& value) {
  proto::set_attribute(global_attributes_, checked_attribute(name, value));
}

bool ModelVariables::is_of_a_grid(const std::string& dimension) const {
  return std::ranges::any_of(
      grids_, [&](const ModelGrid& grid) { return std::ranges::count(grid.dimensions, dimension) > 0; });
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
