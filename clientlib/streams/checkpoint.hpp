// The file that holds the streams' unfinished windows between two runs. docs/streams.md gives its format.
#pragma once

#include <deque>
#include <filesystem>

#include "clientlib/streams/stream.hpp"

namespace millrace::client {

// Collective, and waits. An earlier file of that name stays until the new one is whole.
void write_checkpoint(const std::filesystem::path& path, const StreamContext& context,
                      std::deque<Stream>& streams);

// Every call is collective.
class CheckpointReader {
 public:
  // Sets the context's times. Throws if the file is not a checkpoint, or is of another calendar or of a time
  // other than `start`.
  CheckpointReader(std::filesystem::path path, StreamContext& context, std::optional<std::int64_t> start);

  // Returns false, with a warning, if the stream is new or has changed. Throws if the stream's grid has
  // changed.
  bool restore(Stream& stream);

  // Warns of the streams that the stream file no longer has.
  void close();

 private:
  void read_times(std::optional<std::int64_t> start);

  std::filesystem::path path_;
  StreamContext& context_;
  File file_;
  std::map<std::string, std::string> unclaimed_;  // the variable of each stream, by the stream's name
};

}  // namespace millrace::client
