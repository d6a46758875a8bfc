// Everything that the model asks of Millrace: history, checkpoints and restarts.
#pragma once

#include <cstdint>
#include <filesystem>
#include <millrace/millrace.hpp>

#include "ocean.hpp"

namespace shallow_water {

// The tile, inside its halo. Fields are written from, and read into, the model's own arrays.
millrace::Decomposition decompose(millrace::Connection& io, const Tile& tile);

// A CF file of snapshots in single precision.
class History {
 public:
  History(millrace::Connection& io, const std::filesystem::path& path, millrace::Format format,
          const Tile& tile);

  void append(const millrace::Decomposition& cells, const Ocean& ocean);
  void close() { file_.close(); }
  std::int64_t records() const { return records_; }

 private:
  millrace::File file_;
  std::int64_t records_ = 0;
};

// Does not wait. An earlier checkpoint at this path stays until the new one is whole and on storage.
millrace::Pending write_checkpoint(millrace::Connection& io, const std::filesystem::path& path,
                                   millrace::Format format, const millrace::Decomposition& cells,
                                   const Ocean& ocean);

// The checkpoint may come from any number of ranks.
void read_checkpoint(millrace::Connection& io, const std::filesystem::path& path,
                     const millrace::Decomposition& cells, Ocean& ocean);

}  // namespace shallow_water
