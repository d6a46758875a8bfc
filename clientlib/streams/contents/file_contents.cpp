#include "clientlib/streams/contents/file_contents.hpp"

#include <algorithm>
#include <filesystem>
#include <set>

#include "clientlib/streams/contents/literals.hpp"
#include "clientlib/streams/contents/result_attributes.hpp"
#include "clientlib/streams/levels/level_fields.hpp"
#include "proto/model/cf.hpp"
#include "proto/model/elements.hpp"

namespace millrace::client {
namespace {

using proto::Operation;
using proto::text_attribute;

constexpr std::string_view quantization_variable = "quantization_info";

std::string describe_cells(const proto::StreamDefinition& stream) {
  std::string text = stream.regrid.empty()
                         ? "the model's grid"
                         : "regridded by " + std::filesystem::path(stream.regrid).filename().string();
  for (const proto::RegionRange& range : stream.region) {
    text += proto::concat(", ", range.dimension, " [", range.begin, ", ", range.end, ")");
  }
  return stream.has_place() ? text + ", " + describe_place(stream) : text;
}

class ContentsPlanner {
 public:
  ContentsPlanner(const proto::StreamDefinition& stream, std::span<OutputVariable> outputs,
                  const ModelVariables& model, OutputGrids& grids)
      : stream_(stream),
        outputs_(outputs),
        model_(model),
        grids_(grids),
        contents_{.schema = proto::Schema(stream.format), .regridding = grids.regridding(stream)} {
    for (const OutputVariable& output : outputs) {
      used_.insert(output.source.dimensions.begin(), output.source.dimensions.end());
      replaced_.insert(output.grid.replaced.begin(), output.grid.replaced.end());
      listed_.insert(output.definition.name);
      for (const char* attribute : {"coordinates", "ancillary_variables"}) {
        for (const auto* attributes : {&output.definition.attributes, &output.source.attributes}) {
          std::ranges::copy(proto::names_in(*attributes, attribute),
                            std::inserter(referred_to_, referred_to_.end()));
        }
      }
      has_statistics_ =
          has_statistics_ || (output.accumulator && output.definition.operation != Operation::instant);
    }
  }

  FileContents plan(const TimeAxis& axis) && {
    stream_.at_line(stream_.line, [&] {
      define_globals();
      if (!stream_.once()) {
        define_time(axis);
      }
      if (contents_.regridding != nullptr) {
        destination_ = proto::define_destination(schema(), contents_.regridding->grids(),
                                                 contents_.regridding->stored());
      }
      if (!stream_.points.empty()) {
        define_stations(contents_, stream_.points);
      }
    });
    std::vector<const ModelVariable*> constants;
    for (const ModelVariable& variable : model_.all()) {
      if (variable.values && belongs(variable)) {
        const bool is_regridded_coordinate = variable.grid == nullptr && uses_replaced(variable);
        constants.push_back(is_regridded_coordinate ? &grids_.as_static_field(variable) : &variable);
      }
    }
    std::ranges::for_each(constants, [this](const ModelVariable* each) { define_constant(*each); });
    scalars_ = define_scalars(contents_, stream_, outputs_);
    for (OutputVariable& output : outputs_) {
      if (output.source.original != nullptr) {
        const proto::Levels& levels = stream_.levels[*output.definition.levels];
        stream_.at_line(levels.line, [&] { define_levels(contents_, levels, model_); });
      }
      stream_.at_line(output.definition.line, [&] { define_output(output); });
    }
    if (stream_.static_fields) {
      name_external_variables();
    }
    for (const OutputVariable& output : outputs_) {
      stream_.at_line(output.definition.line, [&] {
        check_not_a_dimension(output.definition.name);
        std::ranges::for_each(scalars_[output.definition.name],
                              [&](auto& name) { check_not_a_dimension(name); });
      });
    }
    return std::move(contents_);
  }

 private:
  proto::Schema& schema() { return contents_.schema; }

  proto::VariableId add(const proto::Variable& variable) {
    schema().apply(variable);
    return *schema().find_variable(variable.name);
  }

  // Readers take a variable with a dimension's name for that dimension's coordinate.
  void check_not_a_dimension(const std::string& name) {
    const std::optional<proto::DimensionId> dimension = schema().find_dimension(name);
    if (dimension && schema()[*schema().find_variable(name)].dimensions != std::vector{*dimension}) {
      proto::fail(ErrorCode::exists, "'", name, "' is the name of a dimension; give it another `name`");
    }
  }

