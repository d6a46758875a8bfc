// Keeps the library's arithmetic from raising floating-point exceptions in a model that traps or tests them.
#pragma once

#include <cfenv>

namespace millrace::proto {

class MaskedExceptions {
 public:
  MaskedExceptions() { std::feholdexcept(&environment_); }
  MaskedExceptions(const MaskedExceptions&) = delete;
  MaskedExceptions& operator=(const MaskedExceptions&) = delete;
  ~MaskedExceptions() { std::fesetenv(&environment_); }

 private:
  std::fenv_t environment_{};
};

}  // namespace millrace::proto
