#pragma once

#include <exception>
#include <functional>

namespace millrace::server::hdf5 {

// Lets an aggregator that has failed go on making the calls that the others wait for.
class FirstFailure {
 public:
  void guard(const std::function<void()>& work) {
    try {
      work();
    } catch (const std::exception&) {
      first_ = first_ ? first_ : std::current_exception();
    }
  }
  void unless_failed(const std::function<void()>& work) {
    if (!happened()) {
      guard(work);
    }
  }
  bool happened() const { return first_ != nullptr; }
  void rethrow() const {
    if (first_) {
      std::rethrow_exception(first_);
    }
  }

 private:
  std::exception_ptr first_;
};

}  // namespace millrace::server::hdf5
