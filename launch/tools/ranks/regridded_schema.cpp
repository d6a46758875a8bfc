#include "launch/tools/ranks/regridded_schema.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "clientlib/core/internal.hpp"
#include "launch/tools/ranks/file_grids.hpp"
#include "launch/tools/ranks/output_schema.hpp"
#include "proto/base/errors.hpp"
#include "proto/model/cf.hpp"
#include "proto/model/elements.hpp"
#include "proto/model/names.hpp"

namespace millrace::launch {
namespace {

using proto::DimensionId;
using DimensionIds = std::vector<DimensionId>;

// Cells that no source cell reaches are missing, so readers must be told a fill value that no result equals.
void declare_fill_value(proto::Variable& variable) {
  const auto attribute = [&](std::string_view name, const std::string& bytes) {
    return proto::Attribute{.name = std::string(name), .type = variable.type, .bytes = bytes};
  };
  const std::string standard = proto::default_fill(variable.type);
  const std::vector<double> missing = proto::numbers_of(variable.attributes, "missing_value");
  if (proto::find_attribute(variable.attributes, proto::fill_attribute) == nullptr) {
    variable.attributes.push_back(attribute(
        proto::fill_attribute, missing.size() == 1
                                   ? proto::number_as(variable.type, missing.front()).value_or(standard)
                                   : standard));
  }
  const bool is_total = proto::quantity_of(variable.attributes) == proto::Quantity::total;
  const auto could_be_result = [&](double marker) {
    return proto::could_be_result(variable, marker, is_total);
  };
  if (could_be_result(proto::number_in(variable.type, proto::fill_value(variable)))) {
    proto::set_attribute(variable.attributes, attribute(proto::fill_attribute, standard));
  }
  if (std::ranges::any_of(missing, could_be_result)) {
    proto::set_attribute(variable.attributes, attribute("missing_value", proto::fill_value(variable)));
  }
}

class SchemaRegridder {
 public:
  SchemaRegridder(const proto::Schema& original, const proto::WeightGrids& grids,
                  const RegridRequest& request, std::vector<VariableOnGrid> variables)
      : original_(original),
        grids_(grids),
        request_(request),
        variables_(std::move(variables)),
        fates_(variables_.size(), Fate::copied),
        reasons_(variables_.size()) {
    for (std::size_t i = 0; i < variables_.size(); ++i) {
      if (const std::optional<detail::SourceLayout>& layout = variables_[i].location.layout) {
        for (const DimensionId id : source_dimensions_of(original, variable_id(i), *layout)) {
          if (!is_source(id)) {
            source_.push_back(id);
          }
        }
      }
    }
    find_replaced();
    for (std::size_t i = 0; i < variables_.size(); ++i) {
      decide(i);
    }
    define_dimensions();
  }

  RegriddedSchema finish(std::vector<std::string>& left_out) && {
    RegriddedSchema result{.grids = grids_, .input = original_, .output = original_};
    to_wire(grids_.whole_destination(), result.load.mutable_stored());
    std::vector<std::string> dropped;
    for (std::size_t i = 0; i < variables_.size(); ++i) {
      if (fates_[i] == Fate::replaced || fates_[i] == Fate::left_out) {
        dropped.emplace_back(proto::leaf_of(variable(i).name));
      }
    }
    std::vector<proto::Variable> inputs;
    for (std::size_t i = 0; i < variables_.size(); ++i) {
      const std::string& name = variable(i).name;
      if (fates_[i] == Fate::replaced) {
        result.replaced.push_back(name);
      } else if (fates_[i] == Fate::left_out) {
        left_out.push_back("the variable '" + name + "', " + reasons_[i]);
      } else {
        inputs.push_back(variable(i));
        outputs_.push_back(fates_[i] == Fate::regridded ? regridded(i, dropped, result) : copied(i));
      }
      if (fates_[i] == Fate::passed_over) {
        result.passed_over.push_back(name);
      }
    }
    std::vector<proto::Group> groups = original_.groups();
    proto::set_attribute(groups.front().attributes,
                         proto::text_attribute(proto::weight_file_attribute, request_.weights.string()));
    for (const DimensionId id : source_) {
      result.source_dimensions.push_back(original_[id].name);
    }
    result.input = {original_.format(), original_.groups(), original_.dimensions(), std::move(inputs)};
    result.output = {original_.format(), std::move(groups), std::move(dimensions_), std::move(outputs_)};
    return result;
  }

 private:
  enum class Fate : std::uint8_t { copied, passed_over, regridded, replaced, left_out };

  const proto::Variable& variable(std::size_t i) const { return original_.variables()[i]; }
  bool is_source(DimensionId id) const { return std::ranges::count(source_, id) > 0; }

