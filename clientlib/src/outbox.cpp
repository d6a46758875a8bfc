#include "clientlib/src/outbox.hpp"

#include <algorithm>
#include <utility>

#include "proto/codec.hpp"
#include "proto/errors.hpp"
#include "proto/limits.hpp"

namespace millrace::client {
namespace {

using namespace proto;

constexpr std::uint64_t call_overhead = 256;  // what a decoded call takes on an aggregator
constexpr std::uint64_t map_part_bytes = 512U << 10;

[[noreturn]] void unexpected(std::string_view what) {
  proto::fail(ErrorCode::connection, "the server sent ", what, " that this rank did not expect");
}

}  // namespace

Outbox::Outbox(JobId job, std::uint32_t rank, std::uint32_t home, bool home_is_shared, const Terms& terms)
    : job_(job), rank_(rank), home_(home), window_(rank == 0 ? terms.root_window : terms.window) {
  peers_[home].shared = home_is_shared;
}

void Outbox::enqueue(Body body, std::uint64_t weight) {
  control_.push_back({std::move(body), weight});
  backlog_ += weight + sizeof(Control);
  news_ = true;
}

Outbox::Stamp Outbox::call(Request request) {
  const Stamp stamp{calls_made_++, fingerprint(request)};
  if (const auto* release = std::get_if<Free>(&request)) {
    freed_.emplace_back(stamp.call, release->decomposition);
  }
  if (rank_ == 0) {
    const std::uint64_t weight = encode(request).size() + call_overhead;
    Calls calls;
    calls.calls.push_back({stamp.fingerprint, std::move(request)});
    enqueue(std::move(calls), weight);
  } else {
    enqueue(Fingerprints{{stamp.fingerprint}}, 0);
  }
  return stamp;
}

// A map is sent whatever the window says: nothing can be carried out until all of it is there.
Outbox::Stamp Outbox::decompose(Decompose request, std::vector<Segment> segments) {
  std::vector<std::uint32_t>& owners = routes_[DecompositionId{calls_made_}].owners;
  MapPart part;
  std::uint64_t bytes = 0;
  for (Segment& segment : segments) {
    const bool last = &segment == &segments.back();
    owners.push_back(segment.owner);
    bytes += sizeof(Segment) + segment.cells.runs().size() * sizeof(Run) + segment.cells.offsets().size() * 4;
    part.segments.push_back(std::move(segment));
    if (bytes >= map_part_bytes || last) {
      enqueue(std::exchange(part, {}), 0);
      bytes = 0;
    }
  }
  return call(std::move(request));
}

void Outbox::access(Access access) {
  const std::uint64_t weight = access.values.size() + call_overhead;
  enqueue(std::move(access), weight);
}

void Outbox::stage(Staged staged) {
  pieces_.push_back(std::move(staged));
  news_ = true;
}

void Outbox::say_goodbye(bool finished, const Timesheet& timesheet) {
  outgoing_.push_back({home_, {job_, Goodbye{finished || (drained() && !failure_), timesheet}}});
  control_.clear();
  pieces_.clear();
}

bool Outbox::window_allows(const Control& next) const {
  return calls_sent_ < credit_.executed + limits::calls_ahead &&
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
  } else if (const auto* prints = std::get_if<Fingerprints>(&control.body)) {
    ++calls_sent_;
    if (auto* earlier = std::get_if<Fingerprints>(last)) {
      earlier->values.push_back(prints->values.front());
      return;
    }
  } else if (const auto* access = std::get_if<Access>(&control.body)) {
    unanswered_.emplace_back(access->kind == Access::Kind::get, control.weight);
  }
  outgoing_.push_back({home_, {job_, std::move(control.body)}});
}

bool Outbox::send_piece(Staged& staged) {
  const std::optional<bool> subset = routes_.at(staged.decomposition).subset;
  if (staged.piece.position >= credit_.limit || !subset) {
    return false;
  }
  const std::uint32_t aggregator = *subset ? home_ : staged.owner;
  Peer& peer = peers_.at(aggregator);
  if (!peer.shared) {
    return false;
  }
  Piece piece = staged.piece;
  piece.bytes = staged.reading ? 0 : piece.bytes;
  Bytes payload;
  if (!*peer.shared) {
    piece.staged_at.reset();
    payload.view = {staged.buffer.get(), piece.bytes};
  }
  outgoing_.push_back({aggregator, {job_, piece, payload}});
  peer.under_way.push_back(staged.reading ? nullptr : std::move(staged.buffer));
  if (staged.reading) {
    requested_.emplace(staged.piece.segment, std::move(staged));
  }
  return true;
}

