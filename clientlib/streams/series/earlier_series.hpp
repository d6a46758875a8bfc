// The files that earlier runs left of one series, divided at the time from which this run stores it. Calls
// that take a context are collective, and wait.
#pragma once

#include "clientlib/streams/series/displaced_files.hpp"

namespace millrace::client {

struct EarlierSeries {
  // Where a run takes the series up.
  struct Cut {
    double time = 0;
    bool is_first_run = false;
  };

  // Opens the files from the latest back, until the rest can only be earlier. It changes nothing but what a
  // killed run left half done. Throws if a file that the run would displace cannot be moved.
  void survey(const StreamContext& context, const proto::PathTemplate& names, const std::string& field,
              const std::vector<ListedFile>& listing, Cut cut);

  // Whether the last kept file also has records after the cut.
  bool needs_shortening() const { return !kept.empty() && kept_records < kept.back().records.size(); }
  const RecordTimes& last_kept_record() const { return kept.back().records[kept_records - 1]; }

  std::vector<EarlierFile> kept;       // in order of time; the earliest ones may be left out
  std::size_t kept_records = 0;        // of the last of them
  std::vector<EarlierFile> later;      // in order of time
  std::vector<EarlierFile> displaced;  // by earlier runs
  std::vector<std::string> timeless;   // files of a stream that is stored once, in order of their names

  // Those of `displaced` that have records after the cut, which this run may store again.
  DisplacedFiles replaceable;
};

}  // namespace millrace::client
