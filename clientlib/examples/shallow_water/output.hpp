// Everything that the model asks of Millrace: history, checkpoints and restarts.
#pragma once

#include <filesystem>
#include <millrace/millrace.hpp>
#include <string>

#include "ocean.hpp"

namespace shallow_water {

// The tile, inside its halo. Fields are written from, and read into, the model's own arrays.
millrace::Decomposition decompose(millrace::Connection& io, const Tile& tile);

// The model's fields, which go to whatever the stream file asks for.
class History {
 public:
  // `restart` is a checkpoint of the streams, or empty.
  History(millrace::Connection& io, const std::filesystem::path& stream_file,
          const std::filesystem::path& directory, const std::filesystem::path& restart,
          const millrace::Decomposition& cells, const Ocean& ocean);

  void send(const Ocean& ocean);
  millrace::Streams& streams() { return streams_; }

 private:
  millrace::Streams streams_;
  millrace::Field eta_;
  millrace::Field u_;
  millrace::Field v_;
};

// Writes a stream file with hourly snapshots and six-hour means, for the user to copy and change.
void write_stream_file(const std::filesystem::path& path, const std::string& format);

// Does not wait. An earlier checkpoint at this path stays until the new one is whole and on storage.
millrace::Pending write_checkpoint(millrace::Connection& io, const std::filesystem::path& path,
                                   millrace::Format format, const millrace::Decomposition& cells,
                                   const Ocean& ocean);

// The checkpoint may come from any number of ranks.
void read_checkpoint(millrace::Connection& io, const std::filesystem::path& path,
                     const millrace::Decomposition& cells, Ocean& ocean);

}  // namespace shallow_water
