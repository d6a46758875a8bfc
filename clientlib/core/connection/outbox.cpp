#include "clientlib/core/connection/outbox.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "proto/base/errors.hpp"
#include "proto/base/limits.hpp"
#include "proto/wire/codec.hpp"

namespace millrace::client {
namespace {

using namespace proto;

constexpr std::uint64_t call_overhead = 256;  // bytes that a decoded call takes on an aggregator
constexpr std::uint64_t map_part_bytes = 512U << 10;
constexpr std::size_t most_fingerprints = 1024;  // in one message

[[noreturn]] void unexpected(std::string_view what) {
  proto::fail(ErrorCode::connection, "the server sent ", what, " that this rank did not expect");
}

// The bytes of the flow-control window that a call takes.
std::uint64_t weight_of(const Request& request) {
  if (const auto* transfer = std::get_if<Transfer>(&request)) {
    return call_overhead + transfer->name.size() + transfer->further.size() * sizeof(RecordId) +
           (transfer->slab ? 3 * transfer->slab->start.size() * sizeof(std::uint64_t) : 0);
  }
  const auto* read = std::get_if<CachedReads>(&request);
  return call_overhead + (read != nullptr ? read->name.size() : encode(request).size());
}

}  // namespace

Outbox::Outbox(JobId job, std::uint32_t rank, std::uint32_t home, bool home_is_shared,
               const JobLimits& job_limits, std::uint64_t staging)
    : job_(job),
      rank_(rank),
      home_(home),
      window_(rank == 0 ? job_limits.root_window : job_limits.window),
      pieces_(job, rank, home, home_is_shared, staging) {}

void Outbox::enqueue(Body body, std::uint64_t weight) {
  control_.push_back({.body = std::move(body), .weight = weight});
  backlog_ += weight + sizeof(Control);
  has_news_ = true;
}

void Outbox::track_request(const Request& request, std::uint64_t call) {
  std::visit(Overloaded{[&](const Transfer& transfer) {
                          if (transfer.read_as) {
                            reads_.begin(call);
                          }
                        },
                        [&](const Free& release) {
                          pieces_.free_route(release.decomposition, call);
                          most_rank_elements_.erase(release.decomposition);
                        },
                        [&](const FileAction& action) {
                          if (action.how >= FileAction::How::close) {
                            opened_for_writing_.erase(action.file);
                          }
                        },
                        [&](const Leave& leave) { leaving_ = !leave.finish; }, [](const auto&) {}},
             request);
}

Outbox::Stamp Outbox::call(Request request) {
  const Stamp stamp{.call = calls_made_++, .fingerprint = fingerprint(request)};
  track_request(request, stamp.call);
  const bool background = is_background(request);
  const bool follows_pieces = background || std::holds_alternative<Leave>(request);
  auto* const fingerprints =
      control_.empty() || follows_pieces ? nullptr : std::get_if<Fingerprints>(&control_.back().body);
  if (rank_ == 0) {
    const std::uint64_t weight = weight_of(request);
    Calls calls;
    calls.calls.push_back({.fingerprint = stamp.fingerprint, .request = std::move(request)});
    enqueue(std::move(calls), weight);
  } else if (fingerprints != nullptr && fingerprints->values.size() < most_fingerprints) {
    fingerprints->values.push_back(stamp.fingerprint);
    has_news_ = true;
  } else {
    enqueue(Fingerprints{{stamp.fingerprint}}, 0);
  }
  control_.back().follows_pieces = follows_pieces;
  if (background) {
    closes_.push_back(stamp.call);
  }
  return stamp;
}

// The parts of a map have weight 0, so a full window does not hold them back: the server can carry out
// nothing until it has the whole map.
Outbox::Stamp Outbox::decompose(Decompose request, std::vector<Segment> segments, std::uint32_t aggregators) {
  std::vector<std::uint32_t> owners;
  if (request.whole && !segments.empty()) {
    owners.resize(owners_of_whole_records(aggregators));
    std::iota(owners.begin(), owners.end(), 0);
  } else {
    std::ranges::transform(segments, std::back_inserter(owners), &Segment::owner);
  }
  pieces_.add_route(DecompositionId{calls_made_}, std::move(owners));
  MapPart part;
  std::uint64_t bytes = 0;
  for (Segment& segment : segments) {
    const bool last = &segment == &segments.back();
    bytes += sizeof(Segment) + segment.cells.runs().size() * sizeof(Run) + segment.cells.offsets().size() * 4;
    part.segments.push_back(std::move(segment));
    if (bytes >= map_part_bytes || last) {
      enqueue(std::exchange(part, {}), 0);
      bytes = 0;
    }
  }
  return call(std::move(request));
}

// Values in shared staging take none of the server's memory, and so none of the window.
void Outbox::access(Access access, Arena::Buffer room) {
  Bytes payload;
  if (access.at_home && !(access.offset && pieces_.shares_with_home())) {
    access.offset.reset();
    payload.view = {room.get(), access.bytes};
  }
  const std::uint64_t weight = access.values.size() + payload.view.size() + call_overhead;
  enqueue(std::move(access), weight);
  control_.back().payload = payload;
  pieces_.begin_access(std::move(room));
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
  if (!pieces_.empty() || lends_staging()) {
    return nullptr;
  }
  const std::shared_ptr<std::byte[]> room(new std::byte[bytes]);
  return {room, room.get()};
}

// An End comes after the job's last step on every aggregator. None answers a request after that: either the
// rank had all its replies before it sent Leave, or the job has failed and they are frozen.
bool Outbox::lends_staging() const {
  return !ended_ && (pieces_.holds_values() || pieces_.awaits_replies());
}

void Outbox::say_goodbye(bool finished, const TimeReport& of_job, const TimeReport& of_program) {
  said_goodbye_ = true;
  const Goodbye goodbye{
      .complete = finished || (drained() && !failure_), .time_report = of_job, .program = of_program};
  outgoing_.push_back({.aggregator = home_, .message = {.job = job_, .body = goodbye}});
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
  Body* const last = outgoing_.empty() ? nullptr : &outgoing_.back().message.body;
  if (auto* calls = std::get_if<Calls>(&control.body)) {
    unexecuted_.emplace_back(calls_sent_++, control.weight);
    if (auto* earlier = std::get_if<Calls>(last)) {
      earlier->calls.push_back(std::move(calls->calls.front()));
      return;
    }
  } else if (const auto* fingerprints = std::get_if<Fingerprints>(&control.body)) {
    calls_sent_ += fingerprints->values.size();
  } else if (const auto* access = std::get_if<Access>(&control.body)) {
    unanswered_.emplace_back(access->kind == Access::Kind::get, control.weight);
  }
  outgoing_.push_back(
      {.aggregator = home_,
       .message = {.job = job_, .body = std::move(control.body), .payload = control.payload}});
}

void Outbox::send_pieces() {
  const std::optional<Position> wanted = pieces_.send(credit_, executed_, calls_sent_, outgoing_);
  if (wanted && wanted != credit_wanted_) {
    credit_wanted_ = wanted;
    outgoing_.push_back({.aggregator = home_, .message = {.job = job_, .body = CreditWanted{*wanted}}});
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
  std::visit(
      Overloaded{
          [&](const HelloReply& reply) { pieces_.on_hello_reply(aggregator, reply.shared); },
          [&](const AllJoined& all) { least_staging_ = all.least_staging; },
          [&](const Release& release) { pieces_.released(aggregator, release); },
          [&](const OpenedForWriting& opened) { opened_for_writing_.emplace(opened.file, opened.executed); },
          [&](const Accepted& accepted) { accept(accepted.calls); },
          [&](const CloseFailed& failed) { close_news_.failure = failed.error; },
          [&](const Credit& credit) { credit_ = credit.limit; },
          [&](const Executed& executed) { on_executed(executed.calls); },
          [&](Outcome& outcome) { on_outcome(std::move(outcome), std::move(message.payload)); },
          [&](const Answer& answer) { on_answer(answer, std::move(message.payload)); },
          [&](const Parcel& parcel) { on_replies(aggregator, parcel, message.payload); },
          [&](const End& end) {
            if (end.error) {
              fail(*end.error);
            }
            ended_ = true;
            pieces_.drop_values();
          },
          [&](const Fault& fault) { fail(fault.error); }, [](const auto&) { unexpected("a message"); }},
      message.body);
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

void Outbox::on_outcome(Outcome outcome, Bytes payload) {
  if (outcome.bytes_to_follow > 0 || !long_payload_.empty()) {
    long_payload_.reserve(long_payload_.size() + payload.view.size() + outcome.bytes_to_follow);
    long_payload_ += payload.text();
    if (outcome.bytes_to_follow > 0) {
      return;
    }
    payload = Bytes::of(std::exchange(long_payload_, {}));
  }
  if (!closes_.empty() && closes_.front() == outcome.call) {
    accept(outcome.call + 1);  // a job that is failing accepts no more, but may still carry the close out
    end_close(outcome.error);
  }
  if (const DecompositionId id{outcome.call}; pieces_.has_route(id)) {
    pieces_.choose_route(id, outcome.subset, outgoing_);
    most_rank_elements_[id] = outcome.most_rank_elements;
    return;
  }
  bool is_failed_read = false;
  if (outcome.error) {
    is_failed_read = reads_.on_failure(outcome.call, *outcome.error);
  }
  if (!is_failed_read) {
    outcomes_[outcome.call] = {.error = std::move(outcome.error),
                               .payload = std::move(payload),
                               .lengths = std::move(outcome.lengths),
                               .stamp = outcome.stamp,
                               .syncs_per_flush = outcome.syncs_per_flush};
  }
}

void Outbox::on_answer(const Answer& answer, Bytes payload) {
  if (unanswered_.empty()) {
    unexpected("an answer");
  }
  const auto [is_get, weight] = unanswered_.front();
  unanswered_.pop_front();
  pieces_.end_access();
  in_window_ -= weight;
  if (is_get) {
    answer_ = {.error = answer.error, .payload = std::move(payload)};
  }
}

void Outbox::on_replies(std::uint32_t aggregator, const Parcel& parcel, const Bytes& payload) {
  if (parcel.kind != Parcel::Kind::replies) {
    unexpected("a parcel");
  }
  if (!parcel.staged && payload.view.empty()) {
    return;  // the job has ended, and the home will say why
  }
  reads_.on_replies(parcel, payload);
  pieces_.answered(aggregator, parcel.pieces.size());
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

std::optional<std::uint64_t> Outbox::most_rank_elements(DecompositionId id) const {
  const auto found = most_rank_elements_.find(id);
  return found == most_rank_elements_.end() ? std::nullopt : std::optional(found->second);
}

bool Outbox::drained() const {
  return control_.empty() && pieces_.empty() && !leaving_ && pieces_.delivered();
}

}  // namespace millrace::client
