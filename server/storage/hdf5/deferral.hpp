// Parallel HDF5 returns from a failed write on one process, while the others wait for it in the next
// collective for ever. So it is never told: we stand between it and MPI-IO, through MPI's profiling
// interface, and keep the failure until all aggregators are back.
#pragma once

#include <string>
#include <string_view>

namespace millrace::server::hdf5 {

// While one lives, MPI-IO writes on its thread all seem to succeed, and those after a failure are not made.
class Deferral {
 public:
  // If `distrustful`, a call that leaves a storage fault in errno has failed, whatever it returns.
  explicit Deferral(bool distrustful);
  Deferral(const Deferral&) = delete;
  Deferral& operator=(const Deferral&) = delete;
  ~Deferral();

  bool failed() const { return !reason_.empty(); }
  const std::string& reason() const { return reason_; }

  // Takes the result of an MPI-IO call that began with errno clear.
  void note(int result);

 private:
  bool distrustful_;
  std::string reason_;
};

// Throws if a write has failed under this thread's Deferral. For use between independent writes.
void check_deferred(std::string_view action, std::string_view name);

}  // namespace millrace::server::hdf5
