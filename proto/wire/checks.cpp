#include "proto/wire/checks.hpp"

#include <algorithm>

#include "proto/base/errors.hpp"
#include "proto/base/limits.hpp"

namespace millrace::proto {
namespace {

template <class Enum>
void check_between(Enum value, Enum first, Enum last) {
  if (value < first || value > last) {
    malformed("an unknown enumeration value");
  }
}

void check_path(const std::string& path) {
  if (!path.starts_with('/') || path.size() > limits::path_bytes || path.find('\0') != std::string::npos) {
    malformed("a path that no file can have");
  }
}

void check_names(const std::vector<NameHash>& names) {
  if (names.size() > 2 * (limits::links + 1)) {  // a rename has two paths
    malformed("more names than a path can lead through");
  }
}

}  // namespace

void check_received(Type type) {
  check_between(type, Type::int8, Type::string);
}

void check_received(Mode mode) {
  check_between(mode, Mode::read, Mode::append);
}

void check_received(Rearranger rearranger) {
  check_between(rearranger, Rearranger::automatic, Rearranger::subset);
}

void check_received(Closing closing) {
  check_between(closing, Closing::background, Closing::by_call);
}

void check_received(Hello::Role role) {
  check_between(role, Hello::Role::home, Hello::Role::observer);
}

void check_received(Access::Kind kind) {
  check_between(kind, Access::Kind::put, Access::Kind::forbid_publishing);
}

void check_received(Parcel::Kind kind) {
  check_between(kind, Parcel::Kind::written, Parcel::Kind::last);
}

void check_received(FileAction::How how) {
  check_between(how, FileAction::How::check, FileAction::How::abandon);
}

void check_received(Inspect::What what) {
  check_between(what, Inspect::What::stream_file, Inspect::What::new_directory);
}

void check_received(SeriesAction::How how) {
  check_between(how, SeriesAction::How::list, SeriesAction::How::remove);
}

void check_received(const Open& call) {
  check_path(call.path);
  check_names(call.names);
}

void check_received(const FileAction& call) {
  if (call.background && call.how != FileAction::How::sync && call.how != FileAction::How::close) {
    malformed("only a sync or a close can finish in the background");
  }
}

void check_received(const AwaitCloses& request) {
  check_names(request.names);
}

void check_received(const TimeReport& report) {
  const auto is_long = [](const CallTime& time) { return time.call.size() > 2 * limits::name_bytes; };
  if (report.calls.size() > limits::kinds_of_call || std::ranges::any_of(report.calls, is_long)) {
    malformed("a report of times beyond the limits");
  }
}

void check_received(const Inspect& call) {
  check_path(call.path);
}

void check_received(const SeriesAction& call) {
  check_path(call.path);
  if (call.how == SeriesAction::How::rename) {
    check_path(call.argument);
  }
}

void check_received(const LoadWeights& call) {
  check_path(call.path);
}

void check_received(const Transfer& call) {
  check_between(call.type, Type::int8, Type::uint64);
  check_between(call.read_as.value_or(call.type), Type::int8, Type::uint64);
  if (!call.read_as && call.fill.size() != size_of(call.type)) {
    malformed("a fill value of the wrong size");
  }
  if (call.records() > limits::records_per_read || (call.records() > 1 && (!call.read_as || call.slab))) {
    malformed("a list of records that no read can have");
  }
}

void check_received(const Join& join) {
  if (join.rank >= join.size || join.size > limits::ranks || join.name.size() > limits::name_bytes) {
    malformed("a job beyond the limits");
  }
}

void check_received(const JobLimits& job_limits) {
  if (job_limits.round_elements == 0) {
    malformed("a round without elements");
  }
}

void check_received(const Piece& piece) {
  if (piece.bytes > limits::piece_bytes) {
    malformed("a piece beyond the limit");
  }
}

}  // namespace millrace::proto
