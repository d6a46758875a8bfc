// One netCDF file of a stream, from its first record to its last. Every call is collective.
#pragma once

#include <optional>

#include "clientlib/streams/file_contents.hpp"

namespace millrace::client {

// A window's ends, in seconds since the first run's start.
struct RecordTimes {
  double start = 0;
  double end = 0;
};

class HistoryFile {
 public:
  HistoryFile(std::shared_ptr<detail::JobState> job, FileContents contents)
      : job_(std::move(job)), contents_(std::move(contents)) {}

  const proto::Schema& schema() const { return contents_.schema; }
  bool is_open() const { return file_.has_value(); }
  std::int64_t records() const { return records_; }

  // Does not wait. The file replaces any other of that name when its first record is synced.
  void create(const std::string& path, bool make_directories);

  // Waits. If an earlier run left a file with records that end by `now`, it opens that file, and the next
  // record follows those. Throws, and leaves the file as it is, if the stream's records do not fit in it.
  void resume(const std::string& path, double now);

  // Waits. Whether there is a file at `path` with records that end after `now`.
  bool has_later_records(const std::string& path, double now);

  // What a resumed file would keep of the earlier run's later records if it were closed now, as warnings.
  std::vector<std::string> leftovers() const;

  // Stores the accumulators' results, and resets them.
  void write_record(const RecordTimes& times, double min_valid);

  Pending sync() { return file_->sync_async(); }
  Pending close();

 private:
  bool open_existing(const std::string& path);
  std::vector<double> record_ends();
  void check_fits(const proto::Schema& existing) const;
  void define();
  void write_constant(const FileContents::Constant& constant);
  void write_times(const RecordTimes& times);

  std::shared_ptr<detail::JobState> job_;
  FileContents contents_;
  std::optional<File> file_;
  std::vector<Variable> variables_;  // in the order of the contents' schema, once they are defined
  std::int64_t records_ = 0;
  std::int64_t found_records_ = 0;  // that a resumed file had, if some of them ended after the restart
};

}  // namespace millrace::client
