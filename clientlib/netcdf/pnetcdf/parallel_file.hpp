// A file that the model's ranks use through PnetCDF's interface, and the server stores.
#pragma once

#include "clientlib/netcdf/pnetcdf/bounds.hpp"
#include "clientlib/netcdf/pnetcdf/outline.hpp"
#include "clientlib/netcdf/pnetcdf/requests.hpp"
#include "clientlib/netcdf/serving/open_names.hpp"
#include "clientlib/netcdf/serving/process.hpp"
#include "clientlib/netcdf/serving/reasons.hpp"

namespace millrace::netcdf {

// Runs `call`, which returns a status or nothing, and turns what it throws into a status.
template <class Call>
int status_of(const Call& call) noexcept try {
  const OneCall alone;
  if constexpr (std::is_void_v<decltype(call())>) {
    call();
    return NC_NOERR;
  } else {
    return call();
  }
} catch (...) {
  return current_status();
}

// The server hears of a new file when its first definitions are complete.
class ParallelFile final : public PnetcdfFile {
 public:
  // Collective. The path is absolute. `stored` is the server's file, unless this is a new one.
  ParallelFile(Job& job, std::filesystem::path path, const Opening& opening, std::optional<File> stored);

  int id() const { return outline_.id(); }
  Job& job() { return job_; }
  const std::filesystem::path& path() const { return path_; }
  bool is_writable() const { return is_writable_; }

  bool can_hand_over();  // collective

  // Collective. These throw, and the file cannot be used after them.
  void close();
  void abort();
  void close_at_exit();
  void hand_over();  // PnetCDF itself goes on with the file, under the same id

  // In parallel_file_transfers.cpp.
  int transfer(const PnetcdfCall& call) noexcept override;
  int wait(bool is_collective, int count, int* requests, int* statuses) noexcept override;
  int cancel(int count, int* requests, int* statuses) noexcept override;
  int inq_nreqs(int* count) noexcept override;
  int buffer_attach(Offset bytes) noexcept override;
  int buffer_detach() noexcept override;
  int inq_buffer(Offset* used, Offset* size) noexcept override;
  int fill_var_rec(int varid, Offset record) noexcept override;
  Offset bytes_moved(bool by_gets) noexcept override { return by_gets ? bytes_got_ : bytes_put_; }

  int redef() noexcept override;
  int enddef(Offset header_room, Offset alignment, Offset record_room,
             Offset record_alignment) noexcept override;
  int set_independent(bool is_independent) noexcept override;
  int sync_numrecs() noexcept override;
  int sync() noexcept override;
  int set_fill(int mode, int* former) noexcept override;
  int def_var_fill(int varid, int no_fill, const void* fill) noexcept override;
  int inq_var_fill(int varid, int* no_fill, void* fill) noexcept override;
  int inq_dim(int dimid, char* name, Offset* length) noexcept override;
  int inq_path(int* length, char* path) noexcept override;
  void note_attributes(int varid) noexcept override;
  void note_name(bool of_variable, int id, const char* name) noexcept override;

 private:
  void catch_up(bool has_additions);
  void share_records();
  void check_data_mode(bool is_collective) const;
  std::vector<bool>& unfilled();

  VariableDefinition definition_of(int varid);
  Bounds bounds_of(const VariableDefinition& variable, bool is_read);
  Parts parts_of(const PnetcdfCall& call, int number, const VariableDefinition& variable, bool is_read);
  std::optional<Posted> prepare(const PnetcdfCall& call, int number, int& status);
  void finish(std::span<Posted> requests, bool is_collective);

  Job& job_;
  std::filesystem::path path_;
  std::string given_path_;
  CreateOptions options_;
  Outline outline_;
  std::optional<Mirror> mirror_;
  std::set<Mirror::Owner> changed_;
  PostedRequests posted_;
  RecentParts recent_parts_;
  std::vector<bool> unfilled_;  // by varid; the outline itself is never filled
  int fill_mode_ = NC_NOFILL;
  Offset bytes_put_ = 0;
  Offset bytes_got_ = 0;
  bool is_writable_;
  bool is_defining_;
  OpenName name_;
  bool is_independent_ = false;
};

}  // namespace millrace::netcdf
