// The calls that change a served file's definitions.
#include <cstring>

#include "clientlib/netcdf/netcdf_c/slots.hpp"

namespace millrace::netcdf {
namespace {

// For a call that adds a dimension, a variable or a group.
template <auto Slot, class... Arguments>
int add(int ncid, Arguments... arguments) {
  return change<Slot>(
      ncid,
      [&](ServedFile& file) {
        file.prepare_definition(true);
        file.note_addition();
        return file.real(ncid).call(Slot, arguments...);
      },
      arguments...);
}

bool has_filter(RealGroup group, int varid) {
  std::size_t filters = 0;
  group.must(&Slots::inq_var_filter_ids, varid, &filters, nullptr);
  return filters > 0;
}

// For a call that sets how a variable is stored.
template <auto Slot, class... Arguments>
int set_storage(int ncid, int varid, Arguments... arguments) {
  return change<Slot>(
      ncid,
      [&](ServedFile& file) {
        require(!is_netcdf4(file.format()) || file.variable(ncid, varid) == nullptr, NC_ELATEDEF);
        file.real(ncid).must(Slot, varid, arguments...);
        if (file.is_parallel() && has_filter(file.real(ncid), varid)) {
          file.set_collective(ncid, varid, true);
        }
        return NC_NOERR;
      },
      varid, arguments...);
}

template <auto Slot, class... Arguments>
int define_type(int ncid, Arguments... arguments) {
  return change<Slot>(
      ncid,
      [&](ServedFile& file) {
        if (file.format() == Format::netcdf4) {
          throw Unserved{.reason = reason::user_type};
        }
        return file.real(ncid).call(Slot, arguments...);
      },
      arguments...);
}

int def_grp(int ncid, const char* name, int* group) {
  return with_own_ids(add<&Slots::def_grp>(ncid, name, group), ncid, group, 1);
}

int def_var(int ncid, const char* name, nc_type type, int rank, const int* dimids, int* varid) {
  const OneCall alone;
  int added = 0;
  const int status = add<&Slots::def_var>(ncid, name, type, rank, dimids, &added);
  if (status == NC_NOERR && varid != nullptr) {
    *varid = added;
  }
  if (ServedFile* const file = find_served_file(ncid); status == NC_NOERR && !is_netcdf4(file->format())) {
    file->classic_no_fill()[added] = file->fills() ? 0 : 1;
  }
  return status;
}

// netCDF-C has filled a classic variable with the earlier value by then.
void check_late_fill_value(ServedFile& file, int ncid, int varid) {
  const Mirror::MirroredVariable* const variable = file.variable(ncid, varid);
  if (variable != nullptr && !is_netcdf4(file.format())) {
    throw Unserved{.reason = reason::unusual};
  }
  require(variable == nullptr || (!variable->is_written && !variable->has_own_puts), NC_ELATEFILL);
}

int def_var_fill(int ncid, int varid, int no_fill, const void* fill) {
  return change<&Slots::def_var_fill>(
      ncid,
      [&](ServedFile& file) {
        if (is_netcdf4(file.format())) {
          return set_storage<&Slots::def_var_fill>(ncid, varid, no_fill, fill);
        }
        check_late_fill_value(file, ncid, varid);
        file.real(ncid).must(&Slots::def_var_fill, varid, no_fill, fill);
        file.classic_no_fill()[varid] = no_fill != 0 ? 1 : 0;
        return file.real(ncid).call(&Slots::def_var_fill, varid, 1, nullptr);
      },
      varid, no_fill, fill);
}

int def_var_filter(int ncid, int varid, unsigned id, std::size_t count, const unsigned* parameters) {
  return change<&Slots::def_var_filter>(
      ncid,
      [&](ServedFile& file) {
        require(!is_netcdf4(file.format()) || file.is_defining(), NC_EINDEFINE);
        return set_storage<&Slots::def_var_filter>(ncid, varid, id, count, parameters);
      },
      varid, id, count, parameters);
}

// Runs `call` on the outline. Even one that fails, as for a number out of range, may have changed the
// attribute.
template <class Call>
int change_attribute(ServedFile& file, int ncid, int varid, const char* name, Call call) {
  if (name != nullptr && std::strcmp(name, "_FillValue") == 0) {
    check_late_fill_value(file, ncid, varid);
  }
  const int status = call(file.real(ncid));
  if (status == NC_NOERR || status == NC_ERANGE) {
    file.note_attributes(ncid, varid);
  }
  return status;
}

int put_att(int ncid, int varid, const char* name, nc_type type, std::size_t count, const void* values,
            nc_type given) {
  return change<&Slots::put_att>(
      ncid,
      [&](ServedFile& file) {
        const auto* const strings =
            type == NC_STRING && given == NC_STRING ? static_cast<const char* const*>(values) : nullptr;
        if (strings != nullptr && !file.is_parallel() && std::count(strings, strings + count, nullptr) > 0) {
          throw Unserved{.reason = reason::unusual};
        }
        return change_attribute(file, ncid, varid, name, [&](RealGroup group) {
          if (is_netcdf4(file.format()) && !file.is_defining()) {
            nc_type former = NC_NAT;
            std::size_t former_count = 0;
            const int status = group.call(&Slots::inq_att, varid, name, &former, &former_count);
            const auto bytes = [](nc_type each, std::size_t length) {
              return length * (each == NC_STRING ? sizeof(char*) : size_of(static_cast<Type>(each)));
            };
            file.prepare_definition(status == NC_ENOTATT ||
                                    (status == NC_NOERR && bytes(type, count) > bytes(former, former_count)));
          }
          return group.call(&Slots::put_att, varid, name, type, count, values, given);
        });
      },
      varid, name, type, count, values, given);
}

int del_att(int ncid, int varid, const char* name) {
  return change<&Slots::del_att>(
      ncid,
      [&](ServedFile& file) {
        file.prepare_definition(true);
        return change_attribute(file, ncid, varid, name,
                                [&](RealGroup group) { return group.call(&Slots::del_att, varid, name); });
      },
      varid, name);
}

int rename_att(int ncid, int varid, const char* name, const char* new_name) {
  return change<&Slots::rename_att>(
      ncid,
      [&](ServedFile& file) {
        const bool has_names = name != nullptr && new_name != nullptr;
        if (has_names && (std::strcmp(name, "_FillValue") == 0 || std::strcmp(new_name, "_FillValue") == 0) &&
            file.variable(ncid, varid) != nullptr) {
          throw Unserved{.reason = reason::unusual};
        }
        if (has_names && file.format() == Format::netcdf4_classic && !file.is_defining() &&
            std::strlen(new_name) > std::strlen(name)) {
          throw Unserved{.reason = reason::unusual};
        }
        return change_attribute(file, ncid, varid, nullptr, [&](RealGroup group) {
          return group.call(&Slots::rename_att, varid, name, new_name);
        });
      },
      varid, name, new_name);
}

// In netCDF-4 a new name can make a variable a coordinate, so that is left to netCDF-C where one rank can.
template <auto Slot, class Mirrored>
int rename(ServedFile& file, int ncid, int id, const char* name, Mirrored* mirrored) {
  if (is_netcdf4(file.format()) && !(file.is_parallel() && file.is_on_server())) {
    throw Unserved{.reason = reason::renamed};
  }
  file.real(ncid).must(Slot, id, name);
  if (mirrored != nullptr) {
    file.mirror().rename(mirrored, name);
    file.note_attributes(ncid, NC_GLOBAL);  // so that it catches up
  }
  return NC_NOERR;
}

int rename_dim(int ncid, int dimid, const char* name) {
  return change<&Slots::rename_dim>(
      ncid,
      [&](ServedFile& file) {
        return rename<&Slots::rename_dim>(file, ncid, dimid, name, file.dimension(dimid));
      },
      dimid, name);
}

int rename_var(int ncid, int varid, const char* name) {
  return change<&Slots::rename_var>(
      ncid,
      [&](ServedFile& file) {
        return rename<&Slots::rename_var>(file, ncid, varid, name, file.variable(ncid, varid));
      },
      varid, name);
}

int rename_grp(int ncid, const char* name) {
  return change<&Slots::rename_grp>(
      ncid, [](ServedFile&) -> int { throw Unserved{.reason = reason::renamed}; }, name);
}

// The outline knows nothing of other ranks.
int var_par_access(int ncid, int varid, int access) {
  const int status = serve<&Slots::var_par_access>(
      ncid,
      [&](ServedFile& file) {
        require(access == 0 || access == collective_access, NC_EINVAL);
        require(file.is_parallel(), NC_ENOPAR);
        require(varid >= 0 && varid < count_variables(file.real(ncid)), NC_ENOTVAR);
        return access == collective_access || !file.is_new() || !has_filter(file.real(ncid), varid)
                   ? NC_NOERR
                   : NC_EINVAL;
      },
      varid, access);
  const OneCall alone;
  if (status == NC_NOERR) {
    find_served_file(ncid)->set_collective(ncid, varid, access == collective_access);
  }
  return status;
}

}  // namespace

void set_definitions(Slots& table) {
  table.def_grp = def_grp;
  table.def_var = def_var;
  table.def_var_fill = def_var_fill;
  table.def_var_filter = def_var_filter;
  table.put_att = put_att;
  table.del_att = del_att;
  table.rename_att = rename_att;
  table.rename_dim = rename_dim;
  table.rename_var = rename_var;
  table.rename_grp = rename_grp;
  table.var_par_access = var_par_access;
  table.def_dim = add<&Slots::def_dim>;
  table.def_var_deflate = set_storage<&Slots::def_var_deflate>;
  table.def_var_fletcher32 = set_storage<&Slots::def_var_fletcher32>;
  table.def_var_chunking = set_storage<&Slots::def_var_chunking>;
  table.def_var_endian = set_storage<&Slots::def_var_endian>;
  table.def_var_quantize = set_storage<&Slots::def_var_quantize>;
  table.def_compound = define_type<&Slots::def_compound>;
  table.def_vlen = define_type<&Slots::def_vlen>;
  table.def_enum = define_type<&Slots::def_enum>;
  table.def_opaque = define_type<&Slots::def_opaque>;
  table.insert_compound = forward<&Slots::insert_compound>;
  table.insert_array_compound = forward<&Slots::insert_array_compound>;
  table.insert_enum = forward<&Slots::insert_enum>;
  table.put_vlen_element = forward<&Slots::put_vlen_element>;
  table.set_var_chunk_cache = forward<&Slots::set_var_chunk_cache>;
}

}  // namespace millrace::netcdf
