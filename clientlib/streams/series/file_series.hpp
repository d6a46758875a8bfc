// The files, one after another in time, that hold a stream's records, or with {field} those of one of its
// fields. A run sets aside what earlier runs stored after its beginning, and removes that only when it has
// stored the same times again. Every call but the accessors is collective.
#pragma once

#include "clientlib/streams/history_file.hpp"
#include "clientlib/streams/series/earlier_series.hpp"
#include "clientlib/streams/series/pending_work.hpp"

namespace millrace::client {

// A digest of the same record of some variables, by their names. A checkpoint knows its own series by them.
using RecordDigests = std::map<std::string, std::int64_t>;

class FileSeries {
 public:
  // `field` stands for {field}.
  FileSeries(const proto::StreamDefinition& stream, StreamContext& context, const proto::PathTemplate& names,
             PendingWork& pending, std::string field, FileContents contents);
  FileSeries(const FileSeries&) = delete;
  FileSeries& operator=(const FileSeries&) = delete;

  bool is_open() const { return file_.is_open(); }
  std::int64_t records() const { return file_.records(); }
  std::string path_of(proto::FileSpan span) const { return names_.expand(context_.calendar, span, field_); }

  // The calls from here to reserve() begin a run. They wait, and change no stored record.
  void survey(const std::vector<ListedFile>& listing, EarlierSeries::Cut cut);
  const EarlierSeries& earlier() const { return earlier_; }

  // Whether the series still has the record that a checkpoint saw last. Throws if a repeat has displaced it.
  bool has_record(std::int64_t end, const RecordDigests& digests) const;

  // Opens the last earlier file to add to it, unless the stream no longer fits it. A new file would get
  // `next_path`. Throws if the file does not fit and has that name.
  void resume(const std::string& next_path, ConstantDigests& constants);

  // Takes the earlier files' paths, so that no file replaces them, and that of the next file if it is known.
  void reserve(const std::optional<std::string>& next_path);

  // Waits. Before the run's first record: sets the later records aside, and adds the files that hold them.
  void take_over(std::vector<std::string>& displaced);

  // Does not wait. A new file gets `path`.
  void store_record(const std::string& path, proto::FileSpan window);
  void sync();
  void close();

  // Waits. Nothing, unless the series' last record ends then, and its file is still there.
  RecordDigests digests_of_record(std::int64_t end, const std::vector<std::string>& variables) const;

  void keep_timeless_files() { earlier_.timeless.clear(); }

 private:
  void create(const std::string& path);
  void name_after_last_record();
  void remove_replaced();
  void report_displacing(const std::string& path, const SeriesAnswer& answer);

  struct LastRecord {
    std::string path;
    std::uint64_t index = 0;
    double end = 0;
  };

  const proto::StreamDefinition& stream_;
  StreamContext& context_;
  const proto::PathTemplate& names_;
  PendingWork& pending_;
  std::string field_;
  HistoryFile file_;
  EarlierSeries earlier_;
  std::optional<LastRecord> last_;
  std::string reserved_;  // the path that the next file has taken
  bool has_taken_over_ = false;
};

}  // namespace millrace::client
