#include "clientlib/netcdf/pnetcdf/bounds.hpp"

#include <utility>

#include "clientlib/netcdf/pnetcdf/outline.hpp"

namespace millrace::netcdf {
namespace {

// The server has fewer records than that.
constexpr Offset most_records = INT32_MAX;

void check_part(const Offset* start, const Offset* count, const Offset* stride, const Bounds& bounds) {
  const std::size_t rank = bounds.shape.size();
  const std::size_t first_bounded = bounds.has_records && !bounds.is_read ? 1 : 0;
  require(start[0] >= 0 && (first_bounded == 0 || start[0] < most_records), NC_EINVALCOORDS);
  for (std::size_t d = first_bounded; d < rank; ++d) {
    require(start[d] >= 0 && (start[d] < bounds.shape[d] || (start[d] == bounds.shape[d] && count[d] <= 0)),
            NC_EINVALCOORDS);
  }
  for (std::size_t d = 0; d < rank; ++d) {
    require(count[d] >= 0, pnetcdf_status::negative_count);
    const Offset room = (d < first_bounded ? most_records : bounds.shape[d]) - start[d];
    require(
        count[d] <= room && (stride == nullptr || count[d] < 2 || stride[d] <= (room - 1) / (count[d] - 1)),
        NC_EEDGE);
  }
  require(stride == nullptr || std::all_of(stride, stride + rank, [](Offset each) { return each > 0; }),
          NC_ESTRIDE);
}

void add_part(Parts& parts, const Offset* start, const Offset* count, const Offset* stride,
              const Bounds& bounds) {
  const std::size_t rank = bounds.shape.size();
  check_part(start, count, stride, bounds);
  bool has_gaps = false;
  for (std::size_t d = 0; stride != nullptr && d < rank; ++d) {
    has_gaps = has_gaps || (stride[d] > 1 && count[d] > 1);
  }
  parts.add({.start = {reinterpret_cast<const std::size_t*>(start), rank},
             .count = {reinterpret_cast<const std::size_t*>(count), rank},
             .stride = {stride, has_gaps ? rank : 0}});
}

bool names_just(const PnetcdfCall& call, const Parts& parts) {
  bool is_same = std::cmp_equal(call.parts, parts.size()) && call.starts != nullptr && call.counts != nullptr;
  for (std::size_t i = 0; is_same && i < parts.size(); ++i) {
    const Part part = parts[i];
    is_same = call.starts[i] != nullptr && call.counts[i] != nullptr;
    for (std::size_t d = 0; is_same && d < part.start.size(); ++d) {
      is_same = static_cast<Offset>(part.start[d]) == call.starts[i][d] &&
                static_cast<Offset>(part.count[d]) == call.counts[i][d];
    }
  }
  return is_same;
}

}  // namespace

Parts RecentParts::checked(const PnetcdfCall& call, const Bounds& bounds) {
  constexpr std::size_t most_kept = 16;
  const auto known = std::ranges::find_if(
      recent_, [&](const auto& each) { return each.first == bounds && names_just(call, each.second); });
  if (known != recent_.end()) {
    return known->second;
  }
  recent_.emplace_front(bounds, checked_parts(call, 0, bounds));
  recent_.resize(std::min(recent_.size(), most_kept));
  return recent_.front().second;
}

Parts checked_parts(const PnetcdfCall& call, int number, const Bounds& bounds) {
  using Form = PnetcdfCall::Form;
  const auto entry = [](const Offset* const* array, int i) { return array != nullptr ? array[i] : nullptr; };
  const std::vector<Offset> ones(bounds.shape.size(), 1);
  Parts parts;
  if (bounds.shape.empty() && call.parts != 0) {
    require(call.parts == 1, NC_EINVAL);
    parts.add({});
  } else if (call.form == Form::var) {
    add_part(parts, std::vector<Offset>(ones.size()).data(), bounds.shape.data(), nullptr, bounds);
  } else if (call.form == Form::varn) {
    parts.reserve(std::max(call.parts, 0), ones.size());
    for (int i = 0; i < call.parts; ++i) {
      require(entry(call.starts, i) != nullptr, pnetcdf_status::no_start);
      add_part(parts, call.starts[i], entry(call.counts, i) != nullptr ? call.counts[i] : ones.data(),
               nullptr, bounds);
    }
  } else {
    const Offset* const count = entry(call.counts, number);
    require(entry(call.starts, number) != nullptr, NC_EINVALCOORDS);
    add_part(parts, call.starts[number], count != nullptr ? count : ones.data(), entry(call.strides, number),
             bounds);
    require(count != nullptr || call.form == Form::var1, NC_EEDGE);
  }
  return parts;
}

// PnetCDF lets a datatype reach into other variables. Where those lie is the server's choice.
Parts checked_parts(const Datatype& file_type, Offset record_bytes, const Bounds& bounds) {
  const std::size_t rank = bounds.shape.size();
  const std::size_t width = size_of(file_type.element_type());
  const std::size_t first_fixed = bounds.has_records ? 1 : 0;
  const std::vector<std::uint64_t> offsets = file_type.element_offsets();
  Parts parts;
  std::vector<Offset> start(rank);
  std::vector<Offset> count(rank, 1);
  for (std::size_t i = 0, run = 1; i < offsets.size(); i += run) {
    const std::uint64_t within = bounds.has_records ? offsets[i] % record_bytes : offsets[i];
    std::uint64_t cell = within / width;
    for (std::size_t d = rank; d > first_fixed; cell /= bounds.shape[--d]) {
      start[d - 1] = static_cast<Offset>(cell % bounds.shape[d - 1]);
    }
    require(cell == 0 && within % width == 0, pnetcdf_status::not_supported);
    if (rank == 0) {
      parts.add({});
      continue;
    }
    start[0] = bounds.has_records ? static_cast<Offset>(offsets[i] / record_bytes) : start[0];
    const std::size_t rest_of_row = rank > first_fixed ? bounds.shape.back() - start.back() : 1;
    for (run = 1;
         run < rest_of_row && i + run < offsets.size() && offsets[i + run] == offsets[i] + run * width;) {
      ++run;
    }
    count.back() = static_cast<Offset>(run);
    add_part(parts, start.data(), count.data(), nullptr, bounds);
  }
  return parts;
}

}  // namespace millrace::netcdf
