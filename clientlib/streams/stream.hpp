// One stream of a running model: its accumulators, its clock and its files.
#pragma once

#include <deque>

#include "clientlib/streams/history_file.hpp"
#include "proto/streams/stream_clock.hpp"
#include "proto/streams/stream_paths.hpp"

namespace millrace::client {

// What the streams of one run have in common.
struct StreamContext {
  std::shared_ptr<detail::JobState> job;
  proto::Calendar calendar;
  std::map<std::string, std::string> keys;
  std::int64_t origin = 0;  // the first run's start
  proto::Moment now;
  ModelVariables model;
  OutputGrids grids{job};
  proto::TakenPaths paths;

  // Rank 0 prints it.
  void warn(const std::string& text) const;
};

// Where a stream stands, apart from its accumulators.
struct StreamPosition {
  proto::Moment window_start;
  proto::Moment file_start;
  std::int64_t records = 0;  // in the file that began then
  std::int64_t windows = 0;  // stored since the stream began
};

// The calls that change something are collective. An Error names the line of the stream file.
class Stream {
 public:
  // Checks the stream against the model, and touches no file.
  Stream(const proto::StreamDefinition& definition, StreamContext& context);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  const proto::StreamDefinition& definition() const { return definition_; }
  const proto::StreamClock& clock() const { return clock_; }
  std::span<OutputVariable> outputs() { return outputs_; }

  StreamPosition position() const;
  void restore(const StreamPosition& position);

  // For a stream that has changed since the checkpoint: when the file began that it was writing then.
  void note_earlier_file(proto::Moment start) { earlier_file_start_ = start; }

  // Names the first files and checks their directory. After a restart, it also opens the files of the earlier
  // run that the stream goes on with.
  enum class Beginning : std::uint8_t { first_run, restored, afresh };
  void begin(Beginning beginning);

  // Whether the output takes a sample in the present step.
  bool wants(const OutputVariable& output) const;

  // Whether the present step ends with a record.
  bool is_due() const;

  // Throws if one of the fields has not been sent in the stream's first window.
  void check_sent() const;

  bool has_unstored_samples() const;

  // These two do not wait, unless storage is many steps behind.
  void store_record();
  void close_files();

  // Waits for all records so far, and throws the first failure.
  void wait();

 private:
  void bind_outputs();
  void check_region() const;
  void name_files();
  void check_directory() const;
  void return_to_earlier_file();
  void resume_files(Beginning beginning);
  Pending close_file(std::size_t index);
  void wait_until(std::int64_t step);
  bool is_initial() const { return definition_.initial && context_.now.step == 0 && takes_initial_; }
  double seconds_of(proto::Moment moment) const;

  const proto::StreamDefinition& definition_;
  StreamContext& context_;
  proto::PathTemplate names_;
  proto::StreamClock clock_;
  std::vector<OutputVariable> outputs_;
  std::vector<HistoryFile> files_;
  std::vector<std::string>
      paths_;  // of `files_`; empty between one file's end and the next one's first record
  std::optional<proto::Moment> earlier_file_start_;
  std::int64_t restored_records_ = 0;
  std::int64_t windows_ = 0;
  bool takes_initial_ = false;
  std::deque<std::pair<std::int64_t, Pending>>
      pending_;  // syncs and closes, with the steps that started them
};

}  // namespace millrace::client
