// How a slot of the dispatch table brings a call to its ServedFile.
#pragma once

#include "clientlib/netcdf/netcdf_c/open_files.hpp"
#include "clientlib/netcdf/serving/process.hpp"

namespace millrace::netcdf {

using Slots = NC_Dispatch;

// Runs `served`, unless the file is handed over or that becomes necessary. Then the call goes to the real
// library.
template <auto Slot, class Served, class... Arguments>
int serve(int ncid, const Served& served, Arguments... arguments) try {
  const OneCall alone;
  ServedFile* const file = find_served_file(ncid);
  require(file != nullptr, NC_EBADID);
  require(!file->is_lost(), NC_EIO);
  try {
    if (!file->is_handed_over()) {
      return served(*file);
    }
  } catch (const Unserved& unserved) {
    file->hand_over(unserved.reason);
  }
  return file->real(ncid).call(Slot, arguments...);
} catch (...) {
  return current_status();
}

// The same for a call that changes the file. An inquiry never fails for earlier output, because models take
// its failure for an answer. Several ranks fail where they next meet.
template <auto Slot, class Served, class... Arguments>
int change(int ncid, const Served& served, Arguments... arguments) {
  return serve<Slot>(
      ncid,
      [&](ServedFile& file) {
        if (!file.job().has_several_ranks()) {
          require_closes_succeeded();
        }
        return served(file);
      },
      arguments...);
}

template <auto Slot, class... Arguments>
int forward(int ncid, Arguments... arguments) {
  return serve<Slot>(
      ncid, [&](ServedFile& file) { return file.real(ncid).call(Slot, arguments...); }, arguments...);
}

// Turns the real library's ids of groups into the model's.
inline int with_own_ids(int status, int ncid, int* ids, int count) {
  const OneCall alone;
  for (int i = 0; status == NC_NOERR && ids != nullptr && i < count; ++i) {
    ids[i] = (ncid & file_bits) | find_served_file(ncid)->number_of(ids[i]);
  }
  return status;
}

// Each sets some of the slots.
void set_definitions(Slots& table);
void set_inquiries(Slots& table);

}  // namespace millrace::netcdf
