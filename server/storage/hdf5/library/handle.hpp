// An owner for HDF5's identifiers, and checks that turn HDF5's failures into exceptions.
#pragma once

#include <hdf5.h>

#include <functional>
#include <string_view>
#include <utility>

#include "server/system/fork_server.hpp"

namespace millrace::server::hdf5 {

// Call it once in a process, before any other use of HDF5.
void start_library();

// Throws "cannot ACTION 'NAME': REASON", with the deepest reason on HDF5's error stack.
[[noreturn]] void fail_call(std::string_view action, std::string_view name);

template <class Result>
Result check(Result result, std::string_view action, std::string_view name = {}) {
  ForkServer::note_progress();
  if (result < 0) {
    fail_call(action, name);
  }
  return result;
}

// HDF5 reports an absent chunk as a failure. This tells whether that was why the latest call failed.
bool failed_for_absence();

// Runs `work`, which decodes a file's metadata. A failure becomes a `bad_file`, unless a system call failed.
void decoding(const std::function<void()>& work);

// Owns an identifier. A file that is written needs more than this, because closing it can fail.
class Handle {
 public:
  Handle() = default;
  Handle(hid_t id, std::string_view action, std::string_view name = {}) : id_(check(id, action, name)) {}
  Handle(Handle&& other) noexcept : id_(other.release()) {}
  Handle& operator=(Handle&& other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }
  ~Handle() {
    if (is_open()) {
      H5Idec_ref(id_);
    }
  }

  operator hid_t() const { return id_; }  // NOLINT(google-explicit-constructor): stands for the identifier
  bool is_open() const { return id_ >= 0; }
  hid_t release() { return std::exchange(id_, H5I_INVALID_HID); }

 private:
  hid_t id_ = H5I_INVALID_HID;
};

Handle property_list(hid_t kind);

// Checks a call that only sets a property.
void check_setting(herr_t result);

}  // namespace millrace::server::hdf5
