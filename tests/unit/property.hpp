#pragma once

#include <gtest/gtest.h>

#include <functional>

#include "millrace/types.hpp"
#include "tests/unit/dice.hpp"

namespace millrace::test {

// Stops at the first seed that fails, and names it. MILLRACE_TEST_SEEDS replaces `seeds`.
inline void for_each_seed(std::uint64_t seeds, const std::function<void(Dice&)>& property) {
  seeds = number_from_environment("MILLRACE_TEST_SEEDS", seeds);
  for (std::uint64_t seed = 0; seed < seeds && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    Dice dice(seed);
    EXPECT_NO_THROW(property(dice));
  }
}

inline testing::AssertionResult refuses(const std::function<void()>& action, std::string_view reason) {
  try {
    action();
  } catch (const Error& error) {
    return testing::AssertionResult(std::string_view(error.what()).find(reason) != std::string_view::npos)
           << "the error is: " << error.what();
  }
  return testing::AssertionFailure() << "it was accepted";
}

}  // namespace millrace::test
