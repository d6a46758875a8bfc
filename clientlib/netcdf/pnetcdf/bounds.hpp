// The parts of a variable that one of PnetCDF's calls names, with its checks in its order.
#pragma once

#include <deque>

#include "clientlib/netcdf/pnetcdf/datatypes.hpp"
#include "clientlib/netcdf/serving/parts.hpp"

namespace millrace::netcdf {

struct Bounds {
  std::vector<Offset> shape;  // with the records that this rank knows of
  bool has_records = false;
  bool is_read = false;

  bool operator==(const Bounds&) const = default;
};

// For the call's variable of that number, in any form but vard. These throw PnetCDF's status.
Parts checked_parts(const PnetcdfCall& call, int number, const Bounds& bounds);

// The same for varn. It knows the latest lists of parts again, which spares checking and copying them.
class RecentParts {
 public:
  Parts checked(const PnetcdfCall& call, const Bounds& bounds);

 private:
  std::deque<std::pair<Bounds, Parts>> recent_;
};

// For vard. Records lie `record_bytes` apart.
Parts checked_parts(const Datatype& file_type, Offset record_bytes, const Bounds& bounds);

}  // namespace millrace::netcdf
