#include "clientlib/streams/series/earlier_series.hpp"

#include <algorithm>

namespace millrace::client {
namespace {

using ListedKind = ListedFile::Kind;

struct Candidate {
  ListedFile listed;
  std::optional<proto::PathTemplate::NamedTime> named;

  std::int64_t order() const { return named ? named->time : 0; }
};

// A first run owns the instant at which it starts, and a window that it starts in is an earlier run's.
std::size_t records_before(const EarlierFile& file, EarlierSeries::Cut cut) {
  if (cut.is_first_run && file.has_initial_state && file.records.front().end == cut.time) {
    return 0;
  }
  const auto is_before = [&](const RecordTimes& record) {
    return record.end <= cut.time || (cut.is_first_run && record.start < cut.time);
  };
  return std::ranges::find_if_not(file.records, is_before) - file.records.begin();
}

// Another stream's 185001.nc also fits {start:%Y}.nc, but its records are not of that year.
bool agrees_with_name(const StreamContext& context, const EarlierFile& file, const Candidate& candidate) {
  if (!candidate.named) {
    return true;
  }
  const std::int64_t lead = candidate.named->is_end ? proto::longest_period : 3 * proto::day_us;
  return context.seconds_of(candidate.named->time - lead) <= file.records.front().end;
}

// Returns the series' own files, latest first, and adds what was displaced of them to `series`.
std::vector<Candidate> sort_listing(const StreamContext& context, const proto::PathTemplate& names,
                                    const std::string& field, const std::vector<ListedFile>& listing,
                                    EarlierSeries& series) {
  std::map<std::string, ListedFile> files;
  for (const ListedFile& listed : listing) {
    if (!names.matches(listed.name, field)) {
      continue;
    }
    if (listed.kind == ListedKind::interrupted) {
      SeriesAnswer(context.job, listed.path, wire::SeriesAction::SETTLE).wait();
    }
    if (listed.kind != ListedKind::displaced) {
      files[listed.name] = listed;
    } else if (std::optional<EarlierFile> file = read_earlier_file(context, listed);
               file && !file->records.empty()) {
      series.displaced.push_back(std::move(*file));
    }
  }
  std::vector<Candidate> candidates;
  for (const auto& [name, listed] : files) {
    candidates.push_back({.listed = listed, .named = names.time_in(context.calendar, name, field)});
  }
  std::ranges::stable_sort(candidates, std::greater(), &Candidate::order);
  return candidates;
}

}  // namespace

void EarlierSeries::survey(const StreamContext& context, const proto::PathTemplate& names,
                           const std::string& field, const std::vector<ListedFile>& listing, Cut cut) {
  const std::vector<Candidate> candidates = sort_listing(context, names, field, listing, *this);
  for (const EarlierFile& file : displaced) {
    if (records_before(file, cut) < file.records.size()) {
      replaceable.add(file);
    }
  }
  std::optional<std::int64_t> last_order;
  for (const Candidate& candidate : candidates) {
    if (last_order && candidate.order() < *last_order) {
      break;
    }
    std::optional<EarlierFile> file = read_earlier_file(context, candidate.listed);
    if (file && file->records.empty()) {
      timeless.insert(timeless.begin(), file->path);
    } else if (file && agrees_with_name(context, *file, candidate)) {
      const bool is_kept = records_before(*file, cut) > 0;
      if (is_kept && file->records.front().end <= replaceable.earliest_end()) {
        last_order = candidate.order();
      }
      (is_kept ? kept : later).push_back(std::move(*file));
    }
  }
  const auto first_end = [](const EarlierFile& file) { return file.records.front().end; };
  std::ranges::sort(kept, {}, first_end);
  std::ranges::sort(later, {}, first_end);
  for (const EarlierFile& file : kept) {
    kept_records = records_before(file, cut);
    if (kept_records < file.records.size() && &file != &kept.back()) {
      proto::fail(ErrorCode::exists, "'", file.path, "' and '", kept.back().path,
                  "' hold the same times, so they are of two runs; move one of them away");
    }
    for (std::size_t record = 0; record < kept_records; ++record) {
      replaceable.note_stored(file.records[record], file.contents, record);
    }
  }
  for (const EarlierFile& file : later) {
    SeriesAnswer(context.job, file.path, wire::SeriesAction::CHECK).wait();
  }
}

}  // namespace millrace::client
