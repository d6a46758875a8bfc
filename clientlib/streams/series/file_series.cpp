#include "clientlib/streams/series/file_series.hpp"

#include <algorithm>
#include <cmath>
#include "clientlib/core/internal.hpp"

namespace millrace::client {

using proto::concat;
using proto::fail;

FileSeries::FileSeries(const proto::StreamDefinition& stream, StreamContext& context,
                       const proto::PathTemplate& names, PendingWork& pending, std::string field,
                       FileContents contents)
    : stream_(stream),
      context_(context),
      names_(names),
      pending_(pending),
      field_(std::move(field)),
      file_(context.job, std::move(contents)) {}

void FileSeries::survey(const std::vector<ListedFile>& listing, EarlierSeries::Cut cut) {
  earlier_.survey(context_, names_, field_, listing, cut);
  if (!earlier_.kept.empty()) {
    last_ = {.path = earlier_.kept.back().path,
             .index = earlier_.kept_records - 1,
             .end = earlier_.last_kept_record().end};
  }
}

RecordDigests FileSeries::digests_of_record(std::int64_t end,
                                            const std::vector<std::string>& variables) const {
  RecordDigests digests;
  if (!last_ || last_->end != context_.seconds_of(end) || variables.empty()) {
    return digests;
  }
  try {
    const std::vector<std::int64_t> numbers = digests_in(context_.job, last_->path, variables, last_->index);
    for (std::size_t i = 0; i < variables.size(); ++i) {
      if (numbers[i] != 0) {
        digests[variables[i]] = numbers[i];
      }
    }
  } catch (const Error& error) {
    if (error.code() == ErrorCode::connection) {
      throw;  // any other comes of what the user has done with a file that is finished
    }
  }
  return digests;
}

bool FileSeries::has_record(std::int64_t end, const RecordDigests& digests) const {
  std::vector<std::string> variables;
  for (const auto& [name, digest] : digests) {
    if (!names_.has_field() || name == field_) {
      variables.push_back(name);
    }
  }
  const double seconds = context_.seconds_of(end);
  const std::string record = "the record that ends at " + context_.calendar.format(end);
  const std::string remedy = "; restart from a checkpoint of the run that stored the stream's files";
  for (const auto& [name, digest] : digests_of_record(end, variables)) {
    if (digest != digests.at(name)) {
      fail(ErrorCode::exists, "'", last_->path, "' has other values of '", name, "' in ", record,
           " than the checkpoint's run stored", remedy, ", or move them away");
    }
  }
  if (last_ && last_->end == seconds) {
    return true;
  }
  for (const EarlierFile& file : earlier_.displaced) {
    if (std::ranges::count(file.records, seconds, &RecordTimes::end) > 0) {
      fail(ErrorCode::exists, "a repeated run has set aside ", record, ", which the checkpoint follows, as '",
           file.path, "'", remedy, ", or give the displaced files their names back, or move them away");
    }
  }
  return false;
}

void FileSeries::resume(const std::string& next_path, ConstantDigests& constants) {
  if (stream_.once()) {
    last_ = {.path = earlier_.timeless.back()};
  }
  const std::string path = last_->path;
  const std::vector<std::string> facts = SeriesAnswer(context_.job, path, wire::SeriesAction::CHECK).wait();
  file_.resume(path, static_cast<std::int64_t>(earlier_.kept_records));
  std::string difference = difference_between(file_.stored_schema(), file_.schema(), std::stoi(facts.at(2)));
  if (difference.empty()) {
    difference = file_.changed_constant(side_path(path, facts.at(1)), constants);
  }
  if (difference.empty()) {
    return;
  }
  file_.close().wait();
  if (path == next_path) {
    fail(ErrorCode::exists, "'", path, "' holds other output, which the restart would harm: ", difference,
         "; move that file, or give the stream another `file`");
  }
  context_.warn(
      concat(stream_.place(stream_.file_line), ": a new file begins after '", path, "': ", difference));
}

void FileSeries::reserve(const std::optional<std::string>& next_path) {
  if (earlier_.needs_shortening() && !is_open()) {
    SeriesAnswer(context_.job, last_->path, wire::SeriesAction::CHECK).wait();
  }
  for (const EarlierFile& file : earlier_.kept) {
    context_.paths.take(file.path, stream_.as_user_of_path());
  }
  if (is_open() && stream_.once()) {
    context_.paths.take(last_->path, stream_.as_user_of_path());
  }
  if (next_path && !is_open()) {
    context_.paths.take(*next_path, stream_.as_user_of_path());
    reserved_ = *next_path;
  }
}

// The latest file goes first, so that a kill leaves the beginning of the earlier series.
void FileSeries::take_over(std::vector<std::string>& displaced) {
  const auto set_aside = [&](EarlierFile file, wire::SeriesAction::How how, std::size_t kept) {
    for (const std::string& side : SeriesAnswer(context_.job, file.path, how).wait()) {
      file.path = side_path(file.path, side);
      displaced.push_back(file.path);
      earlier_.replaceable.add(file, kept);
    }
  };
  for (; !earlier_.later.empty(); earlier_.later.pop_back()) {
    set_aside(earlier_.later.back(), wire::SeriesAction::DISPLACE, 0);
  }
  if (earlier_.needs_shortening()) {
    const bool goes_on = is_open();
    const auto records = static_cast<std::int64_t>(earlier_.kept_records);
    if (goes_on) {
      file_.close().wait();
    }
    const std::string copy = side_path(
        last_->path, SeriesAnswer(context_.job, last_->path, wire::SeriesAction::CHECK).wait().at(0));
    File source = detail::open_file(context_.job, last_->path, {});
    copy_first_records(context_.job, source, copy, records);
    source.close();
    set_aside(earlier_.kept.back(), wire::SeriesAction::SHORTEN, earlier_.kept_records);
    if (goes_on) {
      file_.resume(last_->path, records);
    }
  }
  earlier_.kept.clear();
  earlier_.displaced.clear();
  has_taken_over_ = true;
  if (!is_open()) {
    name_after_last_record();
  }
}

void FileSeries::report_displacing(const std::string& path, const SeriesAnswer& answer) {
  pending_.add(context_.now.step, [this, path, answer] {
    for (const std::string& side : answer.wait()) {
      context_.warn(concat(stream_.place(stream_.file_line), ": '", path,
                           "' was not a file of this series, and is kept as '", side_path(path, side), "'"));
    }
  });
}

// Only the file of a stream that is stored once is replaced, and that by another of its kind.
void FileSeries::create(const std::string& path) {
  const std::string reserved = std::exchange(reserved_, {});
  if (path != reserved) {
    context_.paths.take(path, stream_.as_user_of_path());
  }
  if (!stream_.once() || std::ranges::count(earlier_.timeless, path) == 0) {
    report_displacing(path, SeriesAnswer(context_.job, path, wire::SeriesAction::DISPLACE));
  }
  file_.create(path, path.find('/', names_.fixed_directory().size()) != std::string::npos);
  last_ = {.path = path};
}

void FileSeries::store_record(const std::string& path, proto::FileSpan window) {
  if (!is_open()) {
    create(path);
  }
  const RecordTimes times{.start = context_.seconds_of(window.start), .end = context_.seconds_of(window.end)};
  last_->index = file_.records();
  last_->end = times.end;
  file_.write_record(times, stream_.min_valid);
  if (!stream_.once() && !earlier_.replaceable.empty()) {
    earlier_.replaceable.note_stored(times, RecordContents::of(file_.stored_schema()), last_->index);
  }
}

// Follows the wait for the last record, so it removes nothing unless all records are on storage.
void FileSeries::remove_replaced() {
  for (const std::string& path : earlier_.replaceable.take_replaced()) {
    pending_.add(context_.now.step, [this, path] {
      if (!pending_.has_failed()) {
        const SeriesAnswer answer(context_.job, path, wire::SeriesAction::REMOVE);
        pending_.add(context_.now.step, [answer] { answer.wait(); });
      }
    });
  }
}

void FileSeries::sync() {
  pending_.add(context_.now.step, [&pending = pending_, syncing = file_.sync()]() mutable {
    syncing.wait();
    pending.note_syncs_per_flush(detail::Internal::state_of(syncing).pending_call->result->syncs_per_flush);
  });
  remove_replaced();
}

void FileSeries::close() {
  pending_.add(context_.now.step, [closing = file_.close()]() mutable { closing.wait(); });
  if (has_taken_over_) {
    name_after_last_record();
    remove_replaced();
  }
}

// A file that ends early keeps its name if an earlier file has the one that it would get.
void FileSeries::name_after_last_record() {
  if (!last_ || !names_.has_end()) {
    return;
  }
  const double whole = std::floor(last_->end);
  const std::int64_t end = context_.origin + static_cast<std::int64_t>(whole) * proto::second_us +
                           std::llround((last_->end - whole) * proto::second_us);
  const std::string path = names_.with_end(context_.calendar, last_->path, field_, end);
  if (context_.paths.is_taken(path)) {
    return;
  }
  context_.paths.release(last_->path);
  context_.paths.take(path, stream_.as_user_of_path());
  report_displacing(path, SeriesAnswer(context_.job, last_->path, wire::SeriesAction::RENAME, path));
  last_->path = path;
}

}  // namespace millrace::client
