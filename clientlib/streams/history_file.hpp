// One netCDF file of a stream, from its first record to its last. Every call is collective.
#pragma once

#include <optional>

#include "clientlib/streams/contents/file_contents.hpp"
#include "clientlib/streams/series/earlier_file.hpp"

namespace millrace::client {

// Of the constants as a stream would store them now, by their names and the bits that they keep.
using ConstantDigests = std::map<std::pair<std::string, int>, std::int64_t>;

class HistoryFile {
 public:
  HistoryFile(std::shared_ptr<detail::JobState> job, FileContents contents)
      : job_(std::move(job)), contents_(std::move(contents)) {}

  const proto::Schema& schema() const { return contents_.schema; }
  const proto::Schema& stored_schema() const;  // of the open file
  bool is_open() const { return file_.has_value(); }
  std::int64_t records() const { return records_; }

  // Does not wait. The file replaces any other of that name when its first record is synced.
  void create(const std::string& path, bool make_directories);

  // Waits. Opens an earlier run's file, in which the next record follows the first `records`.
  void resume(const std::string& path, std::int64_t records);

  // Waits. Says which constant of the resumed file has other values than the stream's, if any does. To learn
  // what those become when they are cut, regridded and rounded, it stores them at `scratch_path` for a while.
  std::string changed_constant(const std::string& scratch_path, ConstantDigests& known) const;

  // Stores the accumulators' results, and resets them.
  void write_record(const RecordTimes& times, double min_valid);

  Pending sync() { return file_->sync_async(); }
  Pending close();

 private:
  std::vector<Variable> define(File& target, const proto::Schema* like = nullptr) const;
  void note_added_and_dropped_fields(std::size_t existing);
  void write_times(const RecordTimes& times);

  std::shared_ptr<detail::JobState> job_;
  FileContents contents_;
  std::optional<File> file_;
  std::vector<Variable> variables_;  // in the order of the contents' schema, once they are defined
  std::int64_t records_ = 0;
};

}  // namespace millrace::client
