#include "proto/model/missing.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "proto/base/masked_exceptions.hpp"
#include "proto/model/elements.hpp"

namespace millrace::proto {
namespace {

double in_single_precision(double number) {
  constexpr double largest = std::numeric_limits<float>::max();
  return std::isfinite(number) ? static_cast<float>(std::clamp(number, -largest, largest)) : number;
}

// The same constant in the other precision: 1e20 as a float for the double 1e20, and the reverse.
double twin_of(double number) {
  const double single = in_single_precision(number);
  if (!std::isfinite(number) || (single != number && std::abs(single) == std::numeric_limits<float>::max()) ||
      single == 0) {
    return number;
  }
  if (single != number) {
    return single;
  }
  std::array<char, 32> text{};
  const char* const end = std::to_chars(text.data(), text.data() + text.size(), static_cast<float>(single),
                                        std::chars_format::scientific)
                              .ptr;
  double twin = number;
  std::from_chars(text.data(), end, twin);
  return twin;
}

void set_valid_range(MissingValues& missing, Type type, const std::vector<Attribute>& attributes) {
  double least = missing.least;
  double most = missing.most;
  bool given_as_reals = false;
  const auto limits = [&](std::string_view name, std::size_t count) {
    std::vector<double> numbers = numbers_of(attributes, name);
    numbers.resize(numbers.size() == count ? count : 0);
    given_as_reals = numbers.empty() ? given_as_reals : is_real(find_attribute(attributes, name)->type);
    return numbers;
  };
  for (const double limit : limits("valid_min", 1)) {
    least = limit;
  }
  for (const double limit : limits("valid_max", 1)) {
    most = limit;
  }
  if (const std::vector<double> range = limits("valid_range", 2); !range.empty()) {
    least = range.front();
    most = range.back();
  }
  if (!(least <= most)) {
    return;
  }
  const Packing packing = Packing::of(attributes);
  if (type == Type::float32) {
    missing.least = in_single_precision(least);
    missing.most = in_single_precision(most);
  } else if (type == Type::float64) {
    missing.least = std::min(least, twin_of(least));
    missing.most = std::max(most, twin_of(most));
  } else if (given_as_reals && packing.packs()) {  // such limits are unpacked, as in NCEP's reanalyses
    const double first = std::round((least - packing.offset) / packing.scale);
    const double second = std::round((most - packing.offset) / packing.scale);
    missing.least = std::min(first, second);
    missing.most = std::max(first, second);
  } else {
    missing.least = least;
    missing.most = most;
  }
}

}  // namespace

std::vector<double> numbers_of(const std::vector<Attribute>& attributes, std::string_view name) {
  const Attribute* attribute = find_attribute(attributes, name);
  if (attribute == nullptr || !convertible(attribute->type, Type::float64)) {
    return {};
  }
  std::vector<double> numbers(count_elements(attribute->type, attribute->bytes));
  convert(attribute->type, reinterpret_cast<const std::byte*>(attribute->bytes.data()), Type::float64,
          reinterpret_cast<std::byte*>(numbers.data()), numbers.size(), default_fill(Type::float64));
  return numbers;
}

Packing Packing::of(const std::vector<Attribute>& attributes) {
  const auto number = [&](std::string_view name, double otherwise) {
    const std::vector<double> numbers = numbers_of(attributes, name);
    return numbers.size() == 1 && std::isfinite(numbers.front()) && numbers.front() != 0 ? numbers.front()
                                                                                         : otherwise;
  };
  return {.scale = number("scale_factor", 1), .offset = number("add_offset", 0)};
}

MissingValues MissingValues::of(Type type, const std::vector<Attribute>& attributes) {
  const MaskedExceptions masked;
  MissingValues missing;
  bool declares_nan = false;
  const auto add_markers = [&](std::string_view name) {
    for (const double marker : numbers_of(attributes, name)) {
      declares_nan = declares_nan || (std::isnan(marker) && is_real(type));
      missing.add_marker(type, marker);
    }
  };
  add_markers(fill_attribute);
  const bool has_fill = declares_nan || !missing.markers.empty();
  add_markers("missing_value");
  missing.includes_nan = declares_nan || missing.markers.empty();
  if (!has_fill && size_of(type) > 1) {
    missing.markers.push_back(number_in(type, default_fill(type)));
  }
  set_valid_range(missing, type, attributes);
  return missing;
}

void MissingValues::add_marker(Type type, double marker) {
  const auto add = [this](double each) {
    if (!std::isnan(each) && std::ranges::count(markers, each) == 0) {
      markers.push_back(each);
    }
  };
  if (type == Type::float32) {
    add(in_single_precision(marker));
  } else if (type == Type::float64) {
    add(marker);
    add(twin_of(marker));
  } else if (number_as(type, marker) || marker == number_in(type, default_fill(type))) {
    add(marker);
  }
}

bool MissingValues::has_range() const {
  return std::isfinite(least) || std::isfinite(most);
}

}  // namespace millrace::proto
