// The puts and gets of a ServedFile, with netCDF-C's checks in its order.
#include <algorithm>
#include <memory>

#include "clientlib/netcdf/netcdf_c/served_file.hpp"
#include "clientlib/netcdf/serving/collective.hpp"

namespace millrace::netcdf {
namespace {

enum class Direction : std::uint8_t { put, get };

// The variable of a put or a get, once the file is in data mode. `type` is the buffer's.
Mirror::MirroredVariable& variable_for(ServedFile& file, int ncid, int varid, nc_type& type) {
  require(is_netcdf4(file.format()) || !file.is_defining(), NC_EINDEFINE);
  const Mirror::MirroredVariable* const known = file.variable(ncid, varid);
  const nc_type stored =
      known != nullptr ? known->definition.type : variable_of(file.real(ncid), varid, file.format()).type;
  type = type == NC_NAT ? stored : type;
  require((type == NC_CHAR) == (stored == NC_CHAR), NC_ECHAR);
  if (type > NC_STRING || (type == NC_STRING) != (stored == NC_STRING)) {
    require(!file.is_parallel(), NC_EBADTYPE);  // one rank alone cannot hand a file over
    throw Unserved{.reason = reason::unusual};
  }
  if (file.is_defining()) {
    require(file.format() == Format::netcdf4, NC_EINDEFINE);
    file.enddef(0);
  }
  file.catch_up();
  // The older formats have one type for bytes, with or without a sign.
  const bool has_unsigned = file.format() == Format::cdf5 || file.format() == Format::netcdf4;
  type = !has_unsigned && type == NC_UBYTE && stored == NC_BYTE ? stored : type;
  return *file.variable(ncid, varid);
}

Part part_of(const Mirror::MirroredVariable& variable, const std::size_t* start, const std::size_t* count,
             const std::ptrdiff_t* stride) {
  const std::size_t rank = variable.definition.dimensions.size();
  require(rank == 0 || (start != nullptr && count != nullptr), NC_EINVALCOORDS);
  const bool has_gaps =
      stride != nullptr && std::any_of(stride, stride + rank, [](std::ptrdiff_t each) { return each != 1; });
  return {.start = {start, rank}, .count = {count, rank}, .stride = {stride, has_gaps ? rank : 0}};
}

int check_classic_bounds(ServedFile& file, const std::vector<int>& dimensions, const Part& part,
                         Direction direction) {
  for (std::size_t d = 0; d < dimensions.size(); ++d) {
    const Mirror::MirroredDimension& dimension = *file.dimension(dimensions[d]);
    if (part.start[d] > (dimension.is_unlimited ? UINT32_MAX : dimension.length)) {
      return NC_EINVALCOORDS;
    }
  }
  for (std::size_t d = 0; d < dimensions.size(); ++d) {
    const Mirror::MirroredDimension& dimension = *file.dimension(dimensions[d]);
    if (!dimension.is_unlimited && part.start[d] == dimension.length && part.count[d] > 0) {
      return NC_EINVALCOORDS;
    }
    if (!dimension.is_unlimited && (part.count[d] > dimension.length || part.end(d) > dimension.length)) {
      return NC_EEDGE;
    }
  }
  const bool reads_records = direction == Direction::get && !dimensions.empty();
  return reads_records && part.end(0) > file.dimension(dimensions.front())->length ? NC_EEDGE : NC_NOERR;
}

int check_netcdf4_bounds(ServedFile& file, const std::vector<int>& dimensions, const Part& part,
                         Direction direction) {
  const bool is_empty = std::ranges::count(part.count, 0) > 0;
  for (std::size_t d = 0; d < dimensions.size(); ++d) {
    const Mirror::MirroredDimension& dimension = *file.dimension(dimensions[d]);
    if (dimension.is_unlimited && direction == Direction::put) {
      continue;
    }
    if (part.start[d] > dimension.length || (part.start[d] == dimension.length && part.count[d] > 0)) {
      return NC_EINVALCOORDS;
    }
    const bool is_checked = direction == Direction::get ? part.count[d] > 0 : !is_empty;
    if (is_checked && (part.count[d] > dimension.length || part.end(d) > dimension.length)) {
      return NC_EEDGE;
    }
  }
  return NC_NOERR;
}

int check_bounds(ServedFile& file, const Mirror::MirroredVariable& variable, const Part& part,
                 Direction direction) {
  if (std::ranges::any_of(part.stride,
                          [](std::ptrdiff_t stride) { return stride <= 0 || stride >= INT32_MAX; })) {
    return NC_ESTRIDE;
  }
  const auto check_for_format = is_netcdf4(file.format()) ? check_netcdf4_bounds : check_classic_bounds;
  return check_for_format(file, variable.definition.dimensions, part, direction);
}

// The server adds records only for values, and has fewer than 2^31.
int check_growth(ServedFile& file, const Mirror::MirroredVariable& variable, const Part& part,
                 bool is_collective) {
  for (std::size_t d = 0; d < part.start.size(); ++d) {
    const Mirror::MirroredDimension& dimension = *file.dimension(variable.definition.dimensions[d]);
    if (!dimension.is_unlimited || part.end(d) <= dimension.length) {
      continue;
    }
    if (file.is_parallel() && (!is_collective || part.end(d) >= INT32_MAX)) {
      return is_collective ? NC_EINVALCOORDS : NC_ECANTEXTEND;
    }
    if (!file.is_parallel() && (part.elements() == 0 || part.end(d) >= INT32_MAX)) {
      throw Unserved{.reason = reason::unusual};
    }
  }
  return NC_NOERR;
}

int convert(const ServedFile& file, const Mirror::MirroredVariable& variable, const Input& from,
            const Output& to, Direction direction) {
  const VariableDefinition& definition = variable.definition;
  const bool is_classic = file.format() != Format::cdf5 && file.format() != Format::netcdf4;
  int out_of_range = 0;
  check(file.library().convert(
      from.data, to.data, static_cast<nc_type>(from.type), static_cast<nc_type>(to.type), from.count,
      &out_of_range, direction == Direction::put ? variable.handle.fill_value().bytes().data() : nullptr,
      is_classic ? 1 : 0, definition.quantize_mode, definition.digits));
  // That function lets 2^32 pass, and the classic formats' own does not.
  const bool is_past_end =
      file.format() == Format::cdf5 && from.type == Type::float32 && to.type == Type::uint32 &&
      std::ranges::count(std::span(static_cast<const float*>(from.data), from.count), 0x1p32F) > 0;
  return out_of_range == 0 && !is_past_end ? NC_NOERR : NC_ERANGE;
}

// In a classic file netCDF-C goes through a strided part element by element, and so meets its faults later.
bool is_for_elements(const ServedFile& file, const std::ptrdiff_t* stride) {
  return stride != nullptr && !is_netcdf4(file.format());
}

// A rank whose part is faulty still takes part in a collective call.
Request request_for(Mirror::MirroredVariable& variable, const Part& part, int status, const void* values) {
  Request request{.variable = &variable, .values = const_cast<void*>(values)};
  if (status == NC_NOERR) {
    request.parts.add(part);
  }
  return request;
}

}  // namespace

int put_values(ServedFile& file, int ncid, int varid, const std::size_t* start, const std::size_t* count,
               const std::ptrdiff_t* stride, const void* values, nc_type type) {
  if (is_for_elements(file, stride) && file.is_defining()) {
    return file.library().put_by_elements(ncid, varid, start, count, stride, values, type);
  }
  Mirror::MirroredVariable& variable = variable_for(file, ncid, varid, type);
  const Part part = part_of(variable, start, count, stride);
  int status = check_bounds(file, variable, part, Direction::put);
  if (is_for_elements(file, stride) && (status != NC_NOERR || part.elements() == 0)) {
    return file.library().put_by_elements(ncid, varid, start, count, stride, values, type);
  }
  const bool is_collective = file.is_collective(ncid, varid);
  status = status != NC_NOERR ? status : check_growth(file, variable, part, is_collective);
  Request request = request_for(variable, part, status, values);
  const std::size_t elements = request.parts.elements();
  std::unique_ptr<std::byte[]> converted;
  if (elements > 0 &&
      (type != variable.definition.type || variable.definition.quantize_mode != NC_NOQUANTIZE)) {
    const auto stored = static_cast<Type>(variable.definition.type);
    converted = std::make_unique_for_overwrite<std::byte[]>(elements * size_of(stored));
    request.values = converted.get();
    status = convert(file, variable, {static_cast<Type>(type), values, elements},
                     {stored, request.values, elements}, Direction::put);
  }
  if (is_collective && file.job().has_several_ranks()) {
    put_together(file.job(), file.mirror(), {&request, 1});
  } else if (elements > 0) {
    put_alone(file.job(), file.mirror(), request);
    await_own_puts(file.job());
  }
  return status;
}

int get_values(ServedFile& file, int ncid, int varid, const std::size_t* start, const std::size_t* count,
               const std::ptrdiff_t* stride, void* values, nc_type type) {
  if (is_for_elements(file, stride) && file.is_defining()) {
    return file.library().get_by_elements(ncid, varid, start, count, stride, values, type);
  }
  Mirror::MirroredVariable& variable = variable_for(file, ncid, varid, type);
  const Part part = part_of(variable, start, count, stride);
  const int status = check_bounds(file, variable, part, Direction::get);
  if (is_for_elements(file, stride) && (status != NC_NOERR || part.elements() == 0)) {
    return file.library().get_by_elements(ncid, varid, start, count, stride, values, type);
  }
  Request request = request_for(variable, part, status, values);
  const std::size_t elements = request.parts.elements();
  const auto stored = static_cast<Type>(variable.definition.type);
  std::unique_ptr<std::byte[]> unconverted;
  if (elements > 0 && type != variable.definition.type) {
    unconverted = std::make_unique_for_overwrite<std::byte[]>(elements * size_of(stored));
    request.values = unconverted.get();
  }
  if (file.is_collective(ncid, varid) && file.job().has_several_ranks()) {
    get_together(file.job(), {&request, 1});
  } else {
    get_alone(file.job(), request);
  }
  return unconverted ? convert(file, variable, {stored, request.values, elements},
                               {static_cast<Type>(type), values, elements}, Direction::get)
                     : status;
}

}  // namespace millrace::netcdf
