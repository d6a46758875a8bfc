#include "clientlib/streams/series/unsampled_records.hpp"

#include <algorithm>

#include "proto/model/missing.hpp"

namespace millrace::client {
namespace {

constexpr std::string_view unsampled_attribute = "millrace_unsampled";

// Beyond this many, the last range takes in the records between, so that the header does not keep growing.
constexpr std::size_t most_unsampled_ranges = 8;

}  // namespace

std::vector<proto::Range> unsampled_records(const proto::Variable& variable) {
  const std::vector<double> ends = proto::numbers_of(variable.attributes, unsampled_attribute);
  const auto record_at = [&](std::size_t i) {
    return ends[i] > 0 ? static_cast<std::uint64_t>(std::min<double>(ends[i], INT32_MAX)) : 0;
  };
  std::vector<proto::Range> ranges;
  for (std::size_t i = 0; i + 1 < ends.size(); i += 2) {
    ranges.push_back({.begin = record_at(i), .end = record_at(i + 1)});
  }
  return ranges;
}

void note_samples(Variable& variable, const proto::Variable& stored, proto::Range records, bool sampled) {
  const std::vector<proto::Range> before = unsampled_records(stored);
  std::vector<proto::Range> ranges;
  for (const proto::Range range : before) {
    if (range.begin < records.begin) {
      ranges.push_back({.begin = range.begin, .end = std::min(range.end, records.begin)});
    }
  }
  const bool joins =
      !ranges.empty() && (ranges.back().end == records.begin || ranges.size() >= most_unsampled_ranges);
  if (!sampled && joins) {
    ranges.back().end = records.end;
  } else if (!sampled) {
    ranges.push_back(records);
  }
  if (ranges == before) {
    return;
  }
  std::vector<std::int32_t> ends;
  for (const proto::Range range : ranges) {
    ends.insert(ends.end(), {static_cast<std::int32_t>(range.begin), static_cast<std::int32_t>(range.end)});
  }
  if (ends.empty()) {
    variable.remove_attribute(unsampled_attribute);
  } else {
    variable.set_attribute(unsampled_attribute, ends);
  }
}

}  // namespace millrace::client
