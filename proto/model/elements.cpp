#include "proto/model/elements.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "proto/base/errors.hpp"
#include "proto/base/masked_exceptions.hpp"

namespace millrace::proto {
namespace {

template <class Visitor>
auto with_number(Type type, Visitor visit) {
  switch (type) {
    case Type::int8:
      return visit(std::int8_t{});
    case Type::uint8:
      return visit(std::uint8_t{});
    case Type::int16:
      return visit(std::int16_t{});
    case Type::uint16:
      return visit(std::uint16_t{});
    case Type::int32:
      return visit(std::int32_t{});
    case Type::uint32:
      return visit(std::uint32_t{});
    case Type::int64:
      return visit(std::int64_t{});
    case Type::uint64:
      return visit(std::uint64_t{});
    case Type::float32:
      return visit(float{});
    case Type::float64:
      return visit(double{});
    default:
      fail(ErrorCode::invalid, "text and strings do not convert to or from numbers");
  }
}

template <class T>
std::string bytes_of(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <class To, class From>
bool fits(From value) {
  using Limits = std::numeric_limits<To>;
  if constexpr (std::is_integral_v<To> && std::is_integral_v<From>) {
    return std::in_range<To>(value);
  } else if constexpr (std::is_integral_v<To>) {
    // Both ends are powers of two, or zero, and so exact in either real type.
    constexpr From lowest = static_cast<From>(Limits::min());
    constexpr From beyond = static_cast<From>(To{1} << (Limits::digits - 1)) * 2;
    return (value >= lowest || value > lowest - 1) && value < beyond;
  } else if constexpr (std::is_floating_point_v<From> && sizeof(To) < sizeof(From)) {
    const From magnitude = std::fabs(value);
    return !(magnitude > Limits::max() && magnitude < std::numeric_limits<From>::infinity());
  } else {
    return true;
  }
}

template <class From, class To>
std::size_t convert_all(const std::byte* source, std::byte* target, std::size_t count, To fill) {
  std::size_t out_of_range = 0;
  for (std::size_t i = 0; i < count; ++i) {
    From value;
    std::memcpy(&value, source + i * sizeof(From), sizeof(From));
    const bool ok = fits<To>(value);
    const To result = ok ? static_cast<To>(value) : fill;
    out_of_range += ok ? 0 : 1;
    std::memcpy(target + i * sizeof(To), &result, sizeof(To));
  }
  return out_of_range;
}

}  // namespace

std::string default_fill(Type type) {
  switch (type) {
    case Type::int8:
      return bytes_of<std::int8_t>(-127);
    case Type::uint8:
      return bytes_of<std::uint8_t>(255);
    case Type::int16:
      return bytes_of<std::int16_t>(-32767);
    case Type::uint16:
      return bytes_of<std::uint16_t>(65535);
    case Type::int32:
      return bytes_of<std::int32_t>(-2147483647);
    case Type::uint32:
      return bytes_of<std::uint32_t>(4294967295U);
    case Type::int64:
      return bytes_of<std::int64_t>(-9223372036854775806LL);
    case Type::uint64:
      return bytes_of<std::uint64_t>(18446744073709551614ULL);
    case Type::float32:
      return bytes_of(9.9692099683868690e+36F);
    case Type::float64:
      return bytes_of(9.9692099683868690e+36);
    case Type::text:
    case Type::string:
      break;
  }
  return bytes_of('\0');
}

void fill_with(std::span<std::byte> target, std::string_view value) {
  if (target.empty()) {
    return;
  }
  // Doubles the filled prefix while it stays in the cache, then repeats it.
  constexpr std::size_t longest_copy = 16384;
  std::memcpy(target.data(), value.data(), value.size());
  for (std::size_t done = value.size(); done < target.size();) {
    const std::size_t length = std::min({done, longest_copy, target.size() - done});
    std::memcpy(target.data() + done, target.data(), length);
    done += length;
  }
}

bool convertible(Type from, Type to) {
  const auto is_number = [](Type type) { return type != Type::text && type != Type::string; };
  return from == to || (is_number(from) && is_number(to));
}

bool always_fits(Type from, Type to) {
  if (from == to || !convertible(from, to)) {
    return from == to;
  }
  return with_number(from, [&]<class From>(From) {
    return with_number(to, []<class To>(To) {
      return fits<To>(std::numeric_limits<From>::lowest()) && fits<To>(std::numeric_limits<From>::max());
    });
  });
}

std::size_t convert(Type from, const std::byte* source, Type to, std::byte* target, std::size_t count,
                    std::string_view fill) {
  if (from == to) {
    std::copy_n(source, count * size_of(to), target);
    return 0;
  }
  const MaskedExceptions masked;
  return with_number(from, [&]<class From>(From) {
    return with_number(to, [&]<class To>(To replacement) {
      std::memcpy(&replacement, fill.data(), sizeof(To));
      return convert_all<From, To>(source, target, count, replacement);
    });
  });
}

double number_in(Type type, std::string_view bytes) {
  double number = 0;
  convert(type, reinterpret_cast<const std::byte*>(bytes.data()), Type::float64,
          reinterpret_cast<std::byte*>(&number), 1, default_fill(Type::float64));
  return number;
}

std::optional<std::string> number_as(Type type, double number) {
  std::string bytes = default_fill(type);
  const std::size_t out_of_range = convert(Type::float64, reinterpret_cast<const std::byte*>(&number), type,
                                           reinterpret_cast<std::byte*>(bytes.data()), 1, default_fill(type));
  return out_of_range == 0 && (is_real(type) || number_in(type, bytes) == number) ? std::optional(bytes)
                                                                                  : std::nullopt;
}

std::string join_strings(std::span<const std::string> strings) {
  std::string bytes;
  for (const std::string& string : strings) {
    if (string.find('\0') != std::string::npos) {
      fail(ErrorCode::invalid, "a netCDF string cannot hold a NUL character");
    }
    bytes.append(string).push_back('\0');
  }
  return bytes;
}

std::vector<std::string> split_strings(std::string_view bytes) {
  std::vector<std::string> strings;
  for (auto end = bytes.find('\0'); end != std::string_view::npos; end = bytes.find('\0')) {
    strings.emplace_back(bytes.substr(0, end));
    bytes.remove_prefix(end + 1);
  }
  return strings;
}

std::size_t count_elements(Type type, std::string_view bytes) {
  if (type == Type::string) {
    return static_cast<std::size_t>(std::count(bytes.begin(), bytes.end(), '\0'));
  }
  return bytes.size() / size_of(type);
}

}  // namespace millrace::proto
