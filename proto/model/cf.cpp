#include "proto/model/cf.hpp"

#include <algorithm>
#include <array>
#include <sstream>

#include "proto/base/errors.hpp"
#include "proto/base/spelling.hpp"
#include "proto/model/elements.hpp"
#include "proto/model/names.hpp"

namespace millrace::proto {
namespace {

// Whether the variable is already quantised by another method, or by BitRound to `wanted` bits or fewer. A
// new BitRound attribute would then be false.
bool is_quantised(const Variable& variable, int wanted) {
  return std::ranges::any_of(variable.attributes, [&](const Attribute& attribute) {
    const bool by_bits = attribute.name == "_QuantizeBitRoundNumberOfSignificantBits" &&
                         attribute.type == Type::int32 && attribute.bytes.size() == sizeof(std::int32_t);
    return attribute.name.starts_with("_Quantize") &&
           (!by_bits || number_in(Type::int32, attribute.bytes) <= wanted);
  });
}

bool marks_latitude_or_longitude(const std::vector<Attribute>& attributes) {
  constexpr std::array<std::string_view, 6> directions{"_north", "_east", "_n", "_e", "n", "e"};
  const std::string units = lowered(text_of(attributes, "units"));
  const std::string standard_name = text_of(attributes, "standard_name");
  const bool in_degrees = std::ranges::any_of(directions, [&](std::string_view direction) {
    return units == concat("degree", direction) || units == concat("degrees", direction);
  });
  return in_degrees || standard_name == "latitude" || standard_name == "longitude";
}

}  // namespace

Attribute text_attribute(std::string_view name, std::string_view text) {
  return {.name = std::string(name), .type = Type::text, .bytes = std::string(text)};
}

std::string text_of(const std::vector<Attribute>& attributes, std::string_view name) {
  const Attribute* found = find_attribute(attributes, name);
  if (found == nullptr || (found->type != Type::text && found->type != Type::string)) {
    return "";
  }
  std::string text = found->bytes;
  std::ranges::replace(text, '\0', ' ');
  return std::string(trimmed(text));
}

void set_attribute(std::vector<Attribute>& attributes, Attribute attribute) {
  const auto found = std::ranges::find(attributes, attribute.name, &Attribute::name);
  (found == attributes.end() ? attributes.emplace_back() : *found) = std::move(attribute);
}

std::vector<std::string> names_in(const std::vector<Attribute>& attributes, std::string_view name) {
  std::string text = text_of(attributes, name);
  std::ranges::replace(text, ',', ' ');
  std::istringstream words(text);
  std::vector<std::string> names;
  for (std::string word; words >> word;) {
    names.emplace_back(leaf_of(word));
  }
  return names;
}

bool marks_coordinate(const std::vector<Attribute>& attributes) {
  return marks_latitude_or_longitude(attributes) || !text_of(attributes, "axis").empty();
}

bool describes_cells(std::string_view name, const std::vector<Attribute>& attributes) {
  constexpr std::array<std::string_view, 9> usual{"lat",     "lon",  "latitude", "longitude", "latCell",
                                                  "lonCell", "area", "areaCell", "gw"};
  const std::string axis = text_of(attributes, "axis");
  return std::ranges::count(usual, leaf_of(name)) > 0 || marks_latitude_or_longitude(attributes) ||
         axis == "X" || axis == "Y" || text_of(attributes, "standard_name") == "cell_area";
}

Coordinates::Coordinates(const Schema& schema) : named_{"lat", "lon", "latitude", "longitude"} {
  for (const Variable& variable : schema.variables()) {
    for (const char* attribute : {"coordinates", "bounds", "climatology", "formula_terms"}) {
      const std::vector<std::string> names = names_in(variable.attributes, attribute);
      named_.insert(names.begin(), names.end());
    }
  }
}

bool Coordinates::contains(const Variable& variable) const {
  const std::string_view name = leaf_of(variable.name);
  return named_.contains(name) || name.ends_with("_bnds") || name.ends_with("_bounds") ||
         marks_coordinate(variable.attributes);
}

// Rounding a coordinate would move the points at which the fields are given.
int bits_to_keep(const Variable& variable, int wanted, const Coordinates& coordinates) {
  const int mantissa = variable.type == Type::float64 ? 52 : variable.type == Type::float32 ? 23 : 0;
  const bool field = variable.dimensions.size() > 1 && !coordinates.contains(variable);
  return field && wanted <= mantissa && !is_quantised(variable, wanted) ? wanted : 0;
}

void drop_encoding(Variable& variable) {
  if (variable.encoding.keep_bits > 0) {
    std::erase_if(variable.attributes, [](const Attribute& each) {
      return each.name == "quantization" || each.name == "quantization_nsb";
    });
  }
  variable.encoding = {};
}

DimensionId require_dimension(Schema& schema, const std::string& name, std::uint64_t length) {
  if (!schema.find_dimension(name)) {
    schema.apply(Dimension{.name = name, .length = length});
  }
  const DimensionId id = *schema.find_dimension(name);
  if (schema[id].unlimited || schema[id].length != length) {
    fail(ErrorCode::exists, "dimension '", name, "' is needed with length ", length, ", but is ",
         schema[id].unlimited ? "unlimited" : concat(schema[id].length, " long"));
  }
  return id;
}

}  // namespace millrace::proto
