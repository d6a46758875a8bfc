#include "clientlib/netcdf/serving/real_group.hpp"

#include <string>

#include "clientlib/netcdf/serving/process.hpp"
#include "clientlib/netcdf/serving/reasons.hpp"
#include "proto/base/printable.hpp"

namespace millrace::netcdf {

int current_status() {
  static auto& last_printed = *new std::string;
  try {
    throw;
  } catch (const Status& status) {
    return status.number;
  } catch (const Unserved& unserved) {
    proto::print_message("cannot store a file " + std::string(unserved.reason) +
                         "; run the model without --intercept");
    return NC_EIO;
  } catch (const std::bad_alloc&) {
    return NC_ENOMEM;
  } catch (const std::exception& error) {
    const OneCall alone;
    if (last_printed != error.what()) {
      last_printed = error.what();
      proto::print_message(last_printed);
    }
    return NC_EIO;
  }
}

}  // namespace millrace::netcdf
