// What `millrace run --intercept` adds to a run.
#pragma once

#include <filesystem>
#include <string>

#include "launch/supervise/process.hpp"

namespace millrace::launch {

// The value of LD_PRELOAD for the model, with what the user has there. Throws if Millrace lacks the library.
std::string libraries_to_preload();

// The same variable as it was before that.
std::string without_interception(const std::string& preloaded);

// Two files beside the contact file, which the destructor removes. In one, the model's processes say who
// wrote their netCDF files. The other has Open MPI pass variables to the ranks that it starts by ssh.
class Interception {
 public:
  Interception(const std::filesystem::path& contact, std::string preloaded);
  Interception(const Interception&) = delete;
  Interception& operator=(const Interception&) = delete;
  ~Interception();

  // The environment has Millrace's other variables already.
  void prepare(Environment& environment) const;

  // A model that failed may have had no time to write any.
  void print_summary(bool has_succeeded) const;

 private:
  std::string preloaded_;
  std::filesystem::path notes_;
  std::filesystem::path forwarded_;
};

}  // namespace millrace::launch
