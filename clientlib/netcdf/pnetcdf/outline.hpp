// A file of the model's PnetCDF that holds definitions and no values. It is this rank's own, and lies in
// memory.
#pragma once

#include "clientlib/netcdf/serving/mpi.hpp"
#include "millrace/file.hpp"

namespace millrace::netcdf {

// PnetCDF's statuses that netCDF-C lacks.
namespace pnetcdf_status {
constexpr int not_independent = -202;
constexpr int independent = -203;
constexpr int several_types = -208;
constexpr int count_mismatch = -209;
constexpr int negative_count = -210;
constexpr int unknown_type = -211;
constexpr int unknown_request = -212;
constexpr int not_supported = -214;
constexpr int empty_buffer = -215;
constexpr int buffer_attached = -216;
constexpr int no_buffer = -217;
constexpr int buffer_in_use = -218;
constexpr int buffer_full = -219;
constexpr int overflow = -221;
constexpr int no_start = -226;
constexpr int type_mismatch = -230;
constexpr int not_of_records = -233;
constexpr int not_filled = -234;
constexpr int pending = -236;
}  // namespace pnetcdf_status

class Outline {
 public:
  // Collective. A new one, in define mode.
  Outline(Ranks& ranks, const Opening& opening);
  Outline(const Outline&) = delete;
  Outline& operator=(const Outline&) = delete;
  ~Outline();

  // Gives it the file's definitions, and opens it anew in `mode`. Its id may change.
  void take_up(const File& file, int mode, MpiHandle info);

  // Collective. Opens the real file for writing under the outline's id, which is then the model's to close.
  void give_way_to(const std::filesystem::path& path, const Ranks& ranks);

  void end_definitions(Offset header_room, Offset alignment, Offset record_room, Offset record_alignment);

  int id() const { return id_; }
  Format format() const;
  RealGroup group() const;  // for reading the definitions
  RealCalls library() const { return library_; }

  template <class... Arguments>
  int call(const char* name, Arguments... arguments) const {
    return library_.call(name, id_, arguments...);
  }

 private:
  RealCalls library_;
  MpiHandle alone_;
  int memory_;
  std::string path_;
  int id_ = -1;
  bool has_header_room_ = false;
};

}  // namespace millrace::netcdf
