// The file that holds the streams' unfinished windows between two runs. docs/internals/storage.md gives its
// format.
#pragma once

#include <array>
#include <deque>
#include <filesystem>

#include "clientlib/streams/stream.hpp"

namespace millrace::client {

// Collective, and waits. An earlier file of that name stays until the new one is whole.
void write_checkpoint(const std::filesystem::path& path, const StreamContext& context,
                      std::deque<Stream>& streams);

// The scale and the offset of a field's samples, and then those of its weights.
using FieldPacking = std::array<double, 4>;
FieldPacking packing_of(const OutputVariable& output);

// What its levels, its `of` and its stream's place make of a field's samples; or nothing.
std::string sampling_of(const OutputVariable& output);

// A stream as a checkpoint has it.
struct SavedStream {
  struct Field {
    proto::StreamVariable definition;
    std::string arrays;  // how the names of its variables begin
    Accumulator::Counts counts;
    Accumulator::Counts inner_counts;  // of its `of`
    proto::Moment inner_start;
    std::string sampling;  // see sampling_of()
    std::string grid;
    std::string units;  // empty if they are not known
    std::optional<FieldPacking> packing;
    bool was_sampled = false;
    bool skips_window = false;

    bool has_samples() const { return counts.samples > 0 || inner_counts.samples > 0; }
  };

  std::string name;
  std::string definition;  // its canonical_text(), and from that:
  std::string every;
  bool anchored_at_start = false;
  bool regrids = false;
  std::map<std::string, proto::Range> region;
  std::vector<Field> fields;

  StreamPosition position;
  RecordDigests digests;
};

std::string describe_grid(const ModelGrid& grid);  // "(lev=3, ncol=20)"

// Every call but the accessors is collective.
class CheckpointReader {
 public:
  // Sets the context's times. Throws if the file is not a checkpoint, or is of another calendar or of a time
  // other than `start`.
  CheckpointReader(std::filesystem::path path, StreamContext& context, std::optional<std::int64_t> start);

  std::string description() const { return "the checkpoint '" + path_.string() + "'"; }
  const std::vector<SavedStream>& streams() const { return streams_; }

  // Gives the output's accumulators the saved field's samples.
  void read_samples(const SavedStream::Field& field, OutputVariable& output) const;

  void close() { file_.close(); }

 private:
  std::filesystem::path path_;
  File file_;
  std::vector<SavedStream> streams_;
};

}  // namespace millrace::client
