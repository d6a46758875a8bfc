// Keeps the library's arithmetic from raising floating-point exceptions in a model that traps or tests them.
#pragma once

#include <cfenv>

namespace millrace::proto {

class MaskedExceptions {
 public:
  MaskedExceptions(const MaskedExceptions&) = delete;
  MaskedExceptions& operator=(const MaskedExceptions&) = delete;

#if defined(__x86_64__)
  // The library uses only SSE's registers. Saving the x87's state too would cost more than a small field's
  // sum.
  MaskedExceptions() {
    __builtin_ia32_ldmxcsr(control_ | all_masks);
  }
  ~MaskedExceptions() {
    __builtin_ia32_ldmxcsr(control_);
  }

 private:
  static constexpr unsigned all_masks = 0x1f80;
  unsigned control_ = __builtin_ia32_stmxcsr();
#else
  MaskedExceptions() {
    std::feholdexcept(&environment_);
  }
  ~MaskedExceptions() {
    std::fesetenv(&environment_);
  }

 private:
  std::fenv_t environment_{};
#endif
};

}  // namespace millrace::proto
