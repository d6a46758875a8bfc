// What the interposed functions of PnetCDF need of a served file.
#pragma once

#include <cstdint>

namespace millrace::netcdf {

using MpiHandle = std::uintptr_t;  // a pointer or an integer, by the MPI
using Offset = std::int64_t;       // MPI_Offset

// The arguments of any of PnetCDF's puts and gets.
struct PnetcdfCall {
  enum class Action : std::uint8_t { put, get, iput, iget, bput };
  enum class Form : std::uint8_t { var, var1, vara, vars, varm, varn, vard };

  Action action;
  Form form;
  bool is_collective = false;
  int type = 0;  // the nc_type of the buffers, or 0 if MPI datatypes describe them
  int* request = nullptr;

  // Each array has an entry for each variable, or may be null. For varn, `starts` and `counts` have one for
  // each part.
  int variables = 1;
  const int* varids = nullptr;
  const void* const* buffers = nullptr;
  const Offset* buffer_counts = nullptr;
  const void* datatypes = nullptr;
  int parts = 1;
  const Offset* const* starts = nullptr;
  const Offset* const* counts = nullptr;
  const Offset* const* strides = nullptr;
  const Offset* const* maps = nullptr;
  MpiHandle file_type = 0;
};

// Each function stands for PnetCDF's of that name, and returns its status. All other calls go straight to the
// real library, where the file's id is that of its outline.
class PnetcdfFile {
 public:
  virtual int transfer(const PnetcdfCall& call) noexcept = 0;
  virtual int wait(bool is_collective, int count, int* requests, int* statuses) noexcept = 0;
  virtual int cancel(int count, int* requests, int* statuses) noexcept = 0;
  virtual int inq_nreqs(int* count) noexcept = 0;
  virtual int buffer_attach(Offset bytes) noexcept = 0;
  virtual int buffer_detach() noexcept = 0;
  virtual int inq_buffer(Offset* used, Offset* size) noexcept = 0;

  virtual int redef() noexcept = 0;
  virtual int enddef(Offset header_room, Offset alignment, Offset record_room,
                     Offset record_alignment) noexcept = 0;
  virtual int set_independent(bool is_independent) noexcept = 0;
  virtual int sync_numrecs() noexcept = 0;
  virtual int sync() noexcept = 0;

  virtual int set_fill(int mode, int* former) noexcept = 0;
  virtual int def_var_fill(int varid, int no_fill, const void* fill) noexcept = 0;
  virtual int inq_var_fill(int varid, int* no_fill, void* fill) noexcept = 0;
  virtual int fill_var_rec(int varid, Offset record) noexcept = 0;

  virtual int inq_dim(int dimid, char* name, Offset* length) noexcept = 0;
  virtual int inq_path(int* length, char* path) noexcept = 0;
  virtual Offset bytes_moved(bool by_gets) noexcept = 0;

  // After the real library has changed the outline.
  virtual void note_attributes(int varid) noexcept = 0;
  virtual void note_name(bool of_variable, int id, const char* name) noexcept = 0;

 protected:
  ~PnetcdfFile() = default;
};

}  // namespace millrace::netcdf
