#include "proto/model/cf.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <sstream>
#include <utility>

#include "proto/base/errors.hpp"
#include "proto/base/spelling.hpp"
#include "proto/model/elements.hpp"
#include "proto/model/missing.hpp"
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

Angle angle_by_standard_name(const std::vector<Attribute>& attributes) {
  const std::string name = text_of(attributes, "standard_name");
  return name == "latitude" ? Angle::latitude : name == "longitude" ? Angle::longitude : Angle::none;
}

Angle angle_by_units(const std::vector<Attribute>& attributes) {
  const std::string units = lowered(text_of(attributes, "units"));
  const auto points = [&](std::initializer_list<std::string_view> directions) {
    return std::ranges::any_of(directions, [&](std::string_view direction) {
      return units == concat("degree", direction) || units == concat("degrees", direction);
    });
  };
  if (!units.starts_with("degree")) {
    return Angle::none;
  }
  return points({"_north", "_n", "n"})  ? Angle::latitude
         : points({"_east", "_e", "e"}) ? Angle::longitude
                                        : Angle::none;
}

// Takes names such as latCell, lat2d and nav_lat. A name such as XLAT needs a second sign.
Angle angle_by_name(std::string_view path, const std::vector<Attribute>& attributes, bool is_listed) {
  const std::string_view leaf = leaf_of(path);
  const std::string name = lowered(leaf);
  const std::string units = lowered(text_of(attributes, "units"));
  const bool in_angles = units == "deg" || units == "degree" || units == "degrees" || units == "rad" ||
                         units.starts_with("radian") || angle_by_units(attributes) != Angle::none;
  const bool is_rotated = name.find("rlat") != std::string::npos || name.find("rlon") != std::string::npos;
  if ((!in_angles && !units.empty()) || is_rotated || !text_of(attributes, "standard_name").empty()) {
    return Angle::none;
  }
  const auto has_word = [&](std::string_view word) {
    if (name.starts_with(word)) {
      const auto next = static_cast<unsigned char>(name == word ? ' ' : leaf[word.size()]);
      return std::isalpha(next) == 0 || (std::isupper(next) != 0 && leaf.starts_with(word));
    }
    return name.ends_with(word) && (in_angles || is_listed || name[name.size() - word.size() - 1] == '_');
  };
  return has_word("lat") || has_word("latitude")                        ? Angle::latitude
         : has_word("lon") || has_word("long") || has_word("longitude") ? Angle::longitude
                                                                        : Angle::none;
}

// One entry of `cell_methods`, such as "area: time: mean where sea".
struct CellMethod {
  std::vector<std::string> names;
  std::string text;
};

std::vector<CellMethod> parse_cell_methods(std::string_view methods) {
  std::vector<CellMethod> entries(1);
  std::string word;
  int depth = 0;
  for (const char letter : concat(methods, " ")) {
    depth += letter == '(' ? 1 : letter == ')' ? -1 : 0;
    if (depth > 0 || (letter != ':' && letter != ' ')) {
      word += letter;
    } else if (letter == ':') {
      entries.resize(entries.size() + (entries.back().text.empty() ? 0 : 1));
      entries.back().names.push_back(std::exchange(word, {}));
    } else if (!word.empty()) {
      entries.back().text += (entries.back().text.empty() ? "" : " ") + std::exchange(word, {});
    }
  }
  return entries;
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
    if (!word.ends_with(':')) {  // that is a key, as in "area: cell_area"
      names.emplace_back(leaf_of(word.substr(word.find(':') + 1)));
    }
  }
  return names;
}

bool marks_coordinate(const std::vector<Attribute>& attributes) {
  return angle_by_units(attributes) != Angle::none || angle_by_standard_name(attributes) != Angle::none ||
         !text_of(attributes, "axis").empty();
}

Angle angle_of(std::string_view name, const std::vector<Attribute>& attributes, bool is_listed) {
  if (text_of(attributes, "standard_name").starts_with("grid_l")) {
    return Angle::none;
  }
  for (const Angle angle : {angle_by_standard_name(attributes), angle_by_units(attributes)}) {
    if (angle != Angle::none) {
      return angle;
    }
  }
  return angle_by_name(name, attributes, is_listed);
}

bool is_possible(Angle angle, double degrees) {
  return std::abs(degrees) <= (angle == Angle::latitude ? 90.001 : 720);
}

bool is_horizontal_coordinate(std::string_view name, const std::vector<Attribute>& attributes, bool is_listed,
                              bool is_constant) {
  constexpr std::array<std::string_view, 6> positions{"latitude",
                                                      "longitude",
                                                      "grid_latitude",
                                                      "grid_longitude",
                                                      "projection_x_coordinate",
                                                      "projection_y_coordinate"};
  const std::string axis = text_of(attributes, "axis");
  return std::ranges::count(positions, text_of(attributes, "standard_name")) > 0 ||
         angle_by_name(name, attributes, is_listed) != Angle::none ||
         ((is_listed || is_constant) &&
          (angle_by_units(attributes) != Angle::none || axis == "X" || axis == "Y"));
}