std::vector<Outbox::Outgoing> Outbox::take_outgoing() {
  news_ = false;
  for (; !ended() && !control_.empty() && window_allows(control_.front()); control_.pop_front()) {
    send_control(std::move(control_.front()));
  }
  while (!ended() && !pieces_.empty() && send_piece(pieces_.front())) {
    pieces_.pop_front();
  }
  return std::exchange(outgoing_, {});
}

void Outbox::on(std::uint32_t aggregator, Message message) {
  ++events_;
  std::visit(Overloaded{[&](const Attached& attached) { peers_.at(aggregator).shared = attached.shared; },
                        [&](const Credit& credit) { on_credit(credit); },
                        [&](Outcome& outcome) { on_outcome(std::move(outcome), std::move(message.payload)); },
                        [&](const Answer& answer) { on_answer(answer, std::move(message.payload)); },
                        [&](const Piece& piece) { on_reply(piece, std::move(message.payload)); },
                        [&](const End& end) {
                          if (end.error) {
                            fail(*end.error);
                          }
                          ended_ = true;
                        },
                        [](const auto&) { unexpected("a message"); }},
             message.body);
}

void Outbox::on_credit(const Credit& credit) {
  credit_ = credit;
  for (; !unexecuted_.empty() && unexecuted_.front().first < credit.executed; unexecuted_.pop_front()) {
    in_window_ -= unexecuted_.front().second;
  }
  for (; !freed_.empty() && freed_.front().first < credit.executed; freed_.pop_front()) {
    routes_.erase(freed_.front().second);
  }
}

void Outbox::on_outcome(Outcome outcome, Bytes payload) {
  const auto route = routes_.find(DecompositionId{outcome.call});
  if (route == routes_.end()) {
    outcomes_[outcome.call] = {std::move(outcome.error), std::move(payload), std::move(outcome.lengths)};
    return;
  }
  route->second.subset = outcome.subset;
  for (const std::uint32_t owner : std::exchange(route->second.owners, {})) {
    if (!outcome.subset && peers_.try_emplace(owner).second) {
      outgoing_.push_back({owner, {job_, Hello{Hello::Role::data, rank_}}});
    }
  }
}

void Outbox::on_answer(const Answer& answer, Bytes payload) {
  if (unanswered_.empty()) {
    unexpected("an answer");
  }
  const auto [is_get, weight] = unanswered_.front();
  unanswered_.pop_front();
  in_window_ -= weight;
  if (is_get) {
    answer_ = {answer.error, std::move(payload)};
  }
}

void Outbox::on_reply(const Piece& piece, Bytes payload) {
  if (!piece.staged_at && piece.bytes != 0 && payload.view.empty()) {
    return;  // the job has ended, and the home will say why
  }
  auto request = requested_.extract(piece.segment);
  if (request.empty() || (piece.bytes != 0 && piece.bytes != request.mapped().piece.bytes) ||
      (!piece.staged_at && payload.view.size() != piece.bytes)) {
    unexpected("a piece");
  }
  Arena::Buffer& room = request.mapped().buffer;
  const auto values = piece.staged_at ? std::span<const std::byte>(room.get(), piece.bytes) : payload.view;
  replies_.push_back(
      {piece.segment,
       {values, std::make_shared<std::pair<Arena::Buffer, Bytes>>(std::move(room), std::move(payload))}});
}

void Outbox::delivered(std::uint32_t aggregator, std::size_t pieces) {
  auto& under_way = peers_.at(aggregator).under_way;
  under_way.erase(under_way.begin(), under_way.begin() + static_cast<std::ptrdiff_t>(pieces));
  events_ += pieces;
}

void Outbox::fail(const Error& error) {
  if (!failure_) {
    failure_ = error;
  }
}

std::optional<Outbox::Result> Outbox::take_outcome(std::uint64_t call) {
  auto outcome = outcomes_.extract(call);
  return outcome.empty() ? std::nullopt : std::optional(std::move(outcome.mapped()));
}

std::optional<Outbox::Result> Outbox::take_answer() {
  return std::exchange(answer_, std::nullopt);
}

std::vector<Outbox::Reply> Outbox::take_replies() {
  return std::exchange(replies_, {});
}

bool Outbox::drained() const {
  return control_.empty() && pieces_.empty() &&
         std::ranges::all_of(peers_, [](const auto& peer) { return peer.second.under_way.empty(); });
}

}  // namespace millrace::client
