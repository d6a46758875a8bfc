// The files that were set aside from one series, and which of their records the series does not have again.
#pragma once

#include <map>

#include "clientlib/streams/series/earlier_file.hpp"

namespace millrace::client {

class DisplacedFiles {
 public:
  // The file's first `kept` records are still in the series.
  void add(const EarlierFile& file, std::size_t kept = 0);

  // The end of the earliest record that the series may lack.
  double earliest_end() const;

  // Notes that the series has these times on storage, as that record of a file with these contents.
  void note_stored(const RecordTimes& times, const RecordContents& contents, std::uint64_t record);

  bool empty() const { return files_.empty(); }

  // Forgets, and returns, the files whose every record the series has again.
  std::vector<std::string> take_replaced();

 private:
  struct Record {
    double start = 0;
    std::uint64_t index = 0;
  };
  struct Displaced {
    std::string path;
    RecordContents contents;
    std::map<double, Record> lacking;  // by the ends of their windows
  };

  std::vector<Displaced> files_;
};

}  // namespace millrace::client
