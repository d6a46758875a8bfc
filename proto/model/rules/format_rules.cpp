#include "proto/model/rules/format_rules.hpp"

#include <algorithm>
#include <array>

#include "proto/base/errors.hpp"
#include "proto/base/limits.hpp"
#include "proto/base/spelling.hpp"

namespace millrace::proto {
namespace {

constexpr std::uint64_t gibibyte = 1ULL << 30;

bool is_narrow(Format format) {
  return format == Format::cdf1 || format == Format::cdf2;
}

bool has_wide_types(Format format) {
  return format == Format::cdf5 || format == Format::netcdf4;
}

std::uint64_t longest_dimension(Format format) {
  if (is_narrow(format)) {
    return INT32_MAX - (format == Format::cdf1 ? 3 : 0);  // PnetCDF and netCDF-C leave room for padding
  }
  return format == Format::netcdf4_classic ? UINT32_MAX : UINT64_MAX;
}

bool has_records(const Schema& schema, const Variable& variable) {
  return !variable.dimensions.empty() && schema[variable.dimensions.front()].unlimited;
}

std::uint64_t record_bytes(const Schema& schema, const Variable& variable) {
  std::uint64_t bytes = std::max<std::uint64_t>(size_of(variable.type), 1);
  for (const DimensionId id : variable.dimensions) {
    bytes = checked_product(bytes, schema[id].unlimited ? 1 : schema[id].length);
  }
  return bytes;
}

// CDF-1 and CDF-2 store each variable's size in 32 bits, and CDF-1 its offset too. Only the last variable in
// the file is exempt. Fixed-size variables come before record variables there.
void check_narrow_sizes(const Schema& schema, const Variable& added) {
  std::vector<const Variable*> order;
  for (const Variable& variable : schema.variables()) {
    order.push_back(&variable);
  }
  order.push_back(&added);
  std::ranges::stable_partition(order,
                                [&](const Variable* variable) { return !has_records(schema, *variable); });
  order.pop_back();

  const bool cdf1 = schema.format() == Format::cdf1;
  std::uint64_t offset = 0;
  for (const Variable* variable : order) {
    const std::uint64_t bytes = record_bytes(schema, *variable);
    offset = checked_sum(offset, bytes);
    if (cdf1 ? offset > 2 * gibibyte - 4 : bytes > 4 * gibibyte - 4) {
      fail(ErrorCode::unsupported, "variable '", added.name, "' does not fit: '", variable->name, "' takes ",
           format_size(bytes), ", and ",
           cdf1 ? "in CDF-1 every variable must begin within 2 GiB"
                : "in CDF-2 only the last variable may pass 4 GiB",
           "; use CDF-5 (cdf5) or netcdf4");
    }
  }
}

void check_chunks(const Schema& schema, const Variable& variable, const Shape& chunks) {
  if (chunks.size() != variable.dimensions.size()) {
    fail(ErrorCode::invalid, "variable '", variable.name, "' has ", variable.dimensions.size(),
         " dimensions, but its chunks have ", chunks.size());
  }
  for (std::size_t d = 0; d < chunks.size(); ++d) {
    const Dimension& dimension = schema[variable.dimensions[d]];
    if (!dimension.unlimited && chunks[d] > dimension.length) {
      fail(ErrorCode::invalid, "variable '", variable.name, "' cannot have chunks of ", chunks[d], " along '",
           dimension.name, "', which has length ", dimension.length);
    }
  }
  const std::uint64_t element_bytes = variable.type == Type::string ? 16 : size_of(variable.type);
  Shape least = chunks;
  std::ranges::replace(least, 0, 1);
  if (checked_product(element_count(least), element_bytes) >= 4 * gibibyte) {
    fail(ErrorCode::unsupported, "the chunks of variable '", variable.name, "' must be under 4 GiB");
  }
}

void check_compression(const Variable& variable, const Compression& compression) {
  const int highest = compression.codec == Codec::deflate ? 9 : 22;
  if (compression.level < 1 || compression.level > highest) {
    fail(ErrorCode::invalid, "the compression level of variable '", variable.name, "' is ", compression.level,
         "; it must be from 1 to ", highest);
  }
  if (variable.type == Type::string) {
    fail(ErrorCode::unsupported, "variable '", variable.name,
         "' holds strings, which netCDF cannot compress");
  }
}

void check_keep_bits(const Variable& variable, int keep_bits) {
  const int mantissa = variable.type == Type::float32 ? 23 : variable.type == Type::float64 ? 52 : 0;
  if (mantissa == 0) {
    fail(ErrorCode::invalid, "keep_bits is for float and double, and variable '", variable.name, "' is ",
         name_of(variable.type));
  }
  if (keep_bits < 1 || keep_bits > mantissa) {
    fail(ErrorCode::invalid, "keep_bits of variable '", variable.name, "' is ", keep_bits,
         "; it must be from 1 to ", mantissa);
  }
}

}  // namespace

void check_type_fits(Format format, Type type, std::string_view owner) {
  if (type == Type::string && format != Format::netcdf4) {
    fail(ErrorCode::unsupported, "'", owner, "' holds strings, which need netcdf4; this file is ",
         name_of(format));
  }
  if (type > Type::float64 && !has_wide_types(format)) {
    fail(ErrorCode::unsupported, "'", owner, "' is ", name_of(type),
         ", which needs CDF-5 (cdf5) or netcdf4; this file is ", name_of(format));
  }
}

void check_dimension_fits(const Schema& schema, const Dimension& dimension) {
  if (!dimension.unlimited && dimension.length == 0) {
    fail(ErrorCode::invalid, "dimension '", dimension.name,
         "' has length 0, which netCDF would take for unlimited; ",
         "leave it out, give it length 1, or ask for `unlimited`");
  }
  if (dimension.unlimited && schema.format() != Format::netcdf4) {
    const auto other = std::ranges::find(schema.dimensions(), true, &Dimension::unlimited);
    if (other != schema.dimensions().end()) {
      fail(ErrorCode::unsupported, "dimension '", dimension.name, "' cannot be unlimited beside '",
           other->name, "'; more than one needs netcdf4");
    }
  }
  if (dimension.length > longest_dimension(schema.format())) {
    fail(ErrorCode::unsupported, "dimension '", dimension.name, "' is too long for ",
         name_of(schema.format()), "; use CDF-5 (cdf5) or netcdf4");
  }
}

void check_variable_fits(const Schema& schema, const Variable& variable) {
  check_type_fits(schema.format(), variable.type, variable.name);
  if (variable.dimensions.size() > limits::variable_dimensions) {
    fail(ErrorCode::unsupported, "variable '", variable.name, "' has ", variable.dimensions.size(),
         " dimensions; the limit is ", limits::variable_dimensions);
  }
  for (std::size_t d = 1; d < variable.dimensions.size() && !is_netcdf4(schema.format()); ++d) {
    if (schema[variable.dimensions[d]].unlimited) {
      fail(ErrorCode::unsupported, "the unlimited dimension of variable '", variable.name,
           "' must vary slowest (first in C, last in Fortran); any other place needs netcdf4");
    }
  }
  record_bytes(schema, variable);  // throws if the size overflows
  if (is_narrow(schema.format())) {
    check_narrow_sizes(schema, variable);
  }
  check_encoding_fits(schema, variable, variable.encoding);
}

void check_encoding_fits(const Schema& schema, const Variable& variable, const Encoding& encoding) {
  const bool compressed = encoding.compression.codec != Codec::none;
  if ((compressed || !encoding.chunks.empty() || encoding.keep_bits != 0) && !is_netcdf4(schema.format())) {
    fail(ErrorCode::unsupported, "variable '", variable.name, "' asks for chunks, compression or keep_bits, ",
         "which need netcdf4; this file is ", name_of(schema.format()));
  }
  if (!encoding.chunks.empty()) {
    check_chunks(schema, variable, encoding.chunks);
  }
  if (compressed) {
    check_compression(variable, encoding.compression);
  }
  if (encoding.keep_bits != 0) {
    check_keep_bits(variable, encoding.keep_bits);
  }
}

void check_attribute_fits(Format format, const Attribute& attribute) {
  constexpr std::array<std::string_view, 8> reserved{
      "CLASS",         "DIMENSION_LIST",      "NAME",          "REFERENCE_LIST",
      "_NCProperties", "_Netcdf4Coordinates", "_Netcdf4Dimid", "_nc3_strict"};
  check_type_fits(format, attribute.type, attribute.name);
  if (is_netcdf4(format) && std::ranges::find(reserved, attribute.name) != reserved.end()) {
    fail(ErrorCode::unsupported, "netCDF-4 keeps the attribute name '", attribute.name, "' for itself");
  }
  if (attribute.bytes.size() > limits::value_bytes) {
    fail(ErrorCode::invalid, "attribute '", attribute.name, "' takes ", format_size(attribute.bytes.size()),
         "; the limit is ", format_size(limits::value_bytes));
  }
  const bool whole = attribute.type == Type::string
                         ? attribute.bytes.empty() || attribute.bytes.back() == '\0'
                         : attribute.bytes.size() % size_of(attribute.type) == 0;
  if (!whole) {
    fail(ErrorCode::invalid, "attribute '", attribute.name, "' ends within an element");
  }
}

bool fits_classic_model(std::span<const Group> groups, std::span<const Dimension> dimensions,
                        std::span<const Variable> variables) {
  const auto has_classic_type = [](const auto& item) { return item.type <= Type::float64; };
  const auto is_classic = [&](const Variable& variable) {
    return variable.unsupported.empty() && has_classic_type(variable) &&
           std::ranges::all_of(variable.attributes, has_classic_type);
  };
  const auto is_too_long = [](const Dimension& dimension) {
    return dimension.length > longest_dimension(Format::netcdf4_classic);
  };
  return groups.size() == 1 && std::ranges::all_of(groups.front().attributes, has_classic_type) &&
         std::ranges::count(dimensions, true, &Dimension::unlimited) <= 1 &&
         std::ranges::none_of(dimensions, is_too_long) && std::ranges::all_of(variables, is_classic);
}

}  // namespace millrace::proto