  void define_globals() {
    std::vector attributes{text_attribute("Conventions", "CF-1.12"),
                           text_attribute(windows_attribute, canonical_text(stream_.every)),
                           text_attribute(cells_attribute, describe_cells(stream_))};
    if (!stream_.regrid.empty()) {
      attributes.push_back(text_attribute(proto::weight_file_attribute, stream_.regrid));
      attributes.push_back(text_attribute(weights_attribute, contents_.regridding->digest()));
    }
    attributes.insert(attributes.end(), model_.global_attributes().begin(), model_.global_attributes().end());
    if (!stream_.points.empty() && !stream_.once()) {
      const bool has_profiles = std::ranges::any_of(outputs_, [&](const OutputVariable& each) {
        return each.grid.dimensions.size() > (stream_.regrid.empty() ? 1 : 0);
      });
      attributes.push_back(text_attribute("featureType", has_profiles ? "timeSeriesProfile" : "timeSeries"));
    }
    attributes.insert(attributes.end(), stream_.attributes.begin(), stream_.attributes.end());
    for (const proto::Attribute& attribute : attributes) {
      schema().apply(proto::SetAttribute{.owner = proto::GroupId::root, .attribute = attribute});
    }
  }

  // CF allows cell measures in another file, if this one says so.
  void name_external_variables() {
    std::set<std::string> absent;
    for (const proto::Variable& variable : schema().variables()) {
      std::ranges::copy(proto::names_in(variable.attributes, "cell_measures"),
                        std::inserter(absent, absent.end()));
    }
    std::erase_if(absent, [&](const std::string& name) { return schema().find_variable(name).has_value(); });
    if (!absent.empty() && proto::find_attribute(stream_.attributes, "external_variables") == nullptr) {
      schema().apply(
          proto::SetAttribute{.owner = proto::GroupId::root,
                              .attribute = text_attribute("external_variables", proto::joined(absent, " "))});
    }
  }

  // Instants that share a file with statistics get their own time as an auxiliary coordinate.
  void define_time(const TimeAxis& axis) {
    schema().apply(proto::Dimension{.name = "time", .unlimited = true});
    const proto::DimensionId time = *schema().find_dimension("time");
    const std::vector common{text_attribute("standard_name", "time"), text_attribute("units", axis.units),
                             text_attribute("calendar", axis.calendar)};
    proto::Variable variable{.name = "time", .dimensions = {time}, .attributes = common};
    variable.attributes.push_back(text_attribute("axis", "T"));
    if (!has_statistics_) {
      add(variable);
      return;
    }
    variable.attributes.push_back(text_attribute("bounds", "time_bnds"));
    add(variable);
    add({.name = "time_bnds", .dimensions = {time, proto::require_dimension(schema(), "nbnd", 2)}});
    if (std::ranges::any_of(outputs_, [](const OutputVariable& each) {
          return each.accumulator && each.definition.operation == Operation::instant;
        })) {
      add({.name = "time_instant", .dimensions = {time}, .attributes = common});
    }
  }

  bool uses_replaced(const ModelVariable& variable) const {
    return std::ranges::any_of(variable.dimensions,
                               [&](const std::string& name) { return replaced_.contains(name); });
  }

  // By the stream's `static`, which leaves out nothing that an attribute names, except cell measures.
  bool is_left_out(const ModelVariable& variable) const {
    return stream_.static_fields && variable.grid != nullptr &&
           std::ranges::count(*stream_.static_fields, variable.name) == 0 &&
           !referred_to_.contains(variable.name) &&
           (!model_.describes_grid(variable.name) || model_.is_measure(variable.name)) &&
           !proto::marks_coordinate(variable.attributes) &&
           angle_of(variable, model_) == proto::Angle::none &&
           variable.dimensions != std::vector{variable.name};
  }

  // A static field or a coordinate goes into the file if the file's fields use all its dimensions. Dimensions
  // that no grid has, and the last one of bounds, do not count. What describes the source grid of a regridded
  // file stays out.
  bool belongs(const ModelVariable& variable) {
    const bool is_bounds = model_.is_bounds(variable.name);
    const auto is_used = [&](const std::string& name) {
      return used_.contains(name) || !model_.is_of_a_grid(name) ||
             (is_bounds && name == variable.dimensions.back());
    };
    if (listed_.contains(variable.name) || is_left_out(variable) ||
        !std::ranges::all_of(variable.dimensions, is_used)) {
      return false;
    }
    if (contents_.regridding == nullptr || (variable.grid == nullptr && !uses_replaced(variable))) {
      return true;
    }
    const bool is_regridded = uses_replaced(variable) && !is_bounds && !describes_source(variable) &&
                              grids_.obstacle(stream_, variable).empty();
    if (!is_regridded) {
      dropped_.push_back(variable.name);
    }
    return is_regridded;
  }

