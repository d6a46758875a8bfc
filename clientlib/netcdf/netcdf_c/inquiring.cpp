// The inquiries of a served file. Its outline answers all but a few.
#include "clientlib/netcdf/netcdf_c/slots.hpp"

namespace millrace::netcdf {
namespace {

template <auto Slot>
int find_group(int ncid, const char* name, int* group) {
  return with_own_ids(forward<Slot>(ncid, name, group), ncid, group, 1);
}

int inq_grps(int ncid, int* count, int* groups) {
  int found = 0;
  const int status = forward<&Slots::inq_grps>(ncid, &found, groups);
  if (status == NC_NOERR && count != nullptr) {
    *count = found;
  }
  return with_own_ids(status, ncid, groups, found);
}

int inq_grp_parent(int ncid, int* parent) {
  return with_own_ids(forward<&Slots::inq_grp_parent>(ncid, parent), ncid, parent, 1);
}

int inq_type_equal(int ncid, nc_type type, int other, nc_type other_type, int* equal) try {
  const OneCall alone;
  const ServedFile* const file = find_served_file(other);
  return forward<&Slots::inq_type_equal>(ncid, type, file != nullptr ? file->real(other).id : other,
                                         other_type, equal);
} catch (...) {
  return current_status();
}

int inq_format_extended(int ncid, int* kind, int* mode) {
  return serve<&Slots::inq_format_extended>(
      ncid,
      [&](ServedFile& file) {
        file.real(ncid).must(&Slots::inq_format_extended, kind, mode);
        if (mode != nullptr) {
          *mode = file.mode() |
                  (creation_mode(file.format()) & (is_netcdf4(file.format()) ? ~0 : ~NC_CLASSIC_MODEL));
        }
        return NC_NOERR;
      },
      kind, mode);
}

int inq_dim(int ncid, int dimid, char* name, std::size_t* length) {
  return serve<&Slots::inq_dim>(
      ncid,
      [&](ServedFile& file) {
        const Mirror::MirroredDimension* const dimension = file.dimension(dimid);
        file.real(ncid).must(&Slots::inq_dim, dimid, name, dimension != nullptr ? nullptr : length);
        if (dimension != nullptr && length != nullptr) {
          *length = dimension->length;
        }
        return NC_NOERR;
      },
      dimid, name, length);
}

int inq_var_all(int ncid, int varid, char* name, nc_type* type, int* rank, int* dimids, int* attributes,
                int* shuffles, int* deflates, int* level, int* has_checksums, int* storage,
                std::size_t* chunks, int* no_fill, void* fill, int* byte_order, unsigned* filter,
                std::size_t* count, unsigned* parameters) {
  const OneCall alone;
  const int status = forward<&Slots::inq_var_all>(ncid, varid, name, type, rank, dimids, attributes, shuffles,
                                                  deflates, level, has_checksums, storage, chunks, no_fill,
                                                  fill, byte_order, filter, count, parameters);
  ServedFile* const file = status == NC_NOERR && no_fill != nullptr ? find_served_file(ncid) : nullptr;
  if (file != nullptr && !file->is_handed_over() && !is_netcdf4(file->format())) {
    *no_fill = file->classic_no_fill()[varid];
  }
  return status;
}

}  // namespace

void set_inquiries(Slots& table) {
  table.inq_format_extended = inq_format_extended;
  table.inq_dim = inq_dim;
  table.inq_var_all = inq_var_all;
  table.inq_grps = inq_grps;
  table.inq_grp_parent = inq_grp_parent;
  table.inq_type_equal = inq_type_equal;
  table.inq_ncid = find_group<&Slots::inq_ncid>;
  table.inq_grp_full_ncid = find_group<&Slots::inq_grp_full_ncid>;
  table.inq_format = forward<&Slots::inq_format>;
  table.inq = forward<&Slots::inq>;
  table.inq_type = forward<&Slots::inq_type>;
  table.inq_dimid = forward<&Slots::inq_dimid>;
  table.inq_unlimdim = forward<&Slots::inq_unlimdim>;
  table.inq_att = forward<&Slots::inq_att>;
  table.inq_attid = forward<&Slots::inq_attid>;
  table.inq_attname = forward<&Slots::inq_attname>;
  table.get_att = forward<&Slots::get_att>;
  table.inq_varid = forward<&Slots::inq_varid>;
  table.show_metadata = forward<&Slots::show_metadata>;
  table.inq_unlimdims = forward<&Slots::inq_unlimdims>;
  table.inq_grpname = forward<&Slots::inq_grpname>;
  table.inq_grpname_full = forward<&Slots::inq_grpname_full>;
  table.inq_varids = forward<&Slots::inq_varids>;
  table.inq_dimids = forward<&Slots::inq_dimids>;
  table.inq_typeids = forward<&Slots::inq_typeids>;
  table.inq_user_type = forward<&Slots::inq_user_type>;
  table.inq_typeid = forward<&Slots::inq_typeid>;
  table.inq_compound_field = forward<&Slots::inq_compound_field>;
  table.inq_compound_fieldindex = forward<&Slots::inq_compound_fieldindex>;
  table.get_vlen_element = forward<&Slots::get_vlen_element>;
  table.inq_enum_member = forward<&Slots::inq_enum_member>;
  table.inq_enum_ident = forward<&Slots::inq_enum_ident>;
  table.get_var_chunk_cache = forward<&Slots::get_var_chunk_cache>;
  table.inq_var_filter_ids = forward<&Slots::inq_var_filter_ids>;
  table.inq_var_filter_info = forward<&Slots::inq_var_filter_info>;
  table.inq_var_quantize = forward<&Slots::inq_var_quantize>;
  table.inq_filter_avail = forward<&Slots::inq_filter_avail>;
}

}  // namespace millrace::netcdf
