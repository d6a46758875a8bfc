#include "clientlib/core/connection/job_links.hpp"

#include "clientlib/core/connection/own_closes.hpp"

namespace millrace::client {

using namespace proto;

JobLinks::JobLinks(Joined joined, const Settings& settings, Signals& signals)
    : signals_(&signals),
      connection_factory_(std::move(joined.connection_factory)),
      home_(joined.home),
      urgent_bytes_(settings.staging / 8),
      outbox_(joined.job, settings.rank, joined.home, joined.shared, joined.job_limits, settings.staging) {
  connections_.emplace(home_, std::move(joined.home_connection));
  for (Message& message : joined.early_messages) {
    outbox_.on(home_, std::move(message));
  }
  pass_on_close_news();
}

void JobLinks::schedule_send(bool urgent) {
  const bool is_news = plan_send(urgent);
  if (is_news) {
    signals_->wakeup.notify();
  }
}

bool JobLinks::plan_send(bool urgent) {
  constexpr std::chrono::milliseconds gathering_delay(20);
  const bool at_once = urgent || outbox_.pieces().bytes() >= unsent_bytes_ + urgent_bytes_;
  const bool is_news = at_once ? send_at_ != Instant() : !send_at_;
  if (is_news) {
    send_at_ = at_once ? Instant() : Instant::clock::now() + gathering_delay;
  }
  return is_news;
}

void JobLinks::pass_on_close_news() {
  const Outbox::CloseNews news = outbox_.take_close_news();
  if (news.failure) {
    own_closes.note_failure(*news.failure);
  }
  own_closes.note_accepted(news.accepted);
  own_closes.note_ended(news.ended);
}

std::chrono::milliseconds JobLinks::send(std::vector<zmq::pollitem_t>& items) {
  const ServerConnection& home = connections_.at(home_);
  const Instant now = Instant::clock::now();
  std::vector<Outgoing> outgoing;
  std::unique_lock lock(signals_->mutex);
  if (received_ || !send_at_ || *send_at_ <= now) {
    received_ = false;
    outgoing = outbox_.take_outgoing();
    unsent_bytes_ = outbox_.pieces().bytes();
    send_at_.reset();
  }
  const auto sleep =
      send_at_ ? std::chrono::ceil<std::chrono::milliseconds>(*send_at_ - now) : home.interval();
  const bool leaves = !left_ && outbox_.said_goodbye() && outgoing.empty() && !send_at_ && home.settled();
  left_ = left_ || leaves;
  const bool is_awaited = leaves || (!outgoing.empty() && signals_->awaiting_sends > 0);
  lock.unlock();
  if (is_awaited) {
    signals_->outbox_changed.notify_all();
  }
  for (const auto& [aggregator, message] : outgoing) {
    if (message.body.has_hello()) {
      connections_.emplace(aggregator, connection_factory_.open(aggregator, wire::Hello::DATA, message.job));
    } else {
      connections_.at(aggregator).send(message);
    }
  }
  for (auto& [aggregator, connection] : connections_) {
    connection.flush();
  }
  first_item_ = items.size();  // only now, when nothing can throw and close the sockets
  for (auto& [aggregator, connection] : connections_) {
    items.push_back(connection.item());
  }
  return sleep;
}

void JobLinks::receive(std::span<const zmq::pollitem_t> items, Instant now) {
  std::size_t item = first_item_;
  for (auto& [aggregator, connection] : connections_) {
    const bool is_readable = items[item++].revents != 0;
    if (!is_readable) {
      continue;
    }
    ReliableLink::Arrival arrival = connection.receive(now);
    received_ = received_ || !arrival.messages.empty() || !arrival.delivered.empty();
    const std::lock_guard lock(signals_->mutex);
    outbox_.delivered(aggregator, arrival.delivered.size());
    for (Message& message : arrival.messages) {
      outbox_.on(aggregator, std::move(message));
    }
    pass_on_close_news();
  }
  if (received_) {
    signals_->outbox_changed.notify_all();
  }
  // The intervals begin at the same instants for all jobs, so that idle jobs wake the thread together.
  const std::int64_t interval = now.time_since_epoch() / connections_.at(home_).interval();
  if (interval != polled_interval_) {
    polled_interval_ = interval;
    poll(now);
  }
}

// Checks that the aggregators are alive: the home, and those that owe this rank a reply or a release.
void JobLinks::poll(Instant now) {
  for (auto& [aggregator, connection] : connections_) {
    std::unique_lock lock(signals_->mutex);
    const bool awaited = outbox_.pieces().awaits(aggregator);
    const bool ended = outbox_.ended();
    lock.unlock();
    if (aggregator == home_ || !ended) {
      connection.poll(now, !ended && (aggregator == home_ || awaited));
    }
  }
}

void JobLinks::break_off(const Error& reason) {
  connections_.clear();
  const std::lock_guard lock(signals_->mutex);
  broken_ = true;
  outbox_.fail(reason);
  pass_on_close_news();
  signals_->outbox_changed.notify_all();
}

}  // namespace millrace::client
