// One stream of a running model: its accumulators, its clock and its files.
#pragma once

#include <deque>

#include "clientlib/streams/series/file_series.hpp"

namespace millrace::client {

// Where a stream stands, apart from its fields.
struct StreamPosition {
  proto::Moment window_start;
  proto::Moment file_start;
  std::int64_t records = 0;              // in the file that began then
  std::int64_t windows = 0;              // stored since the stream began
  std::optional<std::int64_t> last_end;  // of the last of them
};

// Where one of a stream's fields stands, apart from its accumulator.
struct FieldProgress {
  bool is_new = true;        // the checkpoint's stream of this name does not have it
  bool was_sampled = false;  // in an earlier window
  bool skips_window =
      false;                // it lacks the window's beginning; in a stream that is stored once, it is stored
  bool was_missed = false;  // this run has stored a record before the field's first sample
  bool was_named = false;   // in a warning of this run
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
  std::span<FieldProgress> progress() { return progress_; }  // of each output

  StreamPosition position() const;
  RecordDigests digests_of_last_record() const;  // waits, and needs all records on storage
  void restore(const StreamPosition& position, RecordDigests digests);

  // Finds what earlier runs have stored, and opens the files that the stream goes on with. Throws, and
  // changes no record, if the run would harm them or mix two runs.
  void begin(bool is_first_run);

  // For a first run: the last file with records from before its start, if any; and whether it starts where a
  // checkpoint would have held no sample.
  std::string preceding_file() const;
  bool starts_between_windows() const;
  [[noreturn]] void refuse_first_run(const std::string& path) const;
  void follow_earlier_run();

  // Waits. Before the run's first record: sets the later records aside, and adds the files that hold them.
  void take_over(std::vector<std::string>& displaced);

  // Whether the output takes a sample in the present step.
  bool wants(const OutputVariable& output) const;

  // Throws if the step to `next` passes over the end of a window.
  void check_step(proto::Moment next) const;

  // Where the present step ends a window of an `of`, makes its result a sample of the field's statistic.
  void end_inner_windows();

  // Whether the present step ends with a record, and whether it may.
  bool is_due() const;
  bool may_be_due() const;

  bool has_unstored_samples() const;

  // Of the fields that the model has never sent, the first warns of those that it could have sent. The second
  // throws if a record was stored without one.
  void name_unsent_fields();
  void check_sent() const;

  // These two do not wait, unless storage is many steps behind.
  void store_record();
  void close_files();

  // Waits for all records so far, and throws the first failure.
  void wait();

 private:
  void check_region() const;
  void check_directory(const std::string& path) const;
  void check_first_run(const FileSeries& series, const std::string& next_path) const;
  void resume_series(std::size_t index, const std::string& next_path, ConstantDigests& constants);
  void resume_once(std::size_t index, const std::string& next_path, ConstantDigests& constants);
  void wait_until(std::int64_t step);
  bool is_initial() const { return definition_.initial && context_.now.step == 0 && takes_initial_; }
  bool is_unsent(std::size_t output) const;
  proto::Range outputs_of(std::size_t series) const;
  proto::FileSpan span_of_new_file() const;

  const proto::StreamDefinition& definition_;
  StreamContext& context_;
  proto::PathTemplate names_;
  proto::StreamClock clock_;
  std::vector<OutputVariable> outputs_;
  std::vector<OutputVariable*> with_inner_;
  std::vector<FieldProgress> progress_;
  PendingWork pending_;
  std::deque<FileSeries> series_;
  std::int64_t restored_records_ = 0;
  RecordDigests restored_digests_;
  std::int64_t windows_ = 0;
  std::optional<std::int64_t> last_end_;
  bool takes_initial_ = false;
};

}  // namespace millrace::client