  bool describes_source(const ModelVariable& variable) const {
    const bool is_plane = std::ranges::all_of(
        variable.dimensions, [&](const std::string& name) { return replaced_.contains(name); });
    return proto::is_horizontal_coordinate(variable.name, variable.attributes,
                                           model_.is_listed(variable.name), true) ||
           variable.dimensions == std::vector{variable.name} ||
           (is_plane &&
            (model_.is_measure(variable.name) || proto::gives_cell_area(variable.name, variable.attributes)));
  }

  // The definition of a model's variable under `name`, without a time dimension or a fill value.
  proto::Variable definition_of(const ModelVariable& source, const std::string& name, Type type,
                                const OutputGrid* grid, const proto::Subset* of_coordinate = nullptr) {
    proto::Variable variable{.name = name, .type = type, .attributes = source.attributes};
    const std::vector<std::string>& dimensions =
        grid != nullptr ? grid->dimensions : of_coordinate->dimensions();
    const proto::Shape& lengths = grid != nullptr ? grid->lengths : of_coordinate->shape();
    for (std::size_t d = 0; d < dimensions.size(); ++d) {
      variable.dimensions.push_back(proto::require_dimension(schema(), dimensions[d], lengths[d]));
    }
    const bool regridded = grid != nullptr && contents_.regridding != nullptr;
    if (regridded) {
      variable.dimensions.insert(variable.dimensions.end(), destination_.begin(), destination_.end());
      proto::refer_to_destination(variable, contents_.regridding->grids(), dropped_);
    }
    if (grid != nullptr && !variable.dimensions.empty()) {
      variable.encoding.compression = stream_.compression;
    }
    return variable;
  }

  // Completes the definition of a static field or a coordinate. Returns the variable whose values are stored.
  const ModelVariable& complete_constant(proto::Variable& variable, const ModelVariable& source,
                                         bool has_given_type) {
    const bool regridded = source.grid != nullptr && contents_.regridding != nullptr;
    if (regridded && !has_given_type) {
      widen_for_regridding(variable, source);
    }
    if (!source.fill_value && !regridded) {
      return source;
    }
    const bool keeps_type = variable.type == source.values->type();
    const double fill = declare_fill(
        variable, source, !regridded && keeps_type ? Results::as_given : results_of(variable, regridded));
    return keeps_type ? grids_.with_one_marker(source, fill, regridded) : source;
  }

  void define_constant(const ModelVariable& source) {
    FileContents::Constant constant{.source = &source};
    std::optional<proto::Subset> stored;
    if (source.grid != nullptr) {
      constant.grid = &grids_.of(stream_, source);
    } else {
      stored.emplace(grids_.cuts_of(stream_, source));
      for (std::uint64_t element = 0, size = stored->size(); element < size; ++element) {
        constant.places.push_back(stored->cell_of(element));
      }
    }
    const StreamPlace* const place = grids_.place(stream_);
    const ModelVariable& given = place != nullptr ? place->turned(source) : source;
    constant.id = stream_.at_line(stream_.line, [&] {
      proto::Variable variable =
          definition_of(given, given.name, given.values->type(), constant.grid, stored ? &*stored : nullptr);
      constant.source = &complete_constant(variable, given, false);
      return add(variable);
    });
    const std::vector<std::string>& dimensions = stored ? stored->dimensions() : constant.grid->dimensions;
    if (dimensions != std::vector{source.name} && proto::marks_coordinate(source.attributes)) {
      auxiliary_.push_back(&source);
    }
    contents_.constants.push_back(std::move(constant));
  }

  // Those of the field's own grid. If several latitudes could be the field's, none is named, since readers
  // would take the wrong one as likely as not.
  std::vector<std::string> auxiliary_coordinates(const proto::Variable& variable,
                                                 const ModelVariable& source) {
    std::vector<const ModelVariable*> candidates = auxiliary_;
    std::erase_if(candidates, [&](const ModelVariable* each) {
      const auto is_own = [&](const std::string& name) {
        return std::ranges::count(source.dimensions, name) > 0;
      };
      return !std::ranges::all_of(each->dimensions, is_own) ||
             !std::ranges::all_of(
                 schema()[*schema().find_variable(each->name)].dimensions,
                 [&](proto::DimensionId id) { return std::ranges::count(variable.dimensions, id) > 0; });
    });
    candidates = own_coordinates(source, std::move(candidates));
    std::vector<std::string> roles;
    std::ranges::transform(candidates, std::back_inserter(roles),
                           [](const ModelVariable* each) { return role_of(*each); });
    std::vector<std::string> names;
    for (std::size_t i = 0; i < candidates.size(); ++i) {
      if (roles[i] == "Z" || roles[i] == "T" || std::ranges::count(roles, roles[i]) == 1) {
        names.push_back(candidates[i]->name);
      }
    }
    return names;
  }

