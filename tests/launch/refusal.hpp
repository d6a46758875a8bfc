// A test assertion that an action throws an Error with given words in its message.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>

#include "millrace/types.hpp"

namespace millrace::launch {

inline testing::AssertionResult refused(const std::function<void()>& action, const std::string& words) {
  try {
    action();
  } catch (const Error& error) {
    if (std::string(error.what()).find(words) != std::string::npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << "the message is: " << error.what();
  }
  return testing::AssertionFailure() << "it was accepted";
}

}  // namespace millrace::launch
