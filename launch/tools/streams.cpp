// millrace streams: checks a stream file without a model, and lists the files and records of a run.
#include <cmath>
#include <iostream>

#include "launch/cli/command.hpp"
#include "launch/cli/text.hpp"
#include "proto/base/printable.hpp"
#include "proto/streams/stream_clock.hpp"
#include "proto/streams/stream_paths.hpp"
#include "server/streams/stream_file.hpp"
#include "server/system/wording.hpp"

namespace millrace::launch {
namespace {

using proto::Moment;
using proto::Period;
using proto::StreamDefinition;
using server::counted;
using server::printable;

constexpr std::uint64_t most_listed_records = 20'000'000;
constexpr std::uint64_t most_listed_files = 100'000;

struct ListingRequest {
  std::filesystem::path file;
  proto::Calendar calendar{"standard"};
  std::string start = "2000-01-01";
  std::optional<Period> length;
  std::optional<proto::StepLength> step;
  std::map<std::string, std::string> keys;
};

// Follows the streams' clocks through a run whose steps all have one length.
class RunListing {
 public:
  explicit RunListing(const ListingRequest& request)
      : request_(request),
        calendar_(request.calendar),
        start_(calendar_.parse(request.start)),
        end_(end_of_run()) {
    paths_.take(request.file, "the stream file");
  }

  // Returns the lines about the stream's files. Without a length it only checks the step and the first names.
  std::string list(const StreamDefinition& stream) {
    proto::PathTemplate names(stream.file);
    std::map<std::string, std::string> keys = request_.keys;
    for (const std::string& key : names.keys()) {
      keys.try_emplace(key, "{" + key + "}");
    }
    names.set_keys(keys);
    proto::StreamClock clock(stream, calendar_, start_, {.time = start_});
    check_step(stream);
    for (const proto::StreamVariable& variable : stream.variables) {
      if (variable.of) {
        check_step(stream.inner_windows(variable));
      }
    }
    if (!request_.length || stream.once()) {
      const std::string lines = list_file(stream, names, {.start = start_, .end = start_}, "");
      return request_.length ? lines : "";
    }
    std::string lines;
    std::uint64_t records = stream.initial ? 1 : 0;
    const auto end_file = [&] {
      const std::string span =
          calendar_.format(clock.file_start().time) + " to " + calendar_.format(clock.window_start().time);
      proto::FileSpan named{.start = clock.file_start().time, .end = clock.window_start().time};
      if (paths_.is_taken(proto::paths_of(stream, names, calendar_, named).front())) {
        named.end = clock.planned_file_end().value_or(named.end);  // as a run leaves an unfinished file
      }
      lines += list_file(stream, names, named, "  " + counted(records, "record") + ", " + span);
      records = 0;
    };
    for (Moment end = window_end(stream, clock); end.time <= end_; end = window_end(stream, clock)) {
      count(records_, most_listed_records, "records");
      ++records;
      clock.begin_window(end);
      if (clock.file_ends(end)) {
        end_file();
        clock.begin_file(end);
      }
    }
    if (records > 0) {
      end_file();
    }
    if (clock.window_start().time < end_) {
      lines +=
          "  The window from " + calendar_.format(clock.window_start().time) + " is unfinished at the end.\n";
    }
    return lines;
  }

 private:
  proto::StepLength step_length(const std::string& for_what) const {
    if (!request_.step) {
      proto::fail(ErrorCode::invalid, for_what, " counts steps; give their length with --step");
    }
    return *request_.step;
  }

  // Any time after the latest one stands for "after the run".
  std::int64_t time_of_step(std::int64_t step, const std::string& for_what) const {
    const proto::StepLength length = step_length(for_what);
    if (step > (proto::latest_time - start_) / length.microseconds) {
      return INT64_MAX;
    }
    return start_ + step * length.microseconds + std::llround(static_cast<double>(step) * length.remainder);
  }

  std::int64_t end_of_run() const {
    if (!request_.length) {
      return proto::latest_time;
    }
    const Period& length = *request_.length;
    if (length.unit == Period::Unit::steps) {
      return std::min(proto::latest_time, time_of_step(length.count, "--length"));
    }
    return length.unit == Period::Unit::months ? calendar_.add_months(start_, length.count)
                                               : start_ + length.count;
  }

  Moment window_end(const StreamDefinition& stream, const proto::StreamClock& clock) const {
    if (stream.every.unit == Period::Unit::steps) {
      return {.time = time_of_step(clock.window_end(), request_.step ? "" : stream.place(stream.every_line)),
              .step = clock.window_end()};
    }
    if (!request_.step && (!stream.split || stream.split->unit != Period::Unit::steps)) {
      return {.time = clock.window_end()};
    }
    const proto::StepLength length = request_.step ? *request_.step : step_length(stream.place(stream.line));
    auto step = static_cast<std::int64_t>(static_cast<long double>(clock.window_end() - start_) /
                                          (static_cast<long double>(length.microseconds) + length.remainder));
    while (time_of_step(step, "") < clock.window_end()) {
      ++step;
    }
    const Moment end{.time = time_of_step(step, ""), .step = step};
    if (clock.window_end() <= end_) {
      clock.check_step({.time = time_of_step(step - 1, ""), .step = step - 1}, end);
    }
    return end;
  }

