#include "tests/unit/simulation/rank.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "proto/base/hashing.hpp"
#include "proto/model/elements.hpp"
#include "tests/unit/messages.hpp"

namespace millrace::test {
namespace {

using namespace proto;
using Kind = Operation::Kind;

class StagingView : public server::SharedStaging {
 public:
  StagingView(std::span<std::byte> memory, const bool& is_reused) : memory_(memory), is_reused_(&is_reused) {}

  std::byte* use(Range bytes) override {
    require(bytes.end <= memory_.size(), "a piece lies outside its staging buffer");
    require(!*is_reused_, "an aggregator uses staging that another job has been given");
    return &memory_[bytes.begin];
  }
  void done_with(Range /*bytes*/) override {}

 private:
  std::span<std::byte> memory_;
  const bool* is_reused_;
};

}  // namespace

Rank::Rank(Agenda& agenda, const Script& script, std::uint32_t number, std::deque<Node>& nodes,
           Storage& storage)
    : agenda_(agenda),
      script_(script),
      number_(number),
      nodes_(nodes),
      storage_(storage),
      home_(agenda.dice.below(nodes.size())),
      fate_(script.fates[number]),
      staging_(agenda.dice.pick({256, 1024, 4096, 32768}), Arena::Sharing::none),
      staging_base_(staging_.arena().try_allocate(1).get()) {
  connect(home_, wire::Hello::HOME);
  Message join = join_message(script.name, number, script.ranks, staging_.arena().capacity());
  join.body.mutable_join()->set_model(hash_of_bytes(script.model.empty() ? script.name : script.model));
  lines_.at(home_).link.send(join);
  agenda.after(agenda.dice.below(agenda.dice.pick({10, 1000, 100000})), [this] {
    messaging_thread_.wake();
    meet_fate();
  });
  if (has_other_job_) {
    agenda.after(agenda.dice.below(agenda.dice.pick({10, 10000})), [this] { let_other_job_fill_staging(); });
  }
}

void Rank::connect(std::uint32_t aggregator, wire::Hello::Role role) {
  const auto listener = [this, aggregator](ReliableLink::Arrival arrival) {
    hear(aggregator, std::move(arrival));
  };
  const auto view = std::make_shared<StagingView>(std::span(staging_base_, staging_.arena().capacity()),
                                                  is_staging_reused_);
  const bool shares = agenda_.dice.below(4) < sharing_;
  lines_.try_emplace(aggregator, agenda_, nodes_[aggregator], hello_of(role, number_, job_),
                     shares ? view : nullptr, listener);
}

void Rank::hear(std::uint32_t aggregator, ReliableLink::Arrival arrival) {
  if (outbox_) {
    outbox_->delivered(aggregator, arrival.delivered.size());
  }
  for (Message& message : arrival.messages) {
    if (message.body.has_answer() && !unanswered_.empty()) {
      unanswered_.pop_front();
    } else if (message.body.has_parcel()) {
      ++agenda_.tally[message.body.parcel().staged() ? "replies through staging" : "replies through sockets"];
    }
    if (outbox_) {
      outbox_->on(aggregator, std::move(message));
    } else {
      take_registration(std::move(message));
    }
  }
  messaging_thread_.wake();
  model_.wake();
}

void Rank::take_registration(Message message) {
  if (message.body.has_hello_reply()) {
    home_is_shared_ = message.body.hello_reply();
  } else if (!message.body.has_registration()) {
    early_.push_back(std::move(message));
  } else if (message.body.registration().has_error()) {
    ++agenda_.tally["ranks refused"];
    end_as(State::refused);
  } else {
    job_ = message.job;
    job_limits_ = message.body.registration().job_limits();
    outbox_.emplace(job_, number_, home_, home_is_shared_, job_limits_, staging_.arena().capacity());
    for (Message& each : early_) {
      outbox_->on(home_, std::move(each));
    }
    state_ = State::running;
  }
}

void Rank::dispatch() {
  if (is_gone()) {
    return;
  }
  const auto outgoing = outbox_ ? outbox_->take_outgoing() : std::vector<client::Outgoing>();
  for (const auto& [aggregator, message] : outgoing) {
    if (message.body.has_hello()) {
      connect(aggregator, message.body.hello().role());
      continue;
    }
    if (message.body.has_access()) {
      unanswered_.push_back(message.body.access().values().size() + message.payload.view.size());
      require(std::reduce(unanswered_.begin(), unanswered_.end()) <=
                  (number_ == 0 ? job_limits_.root_window() : job_limits_.window()),
              "puts exceed their window");
    } else if (message.body.has_parcel()) {
      const wire::Parcel& parcel = message.body.parcel();
      agenda_.tally["reports of full staging"] += parcel.kind() == wire::Parcel::CROWDED ? 1 : 0;
      agenda_.tally["spills"] += parcel.kind() == wire::Parcel::SPILL ? 1 : 0;
      agenda_.tally[parcel.staged() ? "pieces through staging" : "pieces through sockets"] +=
          parcel.pieces_size() / numbers_per_piece;
    }
    lines_.at(aggregator).link.send(message);
  }
  for (auto& [aggregator, line] : lines_) {
    line.flush();
  }
  if (!outgoing.empty()) {
    model_.wake();
  } else if (state_ == State::leaving && lines_.at(home_).link.settled()) {
    leave_staging();
  }
}

// The other job takes all the room that is free, for good.
void Rank::let_other_job_fill_staging() {
  while (Arena::Buffer room = staging_.arena().try_allocate(1)) {
    other_jobs_rooms_.push_back(std::move(room));
  }
}

// The other job overwrites this one's room as soon as that is no longer lent.
void Rank::leave_staging() {
  if (has_other_job_ && outbox_->lends_staging()) {
    return;
  }
  if (has_other_job_) {
    is_staging_reused_ = true;
    std::memset(staging_base_, '!', staging_.arena().capacity());
  }
  end_as(State::left);
}

void Rank::ping() {
  const bool ended = outbox_ && outbox_->ended();
  for (auto& [aggregator, line] : lines_) {
    const bool watched = !ended && (aggregator == home_ || outbox_->pieces().awaits(aggregator));
    if (ended && aggregator != home_) {
      continue;
    }
    if (!watched) {
      line.link.confirm();
    }
    if (watched || !line.link.settled()) {
      line.link.ping();
    }
  }
  messaging_thread_.wake();
}

void Rank::end_as(State state) {
  if (is_gone()) {
    return;
  }
  state_ = state;
  for (auto& [aggregator, line] : lines_) {
    line.close();
  }
  unnoticed_ = state == State::dead;
  agenda_.tally["deaths"] += unnoticed_ ? 1 : 0;
}

bool Rank::be_missed() {
  if (unnoticed_) {
    lines_.at(home_).be_missed();
  }
  return std::exchange(unnoticed_, false);
}

bool Rank::wake_up() {
  if (state_ != State::asleep) {
    return false;
  }
  ++agenda_.tally["stalls"];
  state_ = State::running;
  model_.wake();
  return true;
}

void Rank::proceed() {
  if (state_ != State::running) {
    return;
  }
  if (waits_.empty()) {
    meet_fate();
  }
  if (waits_.empty() && next_ < script_.operations.size()) {
    begin(script_.operations[next_++]);
  } else if (waits_.empty()) {
    finish();
  }
  if (waits_.empty() || waits_.front()()) {
    waits_.erase(waits_.begin(), waits_.begin() + (waits_.empty() ? 0 : 1));
    model_.wake();
  } else if (const auto& failure = outbox_->failure()) {
    verdict_ = failure->what();
    say_goodbye(false);
  }
  if (outbox_->has_unsent()) {
    messaging_thread_.wake();
  }
}

void Rank::post(std::function<void()> change) {
  wait([this, change = std::move(change)] {
    const bool may = !outbox_->failure() && outbox_->backlog() <= staging_.arena().capacity() / 4;
    if (may) {
      change();
    }
    return may;
  });
}

void Rank::call(wire::Call request) {
  post([this, request = std::move(request)] {
    stamp_ = outbox_->call(request);
    if (number_ == 0 &&
        ((request.has_transfer() && !request.transfer().has_read_as()) || request.has_file_action())) {
      storage_.note_made(script_, stamp_.call);
    }
    ++calls_made_;
  });
}

void Rank::meet_fate() {
  if (fate_.at != next_ || (!outbox_ && fate_.kind != Fate::Kind::is_killed) || !waits_.empty()) {
    return;
  }
  const bool transfers =
      next_ < script_.operations.size() &&
      (script_.operations[next_].kind == Kind::write || script_.operations[next_].kind == Kind::read);
  if (fate_.kind == Fate::Kind::strays && transfers) {
    return;  // by naming another record
  }
  switch (std::exchange(fate_.kind, Fate::Kind::none)) {
    case Fate::Kind::sleeps:
      return post([this] { state_ = State::asleep; });
    case Fate::Kind::is_killed:
      return agenda_.after(agenda_.dice.below(agenda_.dice.pick({20, 500, 10000})), [this] {
        end_as(State::dead);
        agenda_.after(agenda_.dice.below(20000), [this] { be_missed(); });
      });
    case Fate::Kind::dies_drained:
      return wait([this] {
        if (outbox_->drained() && !outbox_->pieces().awaits_replies() && lines_.at(home_).link.settled()) {
          calls_delivered_ = calls_made_;
          end_as(State::dead);
        } else if (outbox_->pieces().empty()) {
          for (auto& [aggregator, line] : lines_) {
            if (!line.link.settled()) {
              line.link.ping();
            }
          }
          messaging_thread_.wake();
        }
        return is_gone();
      });
    case Fate::Kind::leaves:
      return leave(agenda_.dice.one_in(2));
    case Fate::Kind::strays:
      return call(attribute_call({}, "stray", ""));
    case Fate::Kind::none:
      return;
  }
}

void Rank::begin(const Operation& operation) {
  const FileId file = files_[operation.file];
  wire::Call request;
  switch (operation.kind) {
    case Kind::decompose:
      return decompose(operation);
    case Kind::free:
      request.set_free_decomposition(index_of(decompositions_.at(operation.map).id));
      return call(request);
    case Kind::create:
      files_[operation.file] = FileId{calls_made_};
      return call(create_call("/history.nc"));
    case Kind::define:
      return call(attribute_call(file, "history", operation.values));
    case Kind::write:
      return write(operation);
    case Kind::read:
      return read(operation);
    case Kind::prefetch:
      return prefetch(operation);
    case Kind::take:
      return take(operation);
    case Kind::put:
    case Kind::get:
      return access(operation);
    case Kind::get_all:
      request.mutable_get_all()->set_file(index_of(file));
      request.mutable_get_all()->set_variable(operation.variable);
      call(request);
      return conclude(operation);
    case Kind::sync:
    case Kind::close:
      return settle(operation);
  }
}

void Rank::settle(const Operation& operation) {
  call(call_of(files_.at(operation.file),
               operation.kind == Kind::sync ? wire::FileAction::SYNC : wire::FileAction::CLOSE,
               operation.background));
  if (operation.background) {
    wait([this, &operation] {
      pending_calls_[stamp_.call] = &operation;
      if (outbox_->is_accepted(stamp_.call)) {
        storage_.note_accepted(script_, stamp_.call + 1);
      }
      return outbox_->is_accepted(stamp_.call);
    });
  }
  conclude(operation);
}

void Rank::decompose(const Operation& operation) {
  post([this, &operation] {
    const Map& map = script_.maps[operation.map];
    Decomposition& own = decompositions_[operation.map];
    own.whole = map.prefers_whole &&
                travels_whole(element_count(map.shape), script_.ranks, job_limits_.round_elements());
    own.segments = client::cut(client::local_cells_of(map.shape, map.indices[number_]).stretches,
                               Shares(map.shape, own.whole ? 1 : nodes_.size(), job_limits_.round_elements()),
                               staging_.piece_elements());
    std::vector<Segment> segments;
    for (const client::LocalSegment& each : own.segments) {
      segments.push_back(each.segment);
    }
    own.id = DecompositionId{
        outbox_->decompose(decompose_request(map.shape, map.rearranger, own.whole), segments, nodes_.size())
            .call};
    ++calls_made_;
  });
}

std::string Rank::local_values(const Operation& operation) const {
  const std::size_t width = size_of(operation.type);
  std::string values;
  for (const std::int64_t index : script_.maps[operation.map].indices[number_]) {
    index < 0 ? values.append(width, '?') : values.append(operation.values, index * width, width);
  }
  return values;
}

std::uint32_t Rank::whole_owner(const Operation& operation) const {
  return decompositions_.at(operation.map).whole ? operation.owner % owners_of_whole_records(nodes_.size())
                                                 : 0;
}

// A prefetch may read its record twice over, as it would read two.
std::size_t Rank::records_of(const Operation& operation) const {
  const bool may = operation.kind == Kind::prefetch && decompositions_.at(operation.map).whole &&
                   2 * element_count(script_.maps[operation.map].shape) <= job_limits_.round_elements() &&
                   !script_.maps[operation.map].has_halos;
  return may ? 2 : 1;
}

void Rank::transfer(const Operation& operation) {
  const bool strays = fate_.kind == Fate::Kind::strays && fate_.at + 1 == next_;
  wire::Transfer request = transfer_request(operation.type, operation.kind != Kind::write);
  request.set_file(index_of(files_.at(operation.file)));
  request.set_variable(operation.variable);
  request.set_record(operation.record + (strays ? 9 : 0));
  request.set_decomposition(index_of(decompositions_.at(operation.map).id));
  request.set_name("T");
  request.set_owner(whole_owner(operation));
  request.set_ahead(operation.kind == Kind::prefetch);
  while (records_in(request) < records_of(operation)) {
    request.add_further(operation.variable);
    request.add_further(operation.record);
  }
  call(call_of(request));
  if (operation.kind != Kind::write) {
    wait([this, &operation] {
      result_ = outbox_->reads().expect(stamp_.call, decompositions_.at(operation.map).segments.size());
      return true;
    });
  }
}

// The product asks again and again while it waits. Here it is enough to ask once after each event.
void Rank::await_spill() {
  ++agenda_.tally["waits for staging"];
  outbox_->note_staging_full();
  if (std::exchange(spill_asked_at_, outbox_->events()) != outbox_->events()) {
    agenda_.after(agenda_.dice.below(agenda_.dice.pick({10, 5000})), [this] {
      outbox_->ask_spill();
      messaging_thread_.wake();
    });
  }
}

// For a write or a put, as Membership::await_room() finds it.
Arena::Buffer Rank::try_room_for_values(std::size_t bytes, std::uint32_t owner) {
  Arena::Buffer room = staging_.try_room(bytes, owner);
  if (!room && has_other_job_) {
    outbox_->note_staging_full();
    room = outbox_->try_room_outside_staging(bytes);
    agenda_.tally["rooms outside staging"] += room ? 1 : 0;
  }
  return room;
}

// As in Fetch::request(), a piece of a read is requested without room if waiting would bring none.
bool Rank::try_staging(const Operation& operation, const client::LocalSegment& each,
                       const std::string& values, bool will_unpack) {
  const std::size_t width = size_of(operation.type);
  const auto bytes = static_cast<std::uint32_t>(each.local.size() * width * records_of(operation));
  const bool writes = operation.kind == Kind::write;
  const std::uint32_t owner = each.segment.owner;
  Arena::Buffer buffer = writes                         ? try_room_for_values(bytes, owner)
                         : operation.kind == Kind::read ? staging_.try_room(bytes, owner)
                                                        : staging_.try_cache_room(bytes, owner);
  if (outbox_->failure() || (!buffer && (writes || will_unpack || outbox_->pieces().holds_values()))) {
    await_spill();
    return false;
  }
  spill_asked_at_.reset();
  agenda_.tally["requests without room"] += buffer ? 0 : 1;
  if (writes) {
    each.local.gather(reinterpret_cast<const std::byte*>(values.data()), buffer.get(), width);
  }
  const auto offset = staging_.arena().offset_of(buffer);
  const Piece piece{.position = {.call = stamp_.call, .round = each.segment.round},
                    .fingerprint = stamp_.fingerprint,
                    .segment = each.segment.index,
                    .bytes = bytes,
                    .offset = offset.value_or(0)};
  const Decomposition& map = decompositions_.at(operation.map);
  outbox_->stage({.piece = piece,
                  .decomposition = map.id,
                  .owner = map.whole ? whole_owner(operation) : owner,
                  .reading = !writes,
                  .buffer = std::move(buffer),
                  .in_staging = offset.has_value()});
  return true;
}

void Rank::write(const Operation& operation) {
  transfer(operation);
  const auto values = std::make_shared<std::string>(local_values(operation));
  for (const client::LocalSegment& each : decompositions_.at(operation.map).segments) {
    wait([this, &operation, &each, values] { return try_staging(operation, each, *values); });
  }
}

// Returns whether the read is over.
bool Rank::receive(client::ReadResult& result, const Operation& operation, std::string& values) {
  for (const client::ReadResult::Reply& reply : std::exchange(result.replies, {})) {
    if (!reply.values.view.empty()) {
      decompositions_.at(operation.map)
          .segments.at(reply.segment)
          .local.scatter(reply.values.view.last(reply.values.view.size() / records_of(operation)).data(),
                         bytes_of(values), size_of(operation.type));
    }
  }
  if (!result.over) {
    return false;
  }
  require(result.failure.has_value() == operation.fails, "a read of rank ", number_,
          " has the wrong outcome");
  require(operation.fails || values == local_values(operation), "rank ", number_,
          " reads wrong bytes of variable ", operation.variable);
  return true;
}

void Rank::read(const Operation& operation) {
  transfer(operation);
  const auto& segments = decompositions_.at(operation.map).segments;
  std::string values(local_values(operation).size(), '?');
  wait([this, &operation, &segments, values, asked = 0UL, unpacked = 0UL]() mutable {
    unpacked += result_->replies.size();
    if (receive(*result_, operation, values)) {
      result_.reset();
      return true;
    }
    while (asked < segments.size() && try_staging(operation, segments[asked], values, unpacked < asked)) {
      ++asked;
    }
    return false;
  });
}

void Rank::prefetch(const Operation& operation) {
  transfer(operation);
  for (const client::LocalSegment& each : decompositions_.at(operation.map).segments) {
    wait([this, &operation, &each] { return try_staging(operation, each, {}); });
  }
  post([this, &operation] {
    prefetches_.push_back({.call = stamp_.call, .operation = &operation, .result = std::move(result_)});
  });
}

void Rank::take(const Operation& operation) {
  const auto [number, prefetch, result] = prefetches_.front();
  prefetches_.pop_front();
  if (operation.waits) {
    wait([this, result = result, prefetch = prefetch,
          values = std::string(local_values(*prefetch).size(), '?')]() mutable {
      return receive(*result, *prefetch, values);
    });
  }
  wire::Call request;
  request.mutable_cached_reads()->set_fingerprints(number);
  request.mutable_cached_reads()->set_name("T");
  call(request);
}

void Rank::access(const Operation& operation) {
  if (operation.rank != number_) {
    return;
  }
  const bool puts = operation.kind == Kind::put;
  const std::uint64_t bytes = operation.values.size();
  const bool tries_home = bytes > 0 && bytes <= staging_.arena().capacity() / 4 &&
                          (puts || home_is_shared_) && agenda_.dice.one_in(2);
  const auto room = std::make_shared<Arena::Buffer>();
  if (tries_home && !puts) {
    *room = staging_.try_room(bytes, 0);  // without room it is an ordinary get
  } else if (tries_home) {
    wait([this, room, bytes] {
      *room = try_room_for_values(bytes, 0);
      *room ? spill_asked_at_.reset() : await_spill();
      return *room != nullptr;
    });
  }
  post([this, &operation, puts, room, bytes] {
    const bool at_home = *room != nullptr;
    const auto offset = staging_.arena().offset_of(*room);
    wire::Access access;
    access.set_kind(puts ? wire::Access::PUT : wire::Access::GET);
    access.set_file(index_of(files_.at(operation.file)));
    access.set_variable(operation.variable);
    access.set_values(puts && !at_home ? operation.values : "");
    access.set_at_home(at_home);
    access.set_bytes(bytes);
    if (offset) {
      access.set_offset(*offset);
    }
    if (at_home) {
      std::memcpy(room->get(), puts ? operation.values.data() : std::string(bytes, '?').data(), bytes);
    }
    outbox_->access(std::move(access), *room);
    ++agenda_.tally[puts ? "puts" : "gets"];
    agenda_.tally[offset && home_is_shared_ ? "accesses at home, in shared staging"
                                            : "accesses at home, as payloads"] += at_home ? 1 : 0;
  });
  if (!puts) {
    wait([this, &operation, room, bytes] {
      const auto answer = outbox_->take_answer();
      require(!answer ||
                  (*room ? Bytes{.view = {room->get(), bytes}} : answer->payload).text() == operation.values,
              "a get does not see its rank's last put");
      return answer.has_value();
    });
  }
}

void Rank::conclude(const Operation& operation) {
  wait([this, &operation] {
    pending_calls_[stamp_.call] = &operation;
    return !operation.waits || wait_for_result(stamp_.call, operation);
  });
}

bool Rank::wait_for_result(std::uint64_t call, const Operation& operation) {
  const auto result = outbox_->take_outcome(call);
  if (!result) {
    return false;
  }
  require(result->error.has_value() == operation.fails, "call ", call, " has the wrong outcome");
  require(operation.kind != Kind::get_all || result->payload.text() == operation.values,
          "a get_all misses a put");
  concluded_.insert(call);
  return true;
}

void Rank::finish() {
  if (!script_.finishes) {
    leave(true);
    return;
  }
  call(leave_call(true));
  wait([this] {
    const bool finished = outbox_->take_outcome(stamp_.call).has_value();
    if (finished) {
      verdict_ = "";
      say_goodbye(true);
    }
    return finished;
  });
}

void Rank::leave(bool patiently) {
  if (!outbox_->ended()) {
    outbox_->call(leave_call(false));
  }
  wait([this, patiently] {
    const bool ready = !patiently || outbox_->ended() || outbox_->drained();
    if (ready) {
      say_goodbye(false);
    }
    return ready;
  });
}

void Rank::say_goodbye(bool finished) {
  for (const auto& [call, operation] : pending_calls_) {
    wait_for_result(call, *operation);
  }
  outbox_->say_goodbye(finished, {}, {});
  state_ = State::leaving;
  messaging_thread_.wake();
}

}  // namespace millrace::test
