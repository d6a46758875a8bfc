#include "clientlib/netcdf/serving/real_group.hpp"

#include <string>

#include "clientlib/netcdf/serving/process.hpp"
#include "proto/base/printable.hpp"

namespace millrace::netcdf {

int current_status(int failure) {
  static auto& last_printed = *new std::string;
  try {
    throw;
  } catch (const Status& status) {
    return status.number;
  } catch (const std::bad_alloc&) {
    return NC_ENOMEM;
  } catch (const std::exception& error) {
    const OneCall alone;
    if (last_printed != error.what()) {
      last_printed = error.what();
      proto::print_message(last_printed);
    }
    return failure;
  }
}

}  // namespace millrace::netcdf