  void list_coordinates(proto::Variable& variable, const ModelVariable& source, bool has_own_time) {
    std::vector<std::string> names = proto::names_in(variable.attributes, "coordinates");
    if (names.empty()) {
      names = auxiliary_coordinates(variable, source);
    }
    if (const StreamPlace* const place = grids_.place(stream_)) {
      std::vector<std::string> of_place = place->angles(source);
      std::erase_if(of_place,
                    [&](const std::string& name) { return schema().find_dimension(name).has_value(); });
      if (!stream_.points.empty()) {
        of_place.emplace_back(station_names);
      }
      std::erase_if(names, [&](const std::string& name) { return std::ranges::count(of_place, name) > 0; });
      names.insert(names.begin(), of_place.begin(), of_place.end());
    }
    std::ranges::copy(scalars_[variable.name], std::back_inserter(names));
    if (has_own_time) {
      names.emplace_back("time_instant");
    }
    if (!names.empty()) {
      proto::set_attribute(variable.attributes, text_attribute("coordinates", proto::joined(names, " ")));
    }
  }

  void quantize(proto::Variable& variable, int keep_bits) {
    if (!schema().find_variable(std::string(quantization_variable))) {
      add({.name = std::string(quantization_variable),
           .type = Type::text,
           .attributes = {text_attribute("algorithm", "bitround"),
                          text_attribute("implementation", "millrace version " MILLRACE_RELEASE)}});
    }
    variable.encoding.keep_bits = keep_bits;
    variable.attributes.push_back(text_attribute("quantization", quantization_variable));
    variable.attributes.push_back({.name = "quantization_nsb",
                                   .type = Type::int32,
                                   .bytes = *proto::number_as(Type::int32, keep_bits)});
  }

  void define_output(OutputVariable& output) {
    const proto::StreamVariable& definition = output.definition;
    const ModelVariable& source = output.source;
    const Type type = definition.type.value_or(source.values ? source.values->type() : Type::float32);
    proto::Variable variable = definition_of(source, definition.name, type, &output.grid);
    if (definition.name != source.name) {
      proto::set_attribute(variable.attributes, text_attribute("original_name", source.name));
    }
    set_given_attributes(variable, definition, true);
    if (source.original != nullptr) {
      rename_levels(variable.attributes, stream_.levels[*definition.levels]);
    }
    if (!output.sampling.empty()) {
      variable.attributes.push_back(text_attribute(samples_attribute, output.sampling));
    }
    const bool has_time = output.accumulator && !stream_.once();
    if (has_time) {
      variable.dimensions.insert(variable.dimensions.begin(), *schema().find_dimension("time"));
      describe_operation(variable, stream_, definition);
    }
    const ModelVariable* stored = &source;
    if (output.accumulator) {
      describe_results(variable, output, contents_.regridding != nullptr);
    } else {
      stored = &complete_constant(variable, source, definition.type.has_value());
    }
    set_given_attributes(variable, definition, false);
    list_coordinates(variable, source,
                     has_time && has_statistics_ && definition.operation == Operation::instant);
    const bool describes_grid = proto::describes_grid(definition.name, source.attributes) ||
                                model_.describes_grid(definition.name) || model_.describes_grid(source.name);
    if (definition.keep_bits > 0 && proto::is_real(type) && !describes_grid) {
      quantize(variable, definition.keep_bits);
    }
    if (output.accumulator) {
      contents_.results.push_back({.id = add(variable), .output = &output});
    } else {
      contents_.constants.push_back({.id = add(variable), .source = stored, .grid = &output.grid});
    }
  }

  const proto::StreamDefinition& stream_;
  std::span<OutputVariable> outputs_;
  const ModelVariables& model_;
  OutputGrids& grids_;
  FileContents contents_;
  std::set<std::string> used_;         // the dimensions of the file's fields, in the model
  std::set<std::string> replaced_;     // those of them that regridding removes
  std::set<std::string> listed_;       // the names of the file's fields
  std::set<std::string> referred_to_;  // as their coordinates or ancillary variables
  bool has_statistics_ = false;
  std::map<std::string, std::vector<std::string>> scalars_;  // by field
  std::vector<proto::DimensionId> destination_;
  std::vector<std::string> dropped_;  // variables that describe the source grid
  // Latitudes, longitudes and axes that are not coordinate variables.
  std::vector<const ModelVariable*> auxiliary_;
};

}  // namespace

FileContents plan_contents(const proto::StreamDefinition& stream, std::span<OutputVariable> outputs,
                           const ModelVariables& model, OutputGrids& grids, const TimeAxis& axis) {
  return ContentsPlanner(stream, outputs, model, grids).plan(axis);
}

}  // namespace millrace::client
