// A file that an earlier run stored: what it holds, whether a stream may add to it, and a copy of its
// beginning. Calls that take a job or a context are collective, and wait.
#pragma once

#include <map>

#include "clientlib/streams/series/series_calls.hpp"
#include "clientlib/streams/stream_context.hpp"

namespace millrace::client {

// A window's ends, in seconds since the first run's start. They are equal in a file of instants.
struct RecordTimes {
  double start = 0;
  double end = 0;
};

// A sorted hash for each field with records, of what it is a statistic of, and on which cells. A field's
// records replace those of another only if their hashes are equal.
using FieldHashes = std::vector<std::size_t>;

// What the records of one file hold.
struct RecordContents {
  std::string windows;  // the stream's `every`
  FieldHashes fields;
  std::multimap<std::size_t, proto::Range> unsampled;  // the records that lack a field, by its hash

  static RecordContents of(const proto::Schema& schema);

  bool has(std::size_t field, std::uint64_t record) const;
};

struct EarlierFile {
  std::string path;
  std::vector<RecordTimes> records;  // none in the file of a stream that is stored once
  RecordContents contents;
  bool has_initial_state = false;  // its first record is of the instant at which its run began
};

// Nothing, unless the file is a stream's. An unfinished file is recovered, and refused if its writer may be
// running.
std::optional<EarlierFile> read_earlier_file(const StreamContext& context, const ListedFile& listed);

// Why records that are defined as in `wanted` cannot be added to the file, or nothing if they can. Attributes
// that only describe do not count. `bits_by_rule` is the keep-bits of the file's [[file]] rule.
std::string difference_between(const proto::Schema& existing, const proto::Schema& wanted, int bits_by_rule);

// Stores a new file with the same definitions and constants, and the first records.
void copy_first_records(const std::shared_ptr<detail::JobState>& job, const File& source,
                        const std::string& path, std::int64_t records);

}  // namespace millrace::client
