// Element types: their fill values and the conversions between them.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "millrace/types.hpp"

namespace millrace::proto {

constexpr bool is_real(Type type) {
  return type == Type::float32 || type == Type::float64;
}

// netCDF's default fill value, as the bytes of one element. For strings it is one empty string.
std::string default_fill(Type type);

// Repeats the element `value` over `target`.
void fill_with(std::span<std::byte> target, std::string_view value);

// Numbers convert to numbers. Text and strings go only to themselves.
bool convertible(Type from, Type to);

// Whether every value of one type lies in the range of the other.
bool always_fits(Type from, Type to);

// Converts `count` elements, and returns how many did not fit; those become `fill`, one element of `to`.
// Reals are truncated towards zero on the way to integers. Inf and NaN fit reals, and no integer.
// No floating-point exception is trapped or left flagged.
std::size_t convert(Type from, const std::byte* source, Type to, std::byte* target, std::size_t count,
                    std::string_view fill);

// One number of any type as a double, and back. The way back gives nothing if the type cannot hold the
// number.
double number_in(Type type, std::string_view bytes);
std::optional<std::string> number_as(Type type, double number);

// A list of strings is sent and kept as one byte string, with a NUL after each.
std::string join_strings(std::span<const std::string> strings);
std::vector<std::string> split_strings(std::string_view bytes);

// Elements in `bytes` of this type.
std::size_t count_elements(Type type, std::string_view bytes);

}  // namespace millrace::proto