  // Tries the step on a short first window and on as many more as a year has months.
  void check_step(const StreamDefinition& stream) const {
    proto::StreamClock clock(stream, calendar_, start_, {.time = start_});
    for (int window = 0; request_.step && !stream.once() && window <= 12; ++window) {
      const Moment end = window_end(stream, clock);
      if (end.time >= end_) {
        return;
      }
      clock.begin_window(end);
    }
  }

  static void count(std::uint64_t& so_far, std::uint64_t most, std::string_view what) {
    ++so_far;
    if (so_far > most) {
      proto::fail(ErrorCode::invalid, "the run has more than ", most, " ", what,
                  ", the limit of a listing; shorten --length");
    }
  }

  std::string list_file(const StreamDefinition& stream, const proto::PathTemplate& names,
                        proto::FileSpan span, const std::string& contents) {
    std::string lines;
    for (const std::string& path : proto::paths_of(stream, names, calendar_, span)) {
      count(files_, most_listed_files, "files");
      stream.at_line(stream.file_line, [&] { paths_.take(path, stream.as_user_of_path()); });
      lines += "  " + printable(path) + contents + "\n";
    }
    return lines;
  }

  const ListingRequest& request_;
  proto::Calendar calendar_;
  std::int64_t start_;
  std::int64_t end_;
  proto::TakenPaths paths_;
  std::uint64_t records_ = 0;
  std::uint64_t files_ = 0;
};

int list_streams(const ListingRequest& request) {
  const std::vector<StreamDefinition> streams = server::read_stream_file(request.file);
  RunListing listing(request);
  std::string text = printable(request.file.string()) + " has " + counted(streams.size(), "stream") + ".\n";
  if (request.length) {
    text += proto::concat("A run of ", printable(request.length->text), " from ", printable(request.start),
                          ", in the calendar ", request.calendar.name(), ", writes:\n");
  }
  for (const StreamDefinition& stream : streams) {
    text += printable(stream.name) + ": " + counted(stream.variables.size(), "field") +
            (stream.once() ? ", " : ", every ") + printable(stream.every.text) + "\n";
    text += listing.list(stream);
  }
  std::cout << text;
  return 0;
}

void add_key(ListingRequest& request, const std::string& text) {
  const std::size_t equals = text.find('=');
  if (equals == std::string::npos || equals == 0) {
    proto::fail(ErrorCode::invalid, "'", text, "' is not a key and its value, such as case=b1850");
  }
  request.keys[text.substr(0, equals)] = text.substr(equals + 1);
}

// A bare number is seconds, as advance() takes them. "100/3" divides a length.
proto::StepLength parse_step(const std::string& text) {
  const auto seconds_in = [&](const std::string& part) {
    const bool bare = trimmed(part).find_first_not_of("0123456789.") == std::string_view::npos;
    const Period step = proto::parse_period(bare ? part + " seconds" : part);
    if (step.unit != Period::Unit::microseconds) {
      proto::fail(ErrorCode::invalid, "'", text, "' is not a length such as 1800, 100/3 or \"30 minutes\"");
    }
    return bare ? std::stod(part) : static_cast<double>(step.count) / proto::second_us;
  };
  const std::size_t slash = text.find('/');
  return proto::length_of_step(seconds_in(text.substr(0, slash)) /
                               (slash == std::string::npos ? 1 : seconds_in(text.substr(slash + 1))));
}

}  // namespace

Command streams_command() {
  const auto request = std::make_shared<ListingRequest>();
  ListingRequest& r = *request;
  return {
      .name = "streams",
      .help = "Check a stream file, and list the files that a run would write",
      .options = {required(value_option("FILE", "", "The stream file", r.file, parse_path)),
                  value_option("--length", "PERIOD", "Of the run to list, such as \"2 years\"", r.length,
                               proto::parse_period),
                  value_option("--start", "DATE", "Of the run (2000-01-01)", r.start, std::identity()),
                  value_option("--calendar", "NAME", "One of CF's (standard)", r.calendar,
                               [](const std::string& text) { return proto::Calendar(text); }),
                  value_option("--step", "SECONDS", "The model's step, to check that it meets every period",
                               r.step, parse_step),
                  {.name = "--key",
                   .value = "NAME=VALUE",
                   .help = "One of the model's keys; may be repeated",
                   .take = [&r](const std::string& text) { add_key(r, text); }}},
      .execute = [request](const Invocation&) { return list_streams(*request); }};
}

}  // namespace millrace::launch
