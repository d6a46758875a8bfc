// A file or a group that is open in the model's own library, and netCDF's statuses.
#pragma once

#include <netcdf.h>
#include <netcdf_dispatch.h>

namespace millrace::netcdf {

// One of netCDF's statuses, on its way to the model.
struct Status {
  int number;
};

inline void check(int status) {
  if (status != NC_NOERR) {
    throw Status{status};
  }
}

inline void require(bool condition, int status) {
  check(condition ? NC_NOERR : status);
}

// Turns the exception that is being handled into a status. It prints the cause of a failure of the server.
int current_status();

struct RealGroup {
  const NC_Dispatch* table = nullptr;
  int id = 0;

  template <class Slot, class... Arguments>
  int call(Slot slot, Arguments... arguments) const {
    return (table->*slot)(id, arguments...);
  }

  template <class Slot, class... Arguments>
  void must(Slot slot, Arguments... arguments) const {
    check(call(slot, arguments...));
  }

  RealGroup other(int group) const { return {.table = table, .id = group}; }
};

}  // namespace millrace::netcdf
