#include "clientlib/streams/series/displaced_files.hpp"

#include <algorithm>
#include <limits>

namespace millrace::client {

void DisplacedFiles::add(const EarlierFile& file, std::size_t kept) {
  Displaced& added = files_.emplace_back(Displaced{.path = file.path, .contents = file.contents});
  for (std::size_t index = kept; index < file.records.size(); ++index) {
    added.lacking.emplace(file.records[index].end,
                          Record{.start = file.records[index].start, .index = index});
  }
}

double DisplacedFiles::earliest_end() const {
  double earliest = std::numeric_limits<double>::infinity();
  for (const Displaced& file : files_) {
    earliest = file.lacking.empty() ? earliest : std::min(earliest, file.lacking.begin()->first);
  }
  return earliest;
}

// A whole window also replaces the shorter one with which a run of the same stream began.
void DisplacedFiles::note_stored(const RecordTimes& times, const RecordContents& contents,
                                 std::uint64_t record) {
  for (Displaced& file : files_) {
    const auto found = file.lacking.find(times.end);
    if (found == file.lacking.end()) {
      continue;
    }
    const Record old = found->second;
    const auto is_replaced = [&](std::size_t field) {
      return contents.has(field, record) || !file.contents.has(field, old.index);
    };
    if ((times.start == old.start ||
         (times.start < old.start && contents.windows == file.contents.windows)) &&
        std::ranges::all_of(file.contents.fields, is_replaced)) {
      file.lacking.erase(found);
    }
  }
}

std::vector<std::string> DisplacedFiles::take_replaced() {
  std::vector<std::string> paths;
  for (const Displaced& file : files_) {
    if (file.lacking.empty()) {
      paths.push_back(file.path);
    }
  }
  std::erase_if(files_, [](const Displaced& file) { return file.lacking.empty(); });
  return paths;
}

}  // namespace millrace::client
