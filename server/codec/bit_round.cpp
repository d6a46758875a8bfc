#include "server/codec/bit_round.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

#include "proto/model/elements.hpp"

namespace millrace::server::codec {
namespace {

// Empty if the attribute is absent, or is not made of numbers.
template <class Real>
std::vector<Real> numbers_of(const std::vector<proto::Attribute>& attributes, std::string_view name) {
  const proto::Attribute* attribute = proto::find_attribute(attributes, name);
  if (attribute == nullptr || !proto::convertible(attribute->type, Type::float64)) {
    return {};
  }
  std::vector<double> wide(proto::count_elements(attribute->type, attribute->bytes));
  proto::convert(attribute->type, reinterpret_cast<const std::byte*>(attribute->bytes.data()), Type::float64,
                 reinterpret_cast<std::byte*>(wide.data()), wide.size(), proto::default_fill(Type::float64));
  constexpr double largest = std::numeric_limits<Real>::max();
  std::vector<Real> numbers(wide.size());
  std::ranges::transform(wide, numbers.begin(), [&](double number) {
    return static_cast<Real>(std::clamp(number, -largest, largest));
  });
  return numbers;
}

// What CF's attributes tell readers to mask, beside the fill value.
template <class Real>
class Masking {
 public:
  Masking(const std::vector<proto::Attribute>& attributes, Real fill)
      : missing_(numbers_of<Real>(attributes, "missing_value")) {
    std::erase_if(missing_, [&](Real value) { return value == fill || std::isnan(value); });
    if (const std::vector<Real> range = numbers_of<Real>(attributes, "valid_range"); range.size() == 2) {
      least_ = range.front();
      most_ = range.back();
      return;
    }
    for (const Real limit : numbers_of<Real>(attributes, "valid_min")) {
      least_ = limit;
    }
    for (const Real limit : numbers_of<Real>(attributes, "valid_max")) {
      most_ = limit;
    }
  }

  bool masks_nothing() const { return missing_.empty() && std::isinf(least_) && std::isinf(most_); }

  bool allows(Real value, Real rounded) const {
    const auto is_met = [&](Real missing) { return value == missing || rounded == missing; };
    return is_invalid(value) == is_invalid(rounded) && std::ranges::none_of(missing_, is_met);
  }

 private:
  bool is_invalid(Real value) const { return value < least_ || value > most_; }

  std::vector<Real> missing_;
  Real least_ = -std::numeric_limits<Real>::infinity();
  Real most_ = std::numeric_limits<Real>::infinity();
};

template <class Real, class Bits, class Allows>
void round_all(std::span<std::byte> values, int keep_bits, Real fill, const Allows& allows) {
  const int dropped = std::numeric_limits<Real>::digits - 1 - keep_bits;
  if (dropped <= 0) {
    return;
  }
  const Bits half = Bits{1} << (dropped - 1);
  const Bits mask = ~Bits{0} << dropped;
  constexpr Real largest = std::numeric_limits<Real>::max();
  for (std::size_t i = 0; i < values.size() / sizeof(Real); ++i) {
    Real value = 0;
    std::memcpy(&value, &values[i * sizeof value], sizeof value);
    const auto rounded = std::bit_cast<Real>((std::bit_cast<Bits>(value) + half) & mask);
    // Without short circuits, so that the loop is vectorised.
    const int usable = int{std::abs(value) <= largest} & int{std::abs(rounded) <= largest} &
                       int{value != fill} & int{rounded != fill} & int{allows(value, rounded)};
    value = usable != 0 ? rounded : value;
    std::memcpy(&values[i * sizeof value], &value, sizeof value);
  }
}

template <class Real, class Bits>
void round_unmasked(std::span<std::byte> values, int keep_bits, std::string_view fill_bytes,
                    const std::vector<proto::Attribute>& attributes) {
  Real fill = 0;
  std::memcpy(&fill, fill_bytes.data(), sizeof fill);
  if (const Masking<Real> masking(attributes, fill); masking.masks_nothing()) {
    round_all<Real, Bits>(values, keep_bits, fill, [](Real, Real) { return true; });
  } else {
    round_all<Real, Bits>(values, keep_bits, fill,
                          [&](Real value, Real rounded) { return masking.allows(value, rounded); });
  }
}

}  // namespace

void bit_round(Type type, std::span<std::byte> values, int keep_bits, std::string_view fill,
               const std::vector<proto::Attribute>& attributes) {
  if (type == Type::float32) {
    round_unmasked<float, std::uint32_t>(values, keep_bits, fill, attributes);
  } else {
    round_unmasked<double, std::uint64_t>(values, keep_bits, fill, attributes);
  }
}

}  // namespace millrace::server::codec
