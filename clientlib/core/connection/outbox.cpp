#include "clientlib/core/connection/outbox.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "proto/base/errors.hpp"
#include "proto/base/limits.hpp"

namespace millrace::client {
namespace {

using namespace proto;

constexpr std::uint64_t call_overhead = 256;  // bytes that a decoded call takes on an aggregator
constexpr std::uint64_t map_part_bytes = 512U << 10;
constexpr int most_fingerprints = 1024;  // in one message

[[noreturn]] void unexpected(std::string_view what) {
  proto::fail(ErrorCode::connection, "the server sent ", what, " that this rank did not expect");
}

// The bytes of the flow-control window that a call takes.
std::uint64_t weight_of(const wire::Call& call) {
  return call_overhead + call.ByteSizeLong() + call.transfer().further_size() * sizeof(std::uint64_t);
}

}  // namespace

Outbox::Outbox(JobId job, std::uint32_t rank, std::uint32_t home, bool home_is_shared,
               const wire::JobLimits& job_limits, std::uint64_t staging)
    : job_(job),
      rank_(rank),
      home_(home),
      window_(rank == 0 ? job_limits.root_window() : job_limits.window()),
      rearranger_(enum_of<Rearranger>(job_limits.rearranger())),
      pieces_(job, rank, home, home_is_shared, staging) {}

wire::Body& Outbox::enqueue(std::uint64_t weight) {
  backlog_ += weight + sizeof(Control);
  has_news_ = true;
  return control_.emplace_back(Control{.weight = weight}).body;
}

wire::Body& Outbox::send_home() {
  return outgoing_.emplace_back(Outgoing{.aggregator = home_, .message = {.job = job_}}).message.body;
}

void Outbox::track_request(const wire::Call& request, std::uint64_t call) {
  if (request.transfer().has_read_as()) {
    reads_.begin(call);
  } else if (request.has_free_decomposition()) {
    pieces_.free_route(DecompositionId{request.free_decomposition()}, call);
    rank_maxima_.erase(DecompositionId{request.free_decomposition()});
  } else if (ends_file(request)) {
    opened_for_writing_.erase(FileId{request.file_action().file()});
  } else if (request.has_leave()) {
    leaving_ = !request.leave();
  }
}

// Makes the next call on a rank other than 0.
Outbox::Stamp Outbox::confirm(std::uint64_t fingerprint, bool follows_pieces) {
  const int gathered =
      control_.empty() || follows_pieces ? 0 : control_.back().body.fingerprints().values_size();
  wire::Body& body = gathered > 0 && gathered < most_fingerprints ? control_.back().body : enqueue(0);
  body.mutable_fingerprints()->add_values(fingerprint);
  control_.back().follows_pieces = follows_pieces;
  has_news_ = true;
  return {.call = calls_made_++, .fingerprint = fingerprint};
}

Outbox::Stamp Outbox::call(wire::Call request) {
  const Stamp stamp{.call = calls_made_, .fingerprint = fingerprint(request)};
  track_request(request, stamp.call);
  if (is_background(request)) {
    closes_.push_back(stamp.call);
  }
  const bool follows_pieces = is_background(request) || request.has_leave();
  if (rank_ != 0) {
    return confirm(stamp.fingerprint, follows_pieces);
  }
  request.set_fingerprint(stamp.fingerprint);
  wire::Calls& calls = *enqueue(weight_of(request)).mutable_calls();
  *calls.add_calls() = std::move(request);
  control_.back().follows_pieces = follows_pieces;
  ++calls_made_;
  return stamp;
}

Outbox::Stamp Outbox::call(const wire::Transfer& transfer) {
  if (rank_ == 0) {
    return call(call_of(transfer));
  }
  if (transfer.has_read_as()) {
    reads_.begin(calls_made_);
  }
  return confirm(fingerprint(transfer), false);
}

Outbox::Stamp Outbox::call(FileId file, const Definition& definition) {
  return rank_ == 0 ? call(call_of(file, definition)) : confirm(fingerprint(file, definition), false);
}

// The parts of a map have weight 0, so a full window does not hold them back: the server can carry out
// nothing until it has the whole map.
Outbox::Stamp Outbox::decompose(wire::Decompose request, const std::vector<Segment>& segments,
                                std::uint32_t aggregators) {
  std::vector<std::uint32_t> owners;
  if (request.whole() && !segments.empty()) {
    owners.resize(owners_of_whole_records(aggregators));
    std::iota(owners.begin(), owners.end(), 0);
  } else {
    std::ranges::transform(segments, std::back_inserter(owners), &Segment::owner);
  }
  pieces_.add_route(DecompositionId{calls_made_}, std::move(owners));
  // Pieces whose route is certain do not wait for the decomposition's step, which may be far behind.
  const auto asked = enum_of<Rearranger>(request.rearranger());
  if (request.whole() || (asked == Rearranger::automatic ? rearranger_ : asked) == Rearranger::box) {
    pieces_.choose_route(DecompositionId{calls_made_}, false, outgoing_);
  }
  wire::MapPart* part = nullptr;
  std::uint64_t bytes = 0;
  for (const Segment& segment : segments) {
    if (part == nullptr || bytes >= map_part_bytes) {
      part = enqueue(0).mutable_map_part();
      bytes = 0;
    }
    bytes += sizeof(Segment) + segment.cells.runs().size() * sizeof(Run) + segment.cells.offsets().size() * 4;
    to_wire(segment, part->add_segments());
  }
  wire::Call whole_call;
  *whole_call.mutable_decompose() = std::move(request);
  return call(std::move(whole_call));
}

void Outbox::add_pool_part(wire::PoolPart part) {
  *enqueue(0).mutable_pool_part() = std::move(part);
}

// Values in shared staging take none of the server's memory, and so none of the window.
void Outbox::access(wire::Access access, Arena::Buffer room) {
  Bytes payload;
  if (access.at_home() && !(access.has_offset() && pieces_.shares_with_home())) {
    payload = payload_in(room, access.bytes(), access.has_offset());
    access.clear_offset();
  }
  wire::Body& body = enqueue(access.values().size() + payload.view.size() + call_overhead);
  *body.mutable_access() = std::move(access);
  control_.back().payload = payload;
  pieces_.begin_access(std::move(room));
}

void Outbox::report_fault(const Error& error) {
  to_wire(error, enqueue(0).mutable_fault());
}

void Outbox::stage(StagedPiece staged) {
  staging_full_ = false;
  if (staged.reading) {
    reads_.requested(staged.piece, staged.buffer);
  }
  pieces_.push(std::move(staged));
  has_news_ = true;
}

void Outbox::note_staging_full() {
  has_news_ = has_news_ || !staging_full_;
  staging_full_ = true;
}

void Outbox::ask_spill() {
  spill_wanted_ = true;
  has_news_ = true;
}

Arena::Buffer Outbox::try_room_outside_staging(std::size_t bytes) const {
  return !pieces_.empty() || lends_staging() ? nullptr : room_outside_staging(bytes);
}

// An End comes after the job's last step on every aggregator. None answers a request after that: either the
// rank had all its replies before it sent Leave, or the job has failed and they are frozen.
bool Outbox::lends_staging() const {
  return !ended_ && (pieces_.holds_values() || pieces_.awaits_replies());
}

void Outbox::say_goodbye(bool finished, const wire::TimeReport& of_job, const wire::TimeReport& of_program) {
  said_goodbye_ = true;
  wire::Goodbye& goodbye = *send_home().mutable_goodbye();
  goodbye.set_complete(finished || (drained() && !failure_));
  *goodbye.mutable_of_job() = of_job;
  *goodbye.mutable_of_program() = of_program;
  control_.clear();
  pieces_.drop_unsent();
}

bool Outbox::window_allows(const Control& next) const {
  return calls_sent_ + most_fingerprints < executed_ + limits::calls_ahead &&
         (in_window_ == 0 || next.weight == 0 || in_window_ + next.weight <= window_);
}

void Outbox::send_control(Control control) {
  backlog_ -= control.weight + sizeof(Control);
  in_window_ += control.weight;
  wire::Body& body = control.body;
  calls_sent_ += body.fingerprints().values_size();
  if (body.has_access()) {
    unanswered_.emplace_back(body.access().kind() == wire::Access::GET, control.weight);
  } else if (body.has_calls()) {
    unexecuted_.emplace_back(calls_sent_++, control.weight);
  }
  if (body.has_calls() && !outgoing_.empty() && outgoing_.back().message.body.has_calls()) {
    *outgoing_.back().message.body.mutable_calls()->add_calls() =
        std::move(*body.mutable_calls()->mutable_calls(0));
  } else {
    send_home() = std::move(body);
    outgoing_.back().message.payload = control.payload;
  }
}

void Outbox::send_pieces() {
  const std::optional<Position> wanted = pieces_.send(credit_, executed_, calls_sent_, outgoing_);
  if (wanted && wanted != credit_wanted_) {
    credit_wanted_ = wanted;
    to_wire(*wanted, send_home().mutable_credit_wanted());
  }
  if (staging_full_) {
    pieces_.tell_crowded(outgoing_);
  }
  // A leaving rank ends with a spill request to every aggregator, which also acknowledges their replies.
  // Unacknowledged replies would hold memory that the job's last writes need.
  const bool is_last_spill = leaving_ && pieces_.empty() && !pieces_.awaits_replies();
  if (spill_wanted_ || is_last_spill) {
    spill_wanted_ = false;
    pieces_.ask_spill(is_last_spill, outgoing_);
  }
  leaving_ = leaving_ && !is_last_spill;
}

// The model waits for such a call, so no later piece is queued meanwhile. Replies count too:
// unacknowledged, they would hold memory that the job's writes need, and for ever if this rank died.
void Outbox::send_call_that_follows_pieces() {
  if (control_.empty() || !control_.front().follows_pieces || !pieces_.empty() || pieces_.awaits_replies()) {
    return;
  }
  const bool already_sent = std::exchange(last_parcels_sent_, true);
  if (!already_sent) {
    pieces_.send_last_parcels(outgoing_);
  }
  if (pieces_.delivered() && window_allows(control_.front())) {
    last_parcels_sent_ = false;
    send_control(std::move(control_.front()));
    control_.pop_front();
  }
}

std::vector<Outgoing> Outbox::take_outgoing() {
  has_news_ = false;
  if (!ended()) {
    for (; !control_.empty() && !control_.front().follows_pieces && window_allows(control_.front());
         control_.pop_front()) {
      send_control(std::move(control_.front()));
    }
    send_pieces();
    send_call_that_follows_pieces();
  }
  return std::exchange(outgoing_, {});
}

void Outbox::on(std::uint32_t aggregator, Message message) {
  ++events_;
  const wire::Body& body = message.body;
  switch (body.kind_case()) {
    case wire::Body::kHelloReply:
      return pieces_.on_hello_reply(aggregator, body.hello_reply());
    case wire::Body::kAllJoined:
      read_ahead_bytes_ = body.all_joined();
      return;
    case wire::Body::kRelease:
      return pieces_.released(aggregator, body.release());
    case wire::Body::kOpenedForWriting:
      opened_for_writing_.emplace(FileId{body.opened_for_writing().file()},
                                  body.opened_for_writing().executed());
      return;
    case wire::Body::kAccepted:
      return accept(body.accepted());
    case wire::Body::kCloseFailed:
      close_news_.failure = from_wire(body.close_failed());
      return;
    case wire::Body::kCredit:
      credit_ = from_wire(body.credit());
      return;
    case wire::Body::kExecuted:
      return on_executed(body.executed());
    case wire::Body::kOutcome:
      return on_outcome(body.outcome(), std::move(message.payload));
    case wire::Body::kAnswer:
      return on_answer(body.answer(), std::move(message.payload));
    case wire::Body::kParcel:
      return on_replies(aggregator, body.parcel(), message.payload);
    case wire::Body::kEnd:
      ended_ = true;
      pieces_.drop_values();
      return body.end().has_error() ? fail(from_wire(body.end().error())) : void();
    case wire::Body::kFault:
      return fail(from_wire(body.fault()));
    default:
      unexpected("a message");
  }
}

void Outbox::accept(std::uint64_t calls) {
  if (calls > accepted_ && !failure_) {
    close_news_.accepted +=
        std::ranges::lower_bound(closes_, calls) - std::ranges::lower_bound(closes_, accepted_);
    accepted_ = calls;
  }
}

void Outbox::end_close(const std::optional<Error>& failure) {
  closes_.pop_front();
  ++close_news_.ended;
  close_news_.failure = close_news_.failure ? close_news_.failure : failure;
}

void Outbox::on_executed(std::uint64_t calls) {
  executed_ = calls;
  for (; !unexecuted_.empty() && unexecuted_.front().first < calls; unexecuted_.pop_front()) {
    in_window_ -= unexecuted_.front().second;
  }
  reads_.on_executed(calls);
}

void Outbox::on_outcome(const wire::Outcome& outcome, Bytes payload) {
  const std::optional<Error> error = error_of(outcome);
  if (outcome.bytes_to_follow() > 0 || !long_payload_.empty()) {
    long_payload_.reserve(long_payload_.size() + payload.view.size() + outcome.bytes_to_follow());
    long_payload_ += payload.text();
    if (outcome.bytes_to_follow() > 0) {
      return;
    }
    payload = Bytes::of(std::exchange(long_payload_, {}));
  }
  if (!closes_.empty() && closes_.front() == outcome.call()) {
    accept(outcome.call() + 1);  // a job that is failing accepts no more, but may still carry the close out
    end_close(error);
  }
  if (const DecompositionId id{outcome.call()}; pieces_.has_route(id)) {
    pieces_.choose_route(id, outcome.subset(), outgoing_);
    rank_maxima_[id] = {.elements = outcome.most_rank_elements(), .span_cost = outcome.most_span_cost()};
    return;
  }
  bool is_failed_read = false;
  if (error) {
    is_failed_read = reads_.on_failure(outcome.call(), *error);
  }
  if (!is_failed_read) {
    outcomes_[outcome.call()] = {
        .error = error,
        .payload = std::move(payload),
        .lengths = wire::from_wire(outcome.lengths()),
        .stamp = outcome.stamp(),
        .syncs_per_flush = outcome.syncs_per_flush(),
        .resident = outcome.has_resident() ? std::optional(outcome.resident()) : std::nullopt};
  }
}

void Outbox::on_answer(const wire::Answer& answer, Bytes payload) {
  if (unanswered_.empty()) {
    unexpected("an answer");
  }
  const auto [is_get, weight] = unanswered_.front();
  unanswered_.pop_front();
  pieces_.end_access();
  in_window_ -= weight;
  if (is_get) {
    answer_ = {.error = error_of(answer), .payload = std::move(payload)};
  }
}

void Outbox::on_replies(std::uint32_t aggregator, const wire::Parcel& parcel, const Bytes& payload) {
  if (parcel.kind() != wire::Parcel::REPLIES) {
    unexpected("a parcel");
  }
  if (!parcel.staged() && payload.view.empty()) {
    return;  // the job has ended, and the home will say why
  }
  reads_.on_replies(parcel, payload);
  pieces_.answered(aggregator, parcel.pieces_size() / numbers_per_piece);
}

void Outbox::delivered(std::uint32_t aggregator, std::size_t parcels) {
  pieces_.delivered(aggregator, parcels);
  events_ += parcels;
}

void Outbox::fail(const Error& error) {
  if (!failure_) {
    failure_ = error;
  }
  give_up_closes(error);
}

void Outbox::give_up_closes(const Error& error) {
  while (!closes_.empty() && is_accepted(closes_.front())) {
    end_close(error);
  }
  closes_.clear();
}

std::optional<Outbox::Result> Outbox::take_outcome(std::uint64_t call) {
  auto outcome = outcomes_.extract(call);
  return outcome.empty() ? std::nullopt : std::optional(std::move(outcome.mapped()));
}

std::optional<Outbox::Result> Outbox::take_answer() {
  return std::exchange(answer_, std::nullopt);
}

std::optional<Outbox::RankMaxima> Outbox::rank_maxima(DecompositionId id) const {
  const auto found = rank_maxima_.find(id);
  return found == rank_maxima_.end() ? std::nullopt : std::optional(found->second);
}

bool Outbox::drained() const {
  return control_.empty() && pieces_.empty() && !leaving_ && pieces_.delivered();
}

}  // namespace millrace::client
