#include "server/codec/bit_round.hpp"

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

namespace millrace::server::codec {
namespace {

template <class Real, class Bits>
void round_all(std::span<std::byte> values, int keep_bits, std::string_view fill_bytes) {
  const int dropped = std::numeric_limits<Real>::digits - 1 - keep_bits;
  if (dropped <= 0) {
    return;
  }
  const Bits half = Bits{1} << (dropped - 1);
  const Bits mask = ~Bits{0} << dropped;
  constexpr Real largest = std::numeric_limits<Real>::max();
  Real fill = 0;
  std::memcpy(&fill, fill_bytes.data(), sizeof fill);
  for (std::size_t i = 0; i < values.size() / sizeof(Real); ++i) {
    Real value = 0;
    std::memcpy(&value, &values[i * sizeof value], sizeof value);
    const auto rounded = std::bit_cast<Real>((std::bit_cast<Bits>(value) + half) & mask);
    // Without short circuits, so that the loop is vectorised.
    const int usable = int{std::abs(value) <= largest} & int{std::abs(rounded) <= largest} &
                       int{value != fill} & int{rounded != fill};
    value = usable != 0 ? rounded : value;
    std::memcpy(&values[i * sizeof value], &value, sizeof value);
  }
}

}  // namespace

void bit_round(Type type, std::span<std::byte> values, int keep_bits, std::string_view fill) {
  if (type == Type::float32) {
    round_all<float, std::uint32_t>(values, keep_bits, fill);
  } else {
    round_all<double, std::uint64_t>(values, keep_bits, fill);
  }
}

}  // namespace millrace::server::codec
