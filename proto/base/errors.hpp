// Composing messages, and arithmetic that refuses to overflow.
#pragma once

#include <cstdint>
#include <functional>
#include <locale>
#include <new>
#include <sstream>
#include <string>
#include <system_error>
#include <utility>

#include "millrace/types.hpp"

namespace millrace::proto {

template <class... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream out;
  out.imbue(std::locale::classic());  // the model's own may group digits
  (out << ... << parts);
  return out.str();
}

// What `spell` makes of each item, with `separator` between them.
template <class Items, class Spell = std::identity>
std::string joined(const Items& items, std::string_view separator, Spell spell = {}) {
  std::string text;
  std::string_view before;
  for (const auto& item : items) {
    text += concat(std::exchange(before, separator), std::invoke(spell, item));
  }
  return text;
}

template <class... Parts>
[[noreturn, gnu::cold]] void fail(ErrorCode code, const Parts&... parts) {
  throw Error(code, concat(parts...));
}

// Returns the same error with `context` before its message.
inline Error within(const std::string& context, const Error& error) {
  return {error.code(), context + ": " + error.what()};
}

// Runs `work`, and puts `context` before any Error that it throws.
template <class Work>
decltype(auto) in_context(const std::string& context, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    throw within(context, error);
  }
}

inline std::string reason_of(const std::exception& error) {
  return dynamic_cast<const std::bad_alloc*>(&error) != nullptr ? "out of memory" : error.what();
}

inline std::string system_reason(int error_number) {
  return std::generic_category().message(error_number);
}

// Sizes stay below 2^63, so that they also fit the signed offsets of MPI and POSIX.
inline std::uint64_t checked_product(std::uint64_t a, std::uint64_t b) {
  std::int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) {
    fail(ErrorCode::invalid, "a size of ", a, " x ", b, " is beyond the limit of 2^63");
  }
  return static_cast<std::uint64_t>(product);
}

inline std::uint64_t checked_sum(std::uint64_t a, std::uint64_t b) {
  std::int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) {
    fail(ErrorCode::invalid, "a size of ", a, " + ", b, " is beyond the limit of 2^63");
  }
  return static_cast<std::uint64_t>(sum);
}

constexpr std::uint64_t divide_up(std::uint64_t a, std::uint64_t b) {
  return a / b + (a % b != 0 ? 1 : 0);
}

}  // namespace millrace::proto
