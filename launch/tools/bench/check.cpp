#include "launch/tools/bench/check.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <iomanip>

#include "proto/base/errors.hpp"
#include "proto/model/elements.hpp"

namespace millrace::launch {
namespace {

double number_at(Type type, const std::byte* values, std::uint64_t slot) {
  return proto::number_in(type == Type::text ? Type::int8 : type,
                          {reinterpret_cast<const char*>(values) + slot * size_of(type), size_of(type)});
}

template <class Real>
std::size_t first_beyond(const void* written, const void* found, std::size_t count, int keep_bits) {
  const auto* expected = static_cast<const Real*>(written);
  const double tolerance = std::ldexp(1.0, -keep_bits - 1);
  const auto close = [&](double a, double b) { return std::abs(a - b) <= tolerance * std::abs(a); };
  return std::mismatch(expected, expected + count, static_cast<const Real*>(found), close).first - expected;
}

// Returns `written.count` if no element differs.
std::size_t first_difference(const Input& written, const std::byte* found, int keep_bits) {
  if (keep_bits > 0) {
    const auto search = written.type == Type::float32 ? first_beyond<float> : first_beyond<double>;
    return search(written.data, found, written.count, keep_bits);
  }
  const auto* expected = static_cast<const std::byte*>(written.data);
  const std::size_t bytes = written.count * size_of(written.type);
  if (bytes == 0 || std::memcmp(expected, found, bytes) == 0) {
    return written.count;
  }
  return (std::mismatch(expected, expected + bytes, found).first - expected) / size_of(written.type);
}

}  // namespace

void check_values(const Input& written, const std::byte* found, const RankPart& part, int keep_bits) {
  if (const std::size_t slot = first_difference(written, found, keep_bits); slot < written.count) {
    const double expected = number_at(written.type, static_cast<const std::byte*>(written.data), slot);
    proto::fail(ErrorCode::storage, std::setprecision(17), "index ", part.cell_at(slot), " reads as ",
                number_at(written.type, found, slot), ", but was written as ", expected);
  }
}

}  // namespace millrace::launch
