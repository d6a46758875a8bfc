#include "launch/tools/ranks/regridded_schema.hpp"

#include <algorithm>
#include <set>

#include "clientlib/core/internal.hpp"
#include "clientlib/core/regridding.hpp"
#include "proto/base/errors.hpp"
#include "proto/model/cf.hpp"
#include "proto/model/elements.hpp"
#include "proto/model/names.hpp"

namespace millrace::launch {
namespace {

using proto::DimensionId;
using proto::VariableId;
using DimensionIds = std::vector<DimensionId>;

// The dimensions that the most variables have with the source grid's size.
DimensionIds find_source_dimensions(const proto::Schema& schema, const proto::WeightGrids& grids,
                                    const std::string& weights) {
  std::map<DimensionIds, std::size_t> uses;
  std::optional<VariableId> largest;
  for (std::uint32_t number = 0; number < schema.variables().size(); ++number) {
    const VariableId id{number};
    const proto::Shape shape = schema.record_shape(id);
    if (const std::optional<proto::Range> axes = proto::find_source_axes(shape, grids.source)) {
      const std::span own =
          std::span(schema[id].dimensions).last(shape.size()).subspan(axes->begin, axes->size());
      ++uses[{own.begin(), own.end()}];
    }
    if (!largest || proto::element_count(schema.shape(id)) > proto::element_count(schema.shape(*largest))) {
      largest = id;
    }
  }
  if (uses.empty()) {
    proto::fail(ErrorCode::invalid, "the weights '", weights, "' are for a source grid of ",
                proto::describe(grids.source), " cells, which no variable is on",
                largest ? "; the largest, '" + schema[*largest].name + "', is " +
                              proto::describe(schema.shape(*largest)) +
                              (schema.has_records(*largest)
                                   ? ", whose first dimension is unlimited and does not count"
                                   : "")
                        : "");
  }
  return std::ranges::max_element(uses, {}, [](const auto& each) { return each.second; })->first;
}

// The names of the variables that give the position, the corners or the area of the source grid's cells.
std::vector<std::string> describing_source(const proto::Schema& schema, const DimensionIds& source) {
  std::set<std::string> referred_to;
  for (const proto::Variable& variable : schema.variables()) {
    for (const char* attribute : {"coordinates", "cell_measures"}) {
      const std::vector<std::string> names = proto::names_in(variable.attributes, attribute);
      referred_to.insert(names.begin(), names.end());
    }
  }
  std::vector<std::string> names;
  for (const proto::Variable& variable : schema.variables()) {
    const std::string name(proto::leaf_of(variable.name));
    const auto is_source = [&](DimensionId id) { return std::ranges::count(source, id) > 0; };
    const bool horizontal =
        !variable.dimensions.empty() && std::ranges::all_of(variable.dimensions, is_source);
    const bool is_axis =
        variable.dimensions.size() == 1 && schema[variable.dimensions.front()].name == variable.name;
    if (horizontal &&
        (is_axis || referred_to.contains(name) || proto::describes_cells(name, variable.attributes))) {
      names.insert(names.end(), {name, name + "_bnds", name + "_vertices"});
      std::ranges::copy(proto::names_in(variable.attributes, "bounds"), std::back_inserter(names));
    }
  }
  return names;
}

// Cells that no source cell reaches are missing, so readers must be told the fill value.
void declare_fill_value(proto::Variable& variable) {
  if (proto::find_attribute(variable.attributes, proto::fill_attribute) != nullptr) {
    return;
  }
  proto::Variable filled{.type = variable.type};
  if (const proto::Attribute* missing = proto::find_attribute(variable.attributes, "missing_value")) {
    filled.attributes = {
        {.name = std::string(proto::fill_attribute), .type = missing->type, .bytes = missing->bytes}};
  }
  variable.attributes.push_back({.name = std::string(proto::fill_attribute),
                                 .type = variable.type,
                                 .bytes = proto::fill_value(filled)});
}

class SchemaRegridder {
 public:
  SchemaRegridder(const proto::Schema& original, const proto::WeightGrids& grids, const std::string& weights)
      : original_(original),
        grids_(grids),
        source_(find_source_dimensions(original, grids, weights)),
        dropped_(describing_source(original, source_)),
        weights_(weights) {
    const std::vector<std::string> taken = grids.destination_dimensions();
    const std::set<DimensionId> unused = used_only_by_replaced();
    for (std::uint32_t number = 0; number < original.dimensions().size(); ++number) {
      const proto::Dimension& dimension = original.dimensions()[number];
      if (std::ranges::count(source_, DimensionId{number}) == 0 &&
          std::ranges::count(taken, dimension.name) == 0 && !unused.contains(DimensionId{number})) {
        new_ids_[DimensionId{number}] = static_cast<DimensionId>(dimensions_.size());
        dimensions_.push_back(dimension);
      }
    }
    proto::Schema with_destination(Format::netcdf4, {proto::Group{}}, dimensions_, {});
    destination_ = proto::define_destination(with_destination, grids, grids.destination);
    dimensions_ = with_destination.dimensions();
    outputs_ = with_destination.variables();
  }

