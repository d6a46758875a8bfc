// Guards of the GIL that, unlike pybind11's, let the interpreter end while a daemon thread is in a call.
#pragma once

#include <pybind11/pybind11.h>
#include <unistd.h>

#include <utility>

namespace millrace::python {

inline thread_local PyThreadState* released_state = nullptr;

// Before 3.14, Python ends a thread that asks too late with pthread_exit, whose unwinding would abort the
// process at the next destructor. Such a thread sleeps here instead.
inline void retake_gil() noexcept {
  try {
    PyEval_RestoreThread(std::exchange(released_state, nullptr));
  } catch (...) {
    while (true) {
      pause();
    }
  }
}

class GilReleased {
 public:
  GilReleased() { released_state = PyEval_SaveThread(); }
  GilReleased(const GilReleased&) = delete;
  GilReleased& operator=(const GilReleased&) = delete;
  ~GilReleased() { retake_gil(); }
};

// For a callback from a call that may have released it.
class GilHeld {
 public:
  GilHeld() {
    if (was_released_) {
      retake_gil();
    }
  }
  GilHeld(const GilHeld&) = delete;
  GilHeld& operator=(const GilHeld&) = delete;
  ~GilHeld() {
    if (was_released_) {
      released_state = PyEval_SaveThread();
    }
  }

 private:
  bool was_released_ = released_state != nullptr;
};

}  // namespace millrace::python