  bool uses_source(std::size_t i) const {
    return std::ranges::find_first_of(variable(i).dimensions, source_) != variable(i).dimensions.end();
  }

  // Those of a variable's dimensions that regridding leaves it.
  DimensionIds other_dimensions(std::size_t i) const {
    DimensionIds others = variable(i).dimensions;
    if (const std::optional<detail::SourceLayout>& layout = variables_[i].location.layout) {
      const auto first = others.begin() + static_cast<std::ptrdiff_t>(layout->axes.begin) +
                         (original_.has_records(variable_id(i)) ? 1 : 0);
      others.erase(first, first + static_cast<std::ptrdiff_t>(layout->axes.size()));
    }
    return others;
  }

  bool has_taken_name(std::size_t i) const {
    return std::ranges::count(grids_.variables, variable(i).name, &proto::GridVariable::name) > 0;
  }

  bool has_taken_dimension(std::size_t i) const {
    const std::vector<std::string> taken = grids_.destination_dimensions();
    return std::ranges::any_of(other_dimensions(i), [&](DimensionId id) {
      return std::ranges::count(taken, original_[id].name) > 0;
    });
  }

  // The source cells' positions and areas, and labels along some of the grid's dimensions.
  void find_replaced() {
    std::set<std::string, std::less<>> bounds;
    for (std::size_t i = 0; i < variables_.size(); ++i) {
      const VariableOnGrid& found = variables_[i];
      const DimensionIds& own = variable(i).dimensions;
      const bool is_axis = own.size() == 1 && original_[own.front()].name == variable(i).name;
      const bool is_area =
          found.is_measure || proto::gives_cell_area(variable(i).name, variable(i).attributes);
      const bool is_label = found.is_listed && !found.location.layout && found.location.coordinates.empty();
      const bool on_grid_alone = std::ranges::all_of(own, [&](DimensionId id) { return is_source(id); });
      if (uses_source(i) && (found.is_coordinate || (on_grid_alone && (is_axis || is_area || is_label)))) {
        fates_[i] = Fate::replaced;
        std::ranges::copy(names_of_bounds(variable(i)), std::inserter(bounds, bounds.end()));
      }
    }
    for (std::size_t i = 0; i < variables_.size(); ++i) {
      if (uses_source(i) && bounds.contains(proto::leaf_of(variable(i).name))) {
        fates_[i] = Fate::replaced;
      }
    }
  }

  // A variable of a staggered grid shares dimensions with the source grid. It stays as it is if its
  // coordinates can stay too.
  bool keep_coordinates_of(std::size_t i) {
    const std::vector<std::string>& names = variables_[i].location.coordinates;
    std::vector<std::size_t> kept;
    for (const std::string& name : names) {
      const std::optional<proto::VariableId> id = original_.find_variable(name);
      if (!id || has_taken_name(proto::index_of(*id))) {
        return false;
      }
      kept.push_back(proto::index_of(*id));
      for (const std::string& of_bounds : names_of_bounds(original_[*id])) {
        const std::string group = name.substr(0, name.size() - proto::leaf_of(name).size());
        const std::optional<proto::VariableId> bounds = original_.find_variable(group + of_bounds);
        if (bounds && !has_taken_name(proto::index_of(*bounds))) {
          kept.push_back(proto::index_of(*bounds));
        }
      }
    }
    const bool is_elsewhere =
        !names.empty() && std::ranges::none_of(variables_, [&](const VariableOnGrid& each) {
          return each.location.layout && each.location.coordinates == names;
        });
    for (const std::size_t coordinate : kept) {
      fates_[coordinate] = is_elsewhere ? Fate::copied : fates_[coordinate];
    }
    return is_elsewhere;
  }

  std::string obstacle_to_regridding(std::size_t i) const {
    if (!proto::convertible(variable(i).type, Type::float64) ||
        proto::text_of(variable(i).attributes, "_Unsigned") == "true" ||
        original_.has_inner_unlimited(variable_id(i))) {
      return "it holds text, is _Unsigned, or has an inner unlimited dimension";
    }
    return variables_[i].obstacle;
  }

  void leave_out(std::size_t i, const std::string& reason) {
    fates_[i] = Fate::left_out;
    reasons_[i] = reason;
  }

