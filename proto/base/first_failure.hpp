// Remembers the first failure of several pieces of work, to throw it later or again.
#pragma once

#include <exception>
#include <functional>
#include <optional>

#include "millrace/types.hpp"

namespace millrace::proto {

class FirstFailure {
 public:
  // Runs `work`, and keeps its failure in place of throwing it. An aggregator can then go on to the
  // collective calls that the others wait for.
  void guard(const std::function<void()>& work) {
    try {
      work();
    } catch (const std::exception&) {
      first_ = first_ ? first_ : std::current_exception();
    }
  }

  // The same, but does nothing after a failure.
  void unless_failed(const std::function<void()>& work) {
    if (!happened()) {
      guard(work);
    }
  }

  // Runs `work`. An Error that it throws is kept and also rethrown.
  void watch(const std::function<void()>& work) {
    try {
      work();
    } catch (const Error& error) {
      keep(error);
      throw;
    }
  }

  void keep(const std::optional<Error>& error) {
    if (error && !first_) {
      first_ = std::make_exception_ptr(*error);
    }
  }

  bool happened() const { return first_ != nullptr; }

  // Does nothing if there has been no failure.
  void rethrow() const {
    if (first_) {
      std::rethrow_exception(first_);
    }
  }

 private:
  std::exception_ptr first_;
};

}  // namespace millrace::proto
