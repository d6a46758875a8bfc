#include "server/codec/bit_round.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

#include "proto/model/missing.hpp"

namespace millrace::server::codec {
namespace {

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
  auto missing = proto::MissingValues::of(sizeof(Real) == 4 ? Type::float32 : Type::float64, attributes);
  std::erase(missing.markers, fill);
  if (missing.has_range() || missing.markers.size() > 1) {
    round_all<Real, Bits>(values, keep_bits, fill, [&](Real value, Real rounded) {
      return !missing.contains(value) && !missing.contains(rounded);
    });
  } else if (!missing.markers.empty()) {
    round_all<Real, Bits>(values, keep_bits, fill,
                          [other = static_cast<Real>(missing.markers.front())](Real value, Real rounded) {
                            return (value != other) & (rounded != other);
                          });
  } else {
    round_all<Real, Bits>(values, keep_bits, fill, [](Real, Real) { return true; });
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