  void decide(std::size_t i) {
    const detail::GridLocation& location = variables_[i].location;
    if (fates_[i] == Fate::replaced || (variables_[i].is_coordinate && uses_source(i))) {
      return;
    }
    const std::string partly = location.difference.empty()
                                   ? "which is on only a part of the source grid"
                                   : "which is on another grid: " + location.difference;
    const bool shares_source = !location.layout && uses_source(i);
    if (has_taken_name(i)) {
      leave_out(i, "whose name the destination grid needs");
    } else if (has_taken_dimension(i)) {
      leave_out(i, shares_source ? partly : "which has a dimension whose name the destination grid needs");
    } else if (shares_source) {
      const bool kept = keep_coordinates_of(i);
      fates_[i] = Fate::passed_over;
      if (!kept) {
        leave_out(i, partly);
      }
    } else if (!location.layout) {
      const bool has_size = proto::find_source_axes(original_.record_shape(variable_id(i)), grids_.source) ||
                            !location.difference.empty();
      fates_[i] = has_size && !variables_[i].is_coordinate ? Fate::passed_over : Fate::copied;
    } else if (const std::string obstacle = obstacle_to_regridding(i); !obstacle.empty()) {
      leave_out(i, "which cannot be regridded: " + obstacle);
    } else {
      fates_[i] = Fate::regridded;
    }
  }

  // A dimension goes if only the source grid and its description use it.
  void define_dimensions() {
    std::set<DimensionId> gone(source_.begin(), source_.end());
    std::set<DimensionId> needed;
    for (std::size_t i = 0; i < variables_.size(); ++i) {
      if (fates_[i] == Fate::replaced) {
        gone.insert(variable(i).dimensions.begin(), variable(i).dimensions.end());
        continue;
      }
      for (const DimensionId id : other_dimensions(i)) {
        if (fates_[i] != Fate::left_out || !is_source(id)) {
          needed.insert(id);
        }
      }
    }
    const std::vector<std::string> taken = grids_.destination_dimensions();
    for (std::uint32_t number = 0; number < original_.dimensions().size(); ++number) {
      const DimensionId id{number};
      if (std::ranges::count(taken, original_[id].name) == 0 && (needed.contains(id) || !gone.contains(id))) {
        new_ids_[id] = static_cast<DimensionId>(dimensions_.size());
        dimensions_.push_back(original_[id]);
      }
    }
    proto::Schema with_destination(Format::netcdf4, {proto::Group{}}, dimensions_, {});
    destination_ =
        proto::define_destination(with_destination, grids_, proto::Subset(grids_.whole_destination()));
    dimensions_ = with_destination.dimensions();
    outputs_ = with_destination.variables();
  }

  proto::Variable copied(std::size_t i) const {
    proto::Variable output = variable(i);
    output.dimensions = other_dimensions(i);
    for (DimensionId& id : output.dimensions) {
      id = new_ids_.at(id);
    }
    return output;
  }

  proto::Variable regridded(std::size_t i, const std::vector<std::string>& dropped,
                            RegriddedSchema& result) const {
    proto::Variable output = copied(i);
    auto missing = proto::MissingValues::of(output.type, output.attributes);
    if (request_.missing_value) {
      missing.add_marker(output.type, *request_.missing_value);
      missing.includes_nan |= std::isnan(*request_.missing_value);
    }
    wire::LoadWeights::Source& source = *result.load.add_sources();
    source.set_name(output.name);
    to_wire(missing, source.mutable_missing());
    result.load.set_for_totals(result.load.for_totals() ||
                               proto::quantity_of(output.attributes) == proto::Quantity::total);
    result.layouts[output.name] = *variables_[i].location.layout;
    output.dimensions.insert(output.dimensions.end(), destination_.begin(), destination_.end());
    output.encoding.chunks.clear();
    output.encoding.keep_bits = 0;
    proto::refer_to_destination(output, grids_, dropped);
    proto::widen_for_regridding(output);
    declare_fill_value(output);
    return output;
  }

  const proto::Schema& original_;
  const proto::WeightGrids& grids_;
  const RegridRequest& request_;
  std::vector<VariableOnGrid> variables_;
  std::vector<Fate> fates_;
  std::vector<std::string> reasons_;  // why a variable is left out
  DimensionIds source_;
  std::map<DimensionId, DimensionId> new_ids_;  // of the original's dimensions that the output has
  DimensionIds destination_;
  std::vector<proto::Dimension> dimensions_;
  std::vector<proto::Variable> outputs_;
};

}  // namespace

RegriddedSchema regrid_schema(const proto::Schema& original, const RegridRequest& request, Service& service,
                              std::vector<std::string>& left_out) {
  proto::WeightGrids grids;
  std::vector<VariableOnGrid> variables;
  service.run_alone([&](Connection& io) {
    grids = detail::Regridding::inspect(detail::Internal::state_of(io), request.weights);
    variables = locate_variables(original, request.input, request.weights, grids, io, service.open_options());
  });
  return SchemaRegridder(original, grids, request, std::move(variables)).finish(left_out);
}

}  // namespace millrace::launch