  // Returns why the variable is left out, if it is and does not describe the source grid.
  std::string add(VariableId id) {
    const proto::Variable& variable = original_[id];
    const auto found = std::ranges::search(variable.dimensions, source_);
    const auto is_kept = [&](DimensionId each) { return new_ids_.contains(each); };
    const auto others = static_cast<std::size_t>(std::ranges::count_if(variable.dimensions, is_kept));
    if (is_replaced(variable)) {
      replaced_.push_back(variable.name);
      return "";
    }
    if (std::ranges::count(grids_.variables, variable.name, &proto::GridVariable::name) > 0) {
      return "whose name the destination grid needs";
    }
    const std::size_t first = original_.has_records(id) ? 1 : 0;
    const auto position = static_cast<std::size_t>(found.begin() - variable.dimensions.begin());
    if (found.empty() ? uses_source(variable) : position < first) {
      return "which is on only a part of the source grid";
    }
    if (others + found.size() != variable.dimensions.size()) {
      return "which has a dimension whose name the destination grid needs";
    }
    const bool is_unsigned = proto::text_of(variable.attributes, "_Unsigned") == "true";
    if (!found.empty() && (!proto::convertible(variable.type, Type::float64) || is_unsigned ||
                           original_.has_inner_unlimited(id))) {
      return "which cannot be regridded: it holds text, is _Unsigned, or has an inner unlimited dimension";
    }
    if (found.empty() && proto::find_source_axes(original_.record_shape(id), grids_.source)) {
      passed_over_.push_back(variable.name);
    }
    inputs_.push_back(variable);
    proto::Variable& output = outputs_.emplace_back(variable);
    std::erase_if(output.dimensions, std::not_fn(is_kept));
    std::ranges::transform(output.dimensions, output.dimensions.begin(),
                           [&](DimensionId each) { return new_ids_.at(each); });
    if (!found.empty()) {
      axes_[variable.name] = {.begin = position - first, .end = position - first + found.size()};
      output.dimensions.insert(output.dimensions.end(), destination_.begin(), destination_.end());
      output.encoding.chunks.clear();
      output.encoding.keep_bits = 0;
      proto::refer_to_destination(output, grids_, dropped_);
      declare_fill_value(output);
    }
    return "";
  }

  RegriddedSchema finish() && {
    std::vector<proto::Group> groups = original_.groups();
    proto::set_attribute(groups.front().attributes,
                         proto::text_attribute(proto::weight_file_attribute, weights_));
    std::vector<std::string> names;
    std::ranges::transform(source_, std::back_inserter(names),
                           [&](DimensionId id) { return original_[id].name; });
    return {.grids = grids_,
            .input = {original_.format(), original_.groups(), original_.dimensions(), std::move(inputs_)},
            .output = {original_.format(), std::move(groups), std::move(dimensions_), std::move(outputs_)},
            .axes = std::move(axes_),
            .source_dimensions = std::move(names),
            .replaced = std::move(replaced_),
            .passed_over = std::move(passed_over_)};
  }

 private:
  bool uses_source(const proto::Variable& variable) const {
    return std::ranges::find_first_of(variable.dimensions, source_) != variable.dimensions.end();
  }

  bool is_replaced(const proto::Variable& variable) const {
    return uses_source(variable) && std::ranges::count(dropped_, proto::leaf_of(variable.name)) > 0;
  }

  std::set<DimensionId> used_only_by_replaced() const {
    std::set<DimensionId> of_replaced;
    std::set<DimensionId> of_others;
    for (const proto::Variable& variable : original_.variables()) {
      (is_replaced(variable) ? of_replaced : of_others)
          .insert(variable.dimensions.begin(), variable.dimensions.end());
    }
    std::erase_if(of_replaced, [&](DimensionId id) { return of_others.contains(id); });
    return of_replaced;
  }

  const proto::Schema& original_;
  const proto::WeightGrids& grids_;
  DimensionIds source_;
  std::vector<std::string> dropped_;
  std::string weights_;
  std::vector<std::string> replaced_;
  std::vector<std::string> passed_over_;
  std::map<DimensionId, DimensionId> new_ids_;  // of the original's dimensions that the output has
  DimensionIds destination_;
  std::vector<proto::Dimension> dimensions_;
  std::vector<proto::Variable> inputs_;
  std::vector<proto::Variable> outputs_;
  std::map<std::string, proto::Range> axes_;
};

}  // namespace

RegriddedSchema regrid_schema(const proto::Schema& original, const std::filesystem::path& weights,
                              Service& service, std::vector<std::string>& left_out) {
  proto::WeightGrids grids;
  service.run_alone(
      [&](Connection& io) { grids = detail::Regridding::inspect(detail::Internal::state_of(io), weights); });
  SchemaRegridder regridder(original, grids, weights);
  for (std::uint32_t number = 0; number < original.variables().size(); ++number) {
    const std::string reason = regridder.add(VariableId{number});
    if (!reason.empty()) {
      left_out.push_back("the variable '" + original.variables()[number].name + "', " + reason);
    }
  }
  return std::move(regridder).finish();
}

}  // namespace millrace::launch
