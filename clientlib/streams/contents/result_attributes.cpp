#include "clientlib/streams/contents/result_attributes.hpp"

#include <algorithm>

#include "proto/model/cf.hpp"
#include "proto/model/elements.hpp"

namespace millrace::client {
namespace {

using proto::Operation;
using proto::text_attribute;
using proto::text_of;

void erase_attributes(proto::Variable& variable, std::initializer_list<std::string_view> names) {
  std::erase_if(variable.attributes,
                [&](const proto::Attribute& each) { return std::ranges::count(names, each.name) > 0; });
}

bool picks_a_sample(Operation operation) {
  return operation == Operation::instant || operation == Operation::minimum ||
         operation == Operation::maximum;
}

// Of a flag that is 0 or 1, the mean is a fraction and the sum a count.
void describe_classes(proto::Variable& variable, Operation operation, const proto::Period& every,
                      const proto::StreamVariable& definition) {
  const bool has_one_sample = every.unit == proto::Period::Unit::steps && every.count == 1;
  if (picks_a_sample(operation) ||
      (has_one_sample && operation == Operation::mean && definition.weight.empty())) {
    return;
  }
  const std::vector<double> classes = proto::numbers_of(variable.attributes, "flag_values");
  if (classes.empty() || std::ranges::any_of(classes, [](double each) { return each != 0 && each != 1; })) {
    proto::fail(ErrorCode::invalid, "field '", definition.from,
                "' holds classes, by its flag_values or flag_masks, ", "and their ", name_of(operation),
                " is no class; give it operation = \"instant\"");
  }
  erase_attributes(variable, {"flag_values", "flag_masks", "flag_meanings"});
}

void describe_spread(proto::Variable& variable, bool is_variance) {
  std::vector<proto::Attribute>& attributes = variable.attributes;
  if (const std::string units = text_of(attributes, "units"); is_variance && !units.empty() && units != "1") {
    proto::set_attribute(attributes, text_attribute("units", "(" + units + ")^2"));
  }
  if (const std::string name = text_of(attributes, "long_name"); !name.empty()) {
    proto::set_attribute(
        attributes,
        text_attribute("long_name", (is_variance ? "variance of " : "standard deviation of ") + name));
  }
  if (text_of(attributes, "units_metadata").starts_with("temperature")) {
    proto::set_attribute(attributes, text_attribute("units_metadata", "temperature: difference"));
  } else {
    erase_attributes(variable, {"units_metadata"});
  }
}

// Returns the operation's name in `cell_methods`.
std::string describe_statistic(proto::Variable& variable, const proto::StreamDefinition& stream,
                               const proto::StreamVariable& definition, Operation operation,
                               const proto::Period& every) {
  const proto::Quantity quantity = proto::quantity_of(variable.attributes);
  if (quantity == proto::Quantity::classes) {
    describe_classes(variable, operation, every, definition);
  }
  if (measures_spread(operation)) {
    if (quantity == proto::Quantity::total && !stream.regrid.empty()) {
      proto::fail(ErrorCode::invalid, "field '", definition.from,
                  "' holds totals (area: sum), and their variances cannot be regridded");
    }
    describe_spread(variable, operation == Operation::variance);
  }
  std::string method(operation == Operation::instant ? "point" : name_of(operation));
  std::ranges::replace(method, '-', '_');
  return method;
}

bool is_unbounded(Operation operation) {
  return operation == Operation::sum || measures_spread(operation);
}

// Returns whether the results are to be unpacked. Even a mean can pass the end of the valid range by
// rounding, and readers would then mask it.
bool describe_values(proto::Variable& variable, const ModelVariable& source, Operation operation,
                     bool regridded) {
  const bool unpacks = source.packing.packs() && (proto::is_real(variable.type) || is_unbounded(operation));
  if (unpacks) {
    erase_attributes(variable, {"scale_factor", "add_offset"});
  }
  if (unpacks || !picks_a_sample(operation)) {
    proto::drop_ranges(variable.attributes);
  }
  declare_fill(variable, source,
               is_unbounded(operation) || unpacks ? Results::anywhere : results_of(variable, regridded));
  return unpacks;
}

}  // namespace

void describe_operation(proto::Variable& variable, const proto::StreamDefinition& stream,
                        const proto::StreamVariable& definition) {
  const proto::Period& first_period = definition.of ? definition.of->every : stream.every;
  const bool is_of_days = definition.of && first_period.unit == proto::Period::Unit::microseconds &&
                          first_period.count == 86400 * proto::second_us;
  const std::string first = proto::concat(
      describe_statistic(variable, stream, definition, definition.first_operation(), first_period),
      is_of_days ? " within days" : "",
      definition.weight.empty() ? "" : " (weighted by " + definition.weight + ")");
  std::string methods = proto::with_time_method(text_of(variable.attributes, "cell_methods"), first);
  if (definition.of) {
    methods += proto::concat(
        " time: ", describe_statistic(variable, stream, definition, definition.operation, stream.every),
        is_of_days ? " over days" : " (of each " + in_words(first_period) + ")");
  }
  proto::set_attribute(variable.attributes, text_attribute("cell_methods", methods));
}

// Of two operations, the one that takes the results further from the samples decides.
void describe_results(proto::Variable& variable, OutputVariable& output, bool regridded) {
  const Operation first = output.definition.first_operation();
  const Operation last = output.definition.operation;
  const proto::Packing& packing = output.source.packing;
  const bool unpacks = describe_values(variable, output.source,
                                       is_unbounded(first) || picks_a_sample(last) ? first : last, regridded);
  output.first_accumulator().set_packing(
      packing, output.weight != nullptr ? output.weight->packing : proto::Packing(), unpacks);
  if (output.inner && !unpacks) {
    output.accumulator->set_packing(packing, {}, false);
  }
}

void set_given_attributes(proto::Variable& variable, const proto::StreamVariable& definition,
                          bool of_samples) {
  for (const proto::Attribute& attribute : definition.attributes) {
    if (of_samples == (attribute.name == "cell_methods" || attribute.name.starts_with("flag_"))) {
      proto::set_attribute(variable.attributes, attribute);
    }
  }
}

Results results_of(const proto::Variable& variable, bool regridded) {
  return regridded && proto::quantity_of(variable.attributes) == proto::Quantity::total ? Results::anywhere
                                                                                        : Results::among_them;
}

double declare_fill(proto::Variable& variable, const ModelVariable& source, Results results) {
  const Type type = variable.type;
  const bool is_safe = results == Results::as_given ||
                       !proto::could_be_result(variable, source.fill(), results == Results::anywhere);
  const std::string fill =
      (is_safe ? proto::number_as(type, source.fill()) : std::nullopt).value_or(proto::default_fill(type));
  variable.attributes.insert(variable.attributes.begin(),
                             {.name = std::string(proto::fill_attribute), .type = type, .bytes = fill});
  if (proto::find_attribute(variable.attributes, "missing_value") != nullptr) {
    proto::set_attribute(variable.attributes, {.name = "missing_value", .type = type, .bytes = fill});
  }
  return proto::number_in(type, fill);
}

void widen_for_regridding(proto::Variable& variable, const ModelVariable& source) {
  if (source.fill_value) {
    variable.attributes.push_back(source.attributes_with_fill().back());
  }
  proto::widen_for_regridding(variable);
  erase_attributes(variable, {proto::fill_attribute});
}

}  // namespace millrace::client
