// Stands between the process, MPI-IO and HDF5 included, and the C library, to count and to fail the calls
// that concern the files of one directory.
#pragma once

#include <cstdint>

namespace millrace::test {

struct Calls {
  std::uint64_t all = 0;
  std::uint64_t writes = 0;
  std::uint64_t bytes_written = 0;
  std::uint64_t largest_write = 0;
  std::uint64_t file_syncs = 0;
  std::uint64_t directory_syncs = 0;
  const char* failed = nullptr;  // the name of the first call that was made to fail
};

// Which calls fail, with EIO.
struct Fault {
  std::uint64_t first = 0;  // counted from 1
  std::uint64_t last = 0;
  bool every_sync = false;
  bool damaging = false;  // every pwrite succeeds, with a byte changed
};

[[gnu::visibility("default")]] void watch_calls(const char* directory, const Fault& fault = {});
[[gnu::visibility("default")]] Calls stop_watching();

}  // namespace millrace::test
