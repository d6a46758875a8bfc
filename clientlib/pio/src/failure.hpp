// A failure with the status that ParallelIO would return for it.
#pragma once

#include <sstream>
#include <stdexcept>
#include <string>

#include "pio.h"

namespace millrace::pio {

class Failure : public std::runtime_error {
 public:
  Failure(int status, const std::string& message) : std::runtime_error(message), status_(status) {}
  int status() const { return status_; }

 private:
  int status_;
};

template <class... Parts>
void require(bool condition, int status, const Parts&... parts) {
  if (!condition) {
    std::ostringstream message;
    (message << ... << parts);
    throw Failure(status, message.str());
  }
}

// Converts the exception that is being handled.
Failure current_failure();

// The text for a status. It is netCDF's own text if the program links netCDF.
std::string meaning_of(int status);

}  // namespace millrace::pio