bool gives_cell_area(std::string_view name, const std::vector<Attribute>& attributes) {
  constexpr std::array<std::string_view, 3> usual{"area", "areaCell", "gw"};
  return std::ranges::count(usual, leaf_of(name)) > 0 || text_of(attributes, "standard_name") == "cell_area";
}

std::string cell_method(const std::vector<Attribute>& attributes, std::string_view name) {
  for (const CellMethod& entry : parse_cell_methods(text_of(attributes, "cell_methods"))) {
    if (std::ranges::count(entry.names, name) > 0) {
      return entry.text.substr(0, entry.text.find(' '));
    }
  }
  return "";
}

std::string with_time_method(const std::string& methods, const std::string& method) {
  std::string others;
  std::vector<std::string> of_time;
  for (CellMethod& entry : parse_cell_methods(methods)) {
    const bool has_time = std::erase(entry.names, "time") > 0;
    if (has_time) {
      of_time.push_back(entry.text);
    }
    for (const std::string& name : entry.names) {
      others += name + ": ";
    }
    others += has_time && entry.names.empty() ? "" : entry.text + " ";
  }
  if (of_time.size() == 1 && (of_time.front() == method || of_time.front().starts_with(method + " where "))) {
    return methods;
  }
  return concat(of_time.empty() ? methods + (methods.empty() ? "" : " ") : others, "time: ", method);
}

Quantity quantity_of(const std::vector<Attribute>& attributes) {
  if (find_attribute(attributes, "flag_values") != nullptr ||
      find_attribute(attributes, "flag_masks") != nullptr) {
    return Quantity::classes;
  }
  return cell_method(attributes, "area") == "sum" ? Quantity::total : Quantity::mean;
}

void drop_ranges(std::vector<Attribute>& attributes) {
  constexpr std::array<std::string_view, 4> ranges{"valid_range", "valid_min", "valid_max", "actual_range"};
  std::erase_if(attributes, [&](const Attribute& each) { return std::ranges::count(ranges, each.name) > 0; });
}

bool could_be_result(const Variable& variable, double fill, bool unbounded) {
  const bool has_signs = number_as(variable.type, -1).has_value();
  return quantity_of(variable.attributes) != Quantity::classes &&
         (unbounded ? std::abs(fill) < 1e19 : fill == 0 && has_signs);
}

void widen_for_regridding(Variable& variable) {
  Type wider = variable.type;
  if (!is_real(variable.type) && quantity_of(variable.attributes) == Quantity::total) {
    wider = Type::float64;
  } else if (size_of(variable.type) == 1 &&
             MissingValues::of(variable.type, variable.attributes).markers.empty()) {
    wider = Type::int16;
  }
  for (Attribute& attribute : variable.attributes) {
    const bool holds_values = attribute.name == fill_attribute || attribute.name == "missing_value" ||
                              attribute.name.starts_with("flag_");
    if (wider != variable.type && holds_values && attribute.type == variable.type) {
      std::string bytes;
      for (const double number : numbers_of(variable.attributes, attribute.name)) {
        bytes += number_as(wider, number).value_or(default_fill(wider));
      }
      attribute.type = wider;
      attribute.bytes = bytes;
    }
  }
  variable.type = wider;
}

std::vector<std::string> names_of_grid_variables(const std::vector<Attribute>& attributes) {
  std::vector<std::string> names;
  for (const char* attribute : {"coordinates", "bounds", "climatology", "cell_measures", "formula_terms"}) {
    if (find_attribute(attributes, attribute) != nullptr) {
      std::ranges::move(names_in(attributes, attribute), std::back_inserter(names));
    }
  }
  return names;
}

bool describes_grid(std::string_view name, const std::vector<Attribute>& attributes) {
  constexpr std::array<std::string_view, 4> usual{"lat", "lon", "latitude", "longitude"};
  return std::ranges::count(usual, leaf_of(name)) > 0 || name.ends_with("_bnds") ||
         name.ends_with("_bounds") || marks_coordinate(attributes) ||
         text_of(attributes, "standard_name") == "cell_area";
}

Coordinates::Coordinates(const Schema& schema) {
  for (const Variable& variable : schema.variables()) {
    const std::vector<std::string> names = names_of_grid_variables(variable.attributes);
    named_.insert(names.begin(), names.end());
  }
}

bool Coordinates::contains(const Variable& variable) const {
  return named_.contains(leaf_of(variable.name)) || describes_grid(variable.name, variable.attributes);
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
