// A file that the model writes through netCDF's interface, and the server stores.
#pragma once

#include <filesystem>

#include "clientlib/netcdf/netcdf_c/parallel_reader.hpp"
#include "clientlib/netcdf/serving/job.hpp"
#include "clientlib/netcdf/serving/mirror.hpp"
#include "clientlib/netcdf/serving/open_names.hpp"
#include "clientlib/netcdf/serving/reasons.hpp"

namespace millrace::netcdf {

constexpr int collective_access = 1;  // NC_COLLECTIVE, whose header needs MPI's

// Its definitions are kept in an outline: a file without values, which the real library holds in memory. So
// that library checks every definition, and answers every inquiry. A netCDF-4 outline never leaves define
// mode, because HDF5 would then create its variables, which takes longer than all the rest.
//
// When a call throws Unserved, hand_over() closes the file on the server, and opens it in the real library.
// That then takes the outline's place, and carries out all calls.
//
// A group is named by the low 16 bits of its ncid. Functions throw Status, Unserved or Error.
class ServedFile {
 public:
  // The path is absolute. The server hears of a new file when its first definitions are complete. A file that
  // is only to be read is handed over from the start.
  ServedFile(const RealLibrary& library, Job& job, std::filesystem::path path, const Opening& opening);
  ServedFile(const ServedFile&) = delete;
  ServedFile& operator=(const ServedFile&) = delete;
  ~ServedFile();

  const std::filesystem::path& path() const { return path_; }
  Format format() const { return format_; }
  int mode() const { return mode_; }
  bool is_new() const { return is_new_; }
  bool is_parallel() const { return is_parallel_; }
  bool is_handed_over() const { return is_handed_over_; }
  bool is_lost() const { return is_lost_; }  // handing it over has failed
  bool is_on_server() const { return mirror_.has_value(); }
  bool has_its_name() const { return !name_ || name_->exists(); }
  bool is_defining() const { return is_defining_; }

  RealGroup real(int ncid) const;  // in the outline, or in the real file
  int number_of(int real_id);      // the low bits of that group's ncid
  void hand_over(std::string_view reason);

  bool is_collective(int ncid, int varid) const { return collective_.contains({ncid, varid}); }
  void set_collective(int ncid, int varid, bool is_collective);
  ParallelReader* reader() { return reader_ ? &*reader_ : nullptr; }
  Job& job() { return job_; }

  // The remaining functions are for a file that is not handed over.
  void redef();
  void enddef(std::size_t header_reserve);
  void sync();
  void close();
  void abort();
  int set_fill(int mode);  // returns the former one

  // Before a definition in a netCDF-4 file, and after one in any file. `is_growth` needs define mode.
  void prepare_definition(bool is_growth);
  void note_addition() { has_additions_ = true; }
  void note_attributes(int ncid, int varid);

  // Null unless the server has it.
  Mirror::MirroredDimension* dimension(int dimid) { return mirror_ ? mirror_->dimension(dimid) : nullptr; }
  Mirror::MirroredVariable* variable(int ncid, int varid) {
    return mirror_ ? mirror_->variable(real(ncid).id, varid) : nullptr;
  }

  // A classic outline is never filled, so this is kept here. It is by varid.
  std::map<int, int>& classic_no_fill() { return classic_no_fill_; }
  bool fills() const { return fill_mode_ == NC_FILL; }

  void catch_up();
  Mirror& mirror() { return mirror_.value(); }  // after catch_up()
  void close_at_exit();
  const RealLibrary& library() const { return library_; }

 private:
  void make_outline(int mode);
  void check_room(double bytes);
  void take_up_existing();
  bool take_up_closed();
  int open_in_library(int mode) const;
  void end_outline_definitions();
  void check_can_hand_over() const;
  RealGroup open_real_file();

  const RealLibrary& library_;
  Job& job_;
  std::filesystem::path path_;
  int mode_;
  bool is_new_;
  bool is_parallel_;
  CreateOptions options_;
  Format format_ = Format::cdf1;
  const NC_Dispatch* table_ = nullptr;
  std::vector<int> real_ids_;  // by the groups' numbers; empty once the file is closed
  std::optional<Mirror> mirror_;
  std::set<Mirror::Owner> changed_;
  std::map<int, int> classic_no_fill_;
  std::set<std::pair<int, int>> collective_;  // by ncid and varid
  std::optional<ParallelReader> reader_;
  std::optional<OpenName> name_;  // until it is handed over
  int fill_mode_ = NC_FILL;
  bool is_defining_;
  bool has_additions_ = true;
  bool has_header_room_ = false;
  bool is_handed_over_ = false;
  bool is_lost_ = false;
};

// Whether the job has lately closed a file of that path.
bool has_closed_outline(const Job& job, const std::filesystem::path& path);

// Puts and gets. A null `stride` is 1 in each dimension.
int put_values(ServedFile& file, int ncid, int varid, const std::size_t* start, const std::size_t* count,
               const std::ptrdiff_t* stride, const void* values, nc_type type);
int get_values(ServedFile& file, int ncid, int varid, const std::size_t* start, const std::size_t* count,
               const std::ptrdiff_t* stride, void* values, nc_type type);

}  // namespace millrace::netcdf
