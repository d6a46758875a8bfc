// The collective gets of a file that the ranks have opened together, only to read it. The real library has it
// open too, and carries out all other calls.
#pragma once

#include "clientlib/netcdf/netcdf_c/real_library.hpp"
#include "clientlib/netcdf/serving/collective.hpp"

namespace millrace::netcdf {

class ParallelReader {
 public:
  ParallelReader(const RealLibrary& library, Job& job, std::filesystem::path path);

  // Collective. Returns nothing, on every rank, if the get is left to the real library.
  std::optional<int> get(RealGroup group, int varid, const std::size_t* start, const std::size_t* count,
                         const std::ptrdiff_t* stride, void* values, nc_type type);

  void close();  // collective

 private:
  bool open_on_server();

  const RealLibrary& library_;
  Job& job_;
  std::filesystem::path path_;
  std::uint64_t inode_;
  std::optional<File> file_;
  bool has_tried_to_open_ = false;
};

}  // namespace millrace::netcdf
