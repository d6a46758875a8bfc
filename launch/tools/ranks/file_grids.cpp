#include "launch/tools/ranks/file_grids.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "clientlib/core/internal.hpp"
#include "launch/tools/ranks/output_schema.hpp"
#include "proto/base/errors.hpp"
#include "proto/model/elements.hpp"
#include "proto/model/names.hpp"

namespace millrace::launch {
namespace {

using detail::GridArray;

GridArray grid_array_of(const proto::Schema& schema, proto::VariableId id) {
  GridArray array{.name = schema[id].name,
                  .type = schema[id].type,
                  .shape = schema.shape(id),
                  .attributes = schema[id].attributes,
                  .has_records = schema.has_records(id)};
  for (const proto::DimensionId dimension : schema[id].dimensions) {
    array.dimensions.push_back(schema[dimension].name);
  }
  return array;
}

// Of a coordinate that is stored for each time, the first and the last time.
GridArray::Values read_coordinate(const Variable& variable, bool has_records, std::uint64_t cells) {
  const Extents lengths = variable.shape();
  proto::Shape shape(lengths.begin(), lengths.end());
  proto::Shape stride(shape.size(), 1);
  if (proto::element_count(shape) == 0) {
    return {.shape = shape};
  }
  if (shape.front() > 2 && (has_records || proto::element_count(std::span(shape).subspan(1)) == cells)) {
    stride.front() = shape.front() - 1;
    shape.front() = 2;
  }
  return {.shape = shape,
          .numbers =
              variable.get<double>({.start = proto::Shape(shape.size()), .count = shape, .stride = stride})};
}

std::vector<VariableOnGrid> find_coordinates(const proto::Schema& schema) {
  std::set<std::string, std::less<>> listed;
  std::set<std::string, std::less<>> measures;
  for (const proto::Variable& variable : schema.variables()) {
    std::ranges::copy(proto::names_in(variable.attributes, "coordinates"),
                      std::inserter(listed, listed.end()));
    std::ranges::copy(proto::names_in(variable.attributes, "cell_measures"),
                      std::inserter(measures, measures.end()));
  }
  std::vector<VariableOnGrid> found;
  std::set<std::string, std::less<>> bounds;
  for (const proto::Variable& variable : schema.variables()) {
    const bool is_listed = listed.contains(proto::leaf_of(variable.name));
    const bool is_constant = !schema.has_records(variable_id(found.size()));
    found.push_back({.is_coordinate = proto::is_horizontal_coordinate(variable.name, variable.attributes,
                                                                      is_listed, is_constant),
                     .is_listed = is_listed,
                     .is_measure = measures.contains(proto::leaf_of(variable.name))});
    if (found.back().is_coordinate) {
      std::ranges::copy(names_of_bounds(variable), std::inserter(bounds, bounds.end()));
    }
  }
  for (std::size_t i = 0; i < found.size(); ++i) {
    found[i].is_coordinate |= bounds.contains(proto::leaf_of(schema.variables()[i].name));
  }
  return found;
}

[[noreturn]] void refuse_weights(const proto::Schema& schema, const std::vector<VariableOnGrid>& variables,
                                 const std::string& weights, const proto::Shape& source) {
  std::optional<proto::VariableId> largest;
  for (std::size_t i = 0; i < variables.size(); ++i) {
    const proto::VariableId id = variable_id(i);
    if (!variables[i].location.difference.empty()) {
      proto::fail(ErrorCode::invalid, "no variable is on the source grid of the weights '", weights, "'; '",
                  schema[id].name, "' has its size, but ", variables[i].location.difference);
    }
    if (!largest || proto::element_count(schema.shape(id)) > proto::element_count(schema.shape(*largest))) {
      largest = id;
    }
  }
  proto::fail(
      ErrorCode::invalid, "the weights '", weights, "' are for a source grid of ", proto::describe(source),
      " cells, which no variable is on",
      largest
          ? "; the largest, '" + schema[*largest].name + "', is " + proto::describe(schema.shape(*largest)) +
                (schema.has_records(*largest) ? ", whose first dimension is unlimited and does not count"
                                              : "")
          : "");
}

// Size alone counts only if no variable has coordinates that could be compared, and then only for the
// dimensions that the most variables have.
void settle_unchecked(const proto::Schema& schema, std::vector<VariableOnGrid>& variables) {
  std::set<std::vector<proto::DimensionId>> accepted;
  std::map<std::vector<proto::DimensionId>, std::size_t> uses;
  const auto dimensions_of = [&](std::size_t i) {
    return source_dimensions_of(schema, variable_id(i), *variables[i].location.layout);
  };
  const VariableOnGrid* differing = nullptr;
  for (std::size_t i = 0; i < variables.size(); ++i) {
    const detail::GridLocation& location = variables[i].location;
    if (location.layout && !location.coordinates.empty()) {
      accepted.insert(dimensions_of(i));
    } else if (location.layout) {
      ++uses[dimensions_of(i)];
    } else if (!location.difference.empty()) {
      differing = &variables[i];
    }
  }
  if (accepted.empty() && differing == nullptr && !uses.empty()) {
    accepted.insert(std::ranges::max_element(uses, {}, [](const auto& each) { return each.second; })->first);
  }
  for (std::size_t i = 0; i < variables.size(); ++i) {
    if (variables[i].location.layout && !accepted.contains(dimensions_of(i))) {
      variables[i].location.layout.reset();
    }
  }
}

}  // namespace

std::vector<std::string> names_of_bounds(const proto::Variable& coordinate) {
  std::vector<std::string> names = proto::names_in(coordinate.attributes, "bounds");
  for (const char* ending : {"_bnds", "_bounds", "_vertices"}) {
    names.push_back(proto::concat(proto::leaf_of(coordinate.name), ending));
  }
  return names;
}

std::vector<proto::DimensionId> source_dimensions_of(const proto::Schema& schema, proto::VariableId id,
                                                     const detail::SourceLayout& layout) {
  const std::span own =
      std::span(schema[id].dimensions)
          .subspan(layout.axes.begin + (schema.has_records(id) ? 1 : 0), layout.axes.size());
  return {own.begin(), own.end()};
}

std::vector<VariableOnGrid> locate_variables(const proto::Schema& schema, const std::filesystem::path& input,
                                             const std::filesystem::path& weights,
                                             const proto::WeightGrids& grids, Connection& io,
                                             const OpenOptions& options) {
  std::vector<VariableOnGrid> variables = find_coordinates(schema);
  std::optional<File> file;
  std::vector<GridArray> coordinates;
  for (std::size_t i = 0; i < variables.size(); ++i) {
    const proto::Variable& variable = schema.variables()[i];
    const bool has_records = schema.has_records(variable_id(i));
    if ((proto::convertible(variable.type, Type::float64) || variable.dimensions.empty()) &&
        detail::SourceGrid::helps_to_locate(variable.name, variable.attributes, variables[i].is_listed,
                                            !has_records)) {
      coordinates.push_back(grid_array_of(schema, variable_id(i)));
      coordinates.back().read = [&, name = variable.name, has_records] {
        if (!file) {
          file = io.open(input, options);
        }
        return read_coordinate(file->variable(name), has_records, proto::element_count(grids.source));
      };
    }
  }
  std::vector<const GridArray*> known;
  std::ranges::transform(coordinates, std::back_inserter(known), [](const GridArray& each) { return &each; });
  detail::SourceGrid source(detail::Internal::state_of(io), weights, grids);
  for (std::size_t i = 0; i < variables.size(); ++i) {
    if (VariableOnGrid& variable = variables[i]; !variable.is_coordinate) {
      const GridArray field = grid_array_of(schema, variable_id(i));
      variable.location = source.locate(field, known);
      variable.obstacle = variable.location.layout ? source.obstacle(field, *variable.location.layout) : "";
    }
  }
  if (file) {
    file->close();
  }
  settle_unchecked(schema, variables);
  if (std::ranges::none_of(variables, [](const auto& each) { return each.location.layout.has_value(); })) {
    refuse_weights(schema, variables, weights, grids.source);
  }
  return variables;
}

}  // namespace millrace::launch
