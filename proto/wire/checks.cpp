#include "proto/wire/checks.hpp"

#include <algorithm>

#include "proto/base/limits.hpp"

namespace millrace::proto {
namespace {

void demand(bool holds, std::string_view otherwise = "an unknown enumeration value") {
  if (!holds) {
    malformed(otherwise);
  }
}

void check_path(const std::string& path) {
  demand(path.starts_with('/') && path.size() <= limits::path_bytes && path.find('\0') == std::string::npos,
         "a path that no file can have");
}

// A rename has two paths.
void check_name_count(std::uint64_t names) {
  demand(names <= 2 * (limits::links + 1), "more names than a path can lead through");
}

void check_transfer_call(const wire::Transfer& call) {
  enum_of(call.type(), Type::uint64);
  enum_of(call.has_read_as() ? call.read_as() : call.type(), Type::uint64);
  demand(call.has_read_as() || call.fill().size() == size_of(stored_type(call)),
         "a fill value of the wrong size");
  demand(call.further().empty() || (call.has_read_as() && !call.has_slab() && call.further_size() % 2 == 0 &&
                                    records_in(call) <= limits::records_per_read),
         "a list of records that no read can have");
}

// Converting a value checks it.
void check_call(const wire::Call& call) {
  switch (call.request_case()) {
    case wire::Call::kDecompose:
      enum_of<Rearranger>(call.decompose().rearranger());
      break;
    case wire::Call::kOpen:
      check_path(call.open().path());
      check_name_count(call.open().names_size());
      enum_of<Mode>(call.open().mode());
      from_wire(call.open().options());
      break;
    case wire::Call::kDefine:
      from_wire(call.define().definition());
      break;
    case wire::Call::kTransfer:
      check_transfer_call(call.transfer());
      break;
    case wire::Call::kFileAction:
      demand(wire::FileAction::How_IsValid(call.file_action().how()));
      demand(!is_background(call) || call.file_action().how() == wire::FileAction::SYNC ||
                 call.file_action().how() == wire::FileAction::CLOSE,
             "only a sync or a close can finish in the background");
      break;
    case wire::Call::kInspect:
      demand(wire::Inspect::What_IsValid(call.inspect().what()));
      check_path(call.inspect().path());
      break;
    case wire::Call::kLoadWeights:
      check_path(call.load_weights().path());
      break;
    case wire::Call::kSeriesAction:
      demand(wire::SeriesAction::How_IsValid(call.series_action().how()));
      check_path(call.series_action().path());
      if (call.series_action().how() == wire::SeriesAction::RENAME) {
        check_path(call.series_action().argument());
      }
      break;
    default:
      demand(call.request_case() != wire::Call::REQUEST_NOT_SET, "an unknown call");
  }
}

void check_parcel(const wire::Parcel& parcel) {
  demand(wire::Parcel::Kind_IsValid(parcel.kind()));
  demand(parcel.pieces_size() % numbers_per_piece == 0, "a piece is cut short");
  for (int first = 0; first < parcel.pieces_size(); first += numbers_per_piece) {
    demand(std::max(parcel.pieces(first + 1), parcel.pieces(first + 3)) <= UINT32_MAX &&
               parcel.pieces(first + 4) <= limits::piece_bytes,
           "a piece beyond the limit");
  }
}

void check_times(const wire::TimeReport& report) {
  const auto is_long = [](const auto& time) { return time.call().size() > 2 * limits::name_bytes; };
  demand(std::cmp_less_equal(report.calls_size(), limits::kinds_of_call) &&
             std::none_of(report.calls().begin(), report.calls().end(), is_long),
         "a report of times beyond the limits");
}

}  // namespace

// The getter of another kind of message gives an empty one, which passes.
void check_received(const wire::Body& body) {
  demand(body.kind_case() != wire::Body::KIND_NOT_SET, "an unknown kind");
  demand(wire::Hello::Role_IsValid(body.hello().role()) && wire::Access::Kind_IsValid(body.access().kind()));
  const wire::Join& join = body.join();
  demand(!body.has_join() || (join.rank() < join.size() && join.size() <= limits::ranks &&
                              join.name().size() <= limits::name_bytes),
         "a job beyond the limits");
  demand(!join.local() || join.size() == 1, "a local job of several ranks");
  enum_of<Closing>(join.closing());
  demand(!body.has_registration() || body.registration().has_error() ||
             body.registration().job_limits().round_elements() > 0,
         "a round without elements");
  std::for_each(body.calls().calls().begin(), body.calls().calls().end(), check_call);
  check_parcel(body.parcel());
  error_of(body.access());
  check_name_count(body.await_closes().names_size());
  check_times(body.goodbye().of_job());
  check_times(body.goodbye().of_program());
}

}  // namespace millrace::proto
