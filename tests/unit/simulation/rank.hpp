// A rank: the real outbox and staging buffer, driven as the client library's calls and its messaging thread
// drive them.
#pragma once

#include <set>

#include "clientlib/core/connection/outbox.hpp"
#include "clientlib/core/connection/staging.hpp"
#include "clientlib/core/maps.hpp"
#include "tests/unit/simulation/node.hpp"
#include "tests/unit/simulation/storage.hpp"

namespace millrace::test {

class Rank {
 public:
  enum class State : std::uint8_t { joining, running, asleep, leaving, refused, left, dead };

  Rank(Agenda& agenda, const Script& script, std::uint32_t number, std::deque<Node>& nodes, Storage& storage);

  void ping();

  // These return whether there was anything to do.
  bool wake_up();
  bool be_missed();

  State state() const { return state_; }
  bool is_gone() const { return state_ >= State::refused; }
  std::size_t operations_begun() const { return next_; }

  // What finish() gave, or the error that ended the job; none if the rank did not stay to hear it.
  const std::optional<std::string>& verdict() const { return verdict_; }

  // The syncs, closes and get_alls whose outcome it got.
  const std::set<std::uint64_t>& concluded() const { return concluded_; }

  // If it died with all of them delivered.
  std::uint64_t calls_delivered() const { return calls_delivered_; }

 private:
  using Outbox = client::Outbox;
  struct Decomposition {
    proto::DecompositionId id{};
    std::vector<client::LocalSegment> segments;
    bool whole = false;
  };
  struct Prefetch {
    std::uint64_t call;
    const Operation* operation;
    std::shared_ptr<client::ReadResult> result;
  };

  // The messaging thread.
  void connect(std::uint32_t aggregator, wire::Hello::Role role);
  void hear(std::uint32_t aggregator, proto::ReliableLink::Arrival arrival);
  void take_registration(proto::Message message);
  void dispatch();
  void let_other_job_fill_staging();
  void leave_staging();
  void end_as(State state);

  // The model. A wait is tried again until it returns true.
  void proceed();
  void wait(std::function<bool()> ready) { waits_.push_back(std::move(ready)); }
  void post(std::function<void()> change);
  void call(wire::Call request);
  void meet_fate();
  void begin(const Operation& operation);
  void decompose(const Operation& operation);
  void transfer(const Operation& operation);
  void write(const Operation& operation);
  void read(const Operation& operation);
  void prefetch(const Operation& operation);
  void take(const Operation& operation);
  std::uint32_t whole_owner(const Operation& operation) const;
  std::size_t records_of(const Operation& operation) const;
  bool try_staging(const Operation& operation, const client::LocalSegment& each, const std::string& values,
                   bool will_unpack = false);
  proto::Arena::Buffer try_room_for_values(std::size_t bytes, std::uint32_t owner);
  void await_spill();
  bool receive(client::ReadResult& result, const Operation& operation, std::string& values);
  void access(const Operation& operation);
  void settle(const Operation& operation);
  void conclude(const Operation& operation);
  bool wait_for_result(std::uint64_t call, const Operation& operation);
  std::string local_values(const Operation& operation) const;
  void finish();
  void leave(bool patiently);
  void say_goodbye(bool finished);

  Agenda& agenda_;
  const Script& script_;
  std::uint32_t number_;
  std::deque<Node>& nodes_;
  Storage& storage_;
  std::uint32_t home_;
  Fate fate_;
  client::Staging staging_;
  std::byte* staging_base_;
  int sharing_ = agenda_.dice.pick({0, 2, 4});  // so many of four connections share the staging
  bool has_other_job_ =
      agenda_.dice.one_in(3);  // in its process, which shares the staging and never gives any back
  std::vector<proto::Arena::Buffer> other_jobs_rooms_;
  bool is_staging_reused_ = false;
  std::map<std::uint32_t, Socket> lines_;
  proto::JobId job_{};
  wire::JobLimits job_limits_;
  bool home_is_shared_ = false;
  std::vector<proto::Message> early_;
  std::optional<Outbox> outbox_;
  std::deque<std::uint64_t> unanswered_;  // bytes of each put and get

  State state_ = State::joining;
  bool unnoticed_ = false;
  std::size_t next_ = 0;
  std::deque<std::function<bool()>> waits_;
  Outbox::Stamp stamp_{};                       // of the last call
  std::shared_ptr<client::ReadResult> result_;  // of the last read, until the script has taken it over
  std::uint64_t calls_made_ = 0;
  std::uint64_t calls_delivered_ = 0;
  std::map<std::size_t, Decomposition> decompositions_;
  std::map<std::size_t, proto::FileId> files_;
  std::map<std::uint64_t, const Operation*> pending_calls_;
  std::deque<Prefetch> prefetches_;
  std::optional<std::uint64_t> spill_asked_at_;  // counted in the outbox's events
  std::set<std::uint64_t> concluded_;
  std::optional<std::string> verdict_;
  Thread model_{agenda_, [this] { proceed(); }};
  Thread messaging_thread_{agenda_, [this] { dispatch(); }};
};

}  // namespace millrace::test
