// One job's outbox and its links to the aggregators, as the messaging thread drives them.
#pragma once

#include <condition_variable>
#include <mutex>

#include "clientlib/core/connection/joining.hpp"
#include "clientlib/core/connection/outbox.hpp"

namespace millrace::client {

// How the model's threads and the messaging thread meet. The mutex guards the outboxes of all its jobs.
struct Signals {
  std::mutex mutex;
  std::condition_variable outbox_changed;
  std::size_t awaiting_sends = 0;  // threads whose wait may end when something is sent
  proto::WakeupEvent wakeup;       // of the messaging thread
};

// Each job has links of its own, so a link that fails or is cut off ends no other job.
class JobLinks {
 public:
  JobLinks(Joined joined, const Settings& settings, Signals& signals);

  // For any thread that holds the mutex.
  Outbox& outbox() { return outbox_; }
  bool is_broken() const { return broken_; }
  bool has_left() const { return left_ || broken_; }  // the Goodbye is acknowledged, or never will be

  // Sends at once if it is urgent or an eighth of the staging has been filled since the last send, and
  // otherwise after a short delay in which more calls can gather.
  void schedule_send(bool urgent);

  // The same, but the caller is to wake the messaging thread if this returns true. It does that best without
  // the mutex, which that thread takes first.
  [[nodiscard]] bool plan_send(bool urgent);

  // Brings `own_closes` up to date, before the model can hear of the same events.
  void pass_on_close_news();

  // For the messaging thread, without the mutex. send() appends the sockets to `items`, and returns how long
  // the thread may sleep. After receive() or send() has thrown, call break_off().
  std::chrono::milliseconds send(std::vector<zmq::pollitem_t>& items);
  void receive(std::span<const zmq::pollitem_t> items, proto::Instant now);
  void break_off(const Error& reason);

 private:
  void poll(proto::Instant now);

  Signals* signals_;
  ConnectionFactory connection_factory_;
  std::uint32_t home_;
  std::uint64_t urgent_bytes_;
  Outbox outbox_;
  std::optional<proto::Instant> send_at_;
  std::uint64_t unsent_bytes_ = 0;  // of the values that the last send left in the queue
  bool left_ = false;
  bool broken_ = false;

  // Only the messaging thread uses these.
  std::map<std::uint32_t, proto::ServerConnection> connections_;
  std::size_t first_item_ = 0;
  std::int64_t polled_interval_ = 0;
  bool received_ = false;  // something has arrived since the last send
};

}  // namespace millrace::client
