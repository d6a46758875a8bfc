#include "proto/model/rules/skipping.hpp"

#include <algorithm>
#include <map>

#include "proto/base/errors.hpp"
#include "proto/base/limits.hpp"
#include "proto/base/spelling.hpp"

namespace millrace::proto {
namespace {

constexpr std::uint64_t stored_string_bytes = 16;  // HDF5's reference to a string

std::uint64_t end_along(const Slab& slab, std::size_t axis) {
  return slab.start[axis] + (slab.count[axis] - 1) * slab.stride[axis] + 1;
}

// The indices from `length` to the slab's end that the slab does not have.
std::uint64_t skipped_along(const Slab& slab, std::size_t axis, std::uint64_t length) {
  const std::uint64_t end = end_along(slab, axis);
  if (end <= length) {
    return 0;
  }
  const std::uint64_t existing = divide_up(length - std::min(length, slab.start[axis]), slab.stride[axis]);
  return end - length - (slab.count[axis] - existing);
}

// The lengths that the variable's dimensions have once the slab is stored.
std::map<DimensionId, std::uint64_t> grown_lengths(const Schema& schema, VariableId id, const Slab& slab) {
  std::map<DimensionId, std::uint64_t> lengths;
  for (std::size_t axis = 0; axis < slab.start.size(); ++axis) {
    const DimensionId dimension = schema[id].dimensions[axis];
    lengths[dimension] = std::max({lengths[dimension], schema[dimension].length, end_along(slab, axis)});
  }
  return lengths;
}

// The fill that one more index of a dimension takes in all variables. It is a double, which cannot overflow.
double bytes_per_index(const Schema& schema, DimensionId along,
                       const std::map<DimensionId, std::uint64_t>& grown) {
  double total = 0;
  for (const Variable& variable : schema.variables()) {
    const auto place = std::ranges::find(variable.dimensions, along);
    if (place == variable.dimensions.end()) {
      continue;
    }
    auto bytes =
        static_cast<double>(variable.type == Type::string ? stored_string_bytes : size_of(variable.type));
    for (auto other = variable.dimensions.begin(); other != variable.dimensions.end(); ++other) {
      if (other != place) {
        bytes *= static_cast<double>(grown.contains(*other) ? grown.at(*other) : schema[*other].length);
      }
    }
    total += std::max(bytes, static_cast<double>(limits::least_skipped_record_bytes));
  }
  return total;
}

}  // namespace

void check_skip(const Schema& schema, VariableId id, const Slab& slab) {
  for (std::size_t axis = 0; axis < slab.start.size(); ++axis) {
    const DimensionId along = schema[id].dimensions[axis];
    const std::uint64_t skipped = skipped_along(slab, axis, schema[along].length);
    if (skipped <= limits::skipped_records) {
      continue;
    }
    const double fitting = static_cast<double>(limits::skipped_bytes) /
                           bytes_per_index(schema, along, grown_lengths(schema, id, slab));
    const std::uint64_t most = std::max(limits::skipped_records, static_cast<std::uint64_t>(fitting));
    if (skipped > most) {
      fail(ErrorCode::bounds, "index ", end_along(slab, axis) - 1, " of dimension '", schema[along].name,
           "' in variable '", schema[id].name, "' would skip ", skipped,
           " records past the dimension's length of ", schema[along].length, "; one call may skip ", most,
           " in this file, by the limit of ", format_size(limits::skipped_bytes), " of fill values");
    }
  }
}

}  // namespace millrace::proto
