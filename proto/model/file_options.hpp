// The options that a create or an open call carries to the server.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "millrace/types.hpp"

namespace millrace::proto {

// How a file is to be created or opened. A stripe size or count of 0 leaves the choice to the server.
struct FileOptions {
  Format format = Format::cdf5;  // opening recognises it from the file
  bool clobber = true;
  bool publish_at_sync = false;
  std::uint64_t header_reserve = 0;
  std::uint64_t stripe_size = 0;
  std::uint32_t stripe_count = 0;
  std::map<std::string, std::string> hints;  // for MPI-IO, over the server's own
  bool make_directories = false;             // those of a new file's path that are missing
  bool ignore_rules = false;                 // no [[file]] rule applies
  std::optional<std::uint32_t> umask;        // the model's, for a new file
};

}  // namespace millrace::proto
