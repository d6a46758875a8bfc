#include "clientlib/netcdf/pnetcdf/outline.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <numeric>
#include <utility>

#include "clientlib/netcdf/serving/definitions.hpp"

namespace millrace::netcdf {
namespace {

// The inquiries that definitions.hpp makes of a classic file, in PnetCDF's terms. Their lengths have one
// size.
NC_Dispatch inquiries_of(RealCalls library) {
  static decltype(&nc_inq_var) inq_var = nullptr;
  static decltype(&nc_get_att) get_att = nullptr;
  static decltype(&nc_inq) inq = nullptr;
  library.find("ncmpi_inq_var", inq_var);
  library.find("ncmpi_get_att", get_att);
  library.find("ncmpi_inq", inq);
  NC_Dispatch table{.inq = inq};
  library.find("ncmpi_inq_dim", table.inq_dim);
  library.find("ncmpi_inq_att", table.inq_att);
  library.find("ncmpi_inq_attname", table.inq_attname);
  table.get_att = [](int id, int varid, const char* name, void* values, nc_type) {
    return get_att(id, varid, name, values);
  };
  table.inq_var_all = [](int id, int varid, char* name, nc_type* type, int* rank, int* dimids,
                         int* attributes,
                         auto...) { return inq_var(id, varid, name, type, rank, dimids, attributes); };
  table.inq_dimids = [](int id, int* count, int* dimids, int) {
    const int status = inq(id, count, nullptr, nullptr, nullptr);
    std::iota(dimids, dimids != nullptr ? dimids + *count : dimids, 0);
    return status;
  };
  table.inq_unlimdims = [](int id, int* count, int* dimids) {
    int unlimited = -1;
    const int status = inq(id, nullptr, nullptr, nullptr, &unlimited);
    *count = unlimited < 0 ? 0 : 1;
    std::fill_n(dimids, dimids != nullptr ? *count : 0, unlimited);
    return status;
  };
  return table;
}

void put_attributes(const Outline& outline, int varid, const Attributes& owner) {
  for (const std::string& name : owner.attribute_names()) {
    const Value value = owner.attribute(name);
    check(outline.call("ncmpi_put_att", varid, name.c_str(), static_cast<nc_type>(value.type()),
                       static_cast<Offset>(value.count()), value.bytes().data()));
  }
}

double bytes_without_records(RealGroup group, Format format) {
  const std::vector<DimensionDefinition> dimensions = dimensions_of(groups_of(group, format), format);
  double bytes = 0;
  for (int varid = 0; varid < count_variables(group); ++varid) {
    bytes += bytes_of(variable_of(group, varid, format), dimensions);
  }
  return bytes;
}

}  // namespace

Outline::Outline(Ranks& ranks, const Opening& opening)
    : library_{opening.library},
      alone_(ranks.alone()),
      memory_(memfd_create("millrace-outline", MFD_CLOEXEC)),
      path_("/proc/self/fd/" + std::to_string(memory_)) {
  const int status = memory_ < 0 ? NC_ENFILE
                                 : library_.call("ncmpi_create", alone_, path_.c_str(),
                                                 opening.mode & ~NC_NOCLOBBER, opening.info, &id_);
  if (status != NC_NOERR) {
    ::close(memory_);
    throw Status{status};
  }
}

// An abort would try to remove a new one.
Outline::~Outline() {
  if (id_ >= 0) {
    call("ncmpi_close");
  }
  ::close(memory_);
}

void Outline::take_up(const File& file, int mode, MpiHandle info) {
  int id = 0;
  for (const Dimension& dimension : file.dimensions()) {
    check(call("ncmpi_def_dim", dimension.name().c_str(),
               dimension.is_unlimited() ? Offset{0} : dimension.length(), &id));
  }
  put_attributes(*this, NC_GLOBAL, file);
  for (const Variable& variable : file.variables()) {
    std::vector<int> dimids;
    for (const Dimension& dimension : variable.dimensions()) {
      dimids.push_back(static_cast<int>(dimension.id()));
    }
    check(call("ncmpi_def_var", variable.name().c_str(), static_cast<nc_type>(variable.type()),
               static_cast<int>(dimids.size()), dimids.data(), &id));
    put_attributes(*this, id, variable);
  }
  end_definitions(0, 0, 0, 0);
  check(library_.call("ncmpi_close", std::exchange(id_, -1)));
  check(library_.call("ncmpi_open", alone_, path_.c_str(), mode, info, &id));
  id_ = id;
}

// PnetCDF gives out the lowest free id, so the lower ones are taken for a while.
void Outline::give_way_to(const std::filesystem::path& path, const Ranks& ranks) {
  const int wanted = std::exchange(id_, -1);
  library_.must("ncmpi_close", wanted);
  std::vector<int> taken;
  while (taken.empty() || taken.back() < wanted) {
    library_.must("ncmpi_open", alone_, path_.c_str(), NC_NOWRITE, ranks.no_info(), &taken.emplace_back());
  }
  library_.must("ncmpi_close", taken.back());
  taken.pop_back();
  int id = -1;
  const int status = library_.call("ncmpi_open", ranks.comm(), path.c_str(), NC_WRITE, ranks.no_info(), &id);
  for (const int each : taken) {
    library_.must("ncmpi_close", each);
  }
  check(status);
  require(id == wanted, NC_EBADID);
}

// When the header grows, PnetCDF moves the values that the outline lacks. So it gets room once they are many.
void Outline::end_definitions(Offset header_room, Offset alignment, Offset record_room,
                              Offset record_alignment) {
  constexpr Offset ample_room = 1U << 20;
  const bool needs_room =
      !has_header_room_ && header_room >= 0 && bytes_without_records(group(), format()) > ample_room;
  const bool has_wishes =
      needs_room || header_room != 0 || alignment != 0 || record_room != 0 || record_alignment != 0;
  check(has_wishes ? call("ncmpi__enddef", header_room + (needs_room ? ample_room : 0), alignment,
                          record_room, record_alignment)
                   : call("ncmpi_enddef"));
  has_header_room_ = has_header_room_ || needs_room;
}

Format Outline::format() const {
  int format = 0;
  check(call("ncmpi_inq_format", &format));
  require(format == NC_FORMAT_CLASSIC || format == NC_FORMAT_64BIT_OFFSET || format == NC_FORMAT_CDF5,
          NC_ENOTNC3);
  return format == NC_FORMAT_CDF5 ? Format::cdf5 : format == NC_FORMAT_CLASSIC ? Format::cdf1 : Format::cdf2;
}

RealGroup Outline::group() const {
  static const NC_Dispatch table = inquiries_of(library_);
  return {.table = &table, .id = id_};
}

}  // namespace millrace::netcdf
