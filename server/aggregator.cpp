#include "server/aggregator.hpp"

#include <algorithm>
#include <utility>

#include "proto/base/errors.hpp"
#include "proto/base/spelling.hpp"
#include "server/sequencer/access_merging.hpp"

namespace millrace::server {
namespace {

using namespace proto;

constexpr std::uint64_t most_jobs_behind = 1U << 20;  // that others have admitted, and this one not yet

double seconds(std::chrono::milliseconds time) {
  return std::chrono::duration<double>(time).count();
}

}  // namespace

Aggregator::Aggregator(const Parts& parts, Instant now)
    : parts_(parts),
      now_(now),
      watchdog_(parts.settings.storage_timeout),
      connections_(parts.host, *this, parts.settings.timeout, now),
      tree_(connections_, parts.index, parts.aggregators, parts.fan_out) {
  if (parts.index == 0) {
    sequencer_.emplace(parts.settings, parts.aggregators, now);
  }
}

void Aggregator::receive(const std::string& identity, Packet packet) {
  connections_.receive(identity, std::move(packet), now_);
}

void Aggregator::finish_step(StepResult result) {
  for (const auto& [job, file] : result.rewritten) {
    if (const auto reader = jobs_.find(job); reader != jobs_.end()) {
      reader->second.job.note_opened_for_writing(file);
    }
  }
  Job& job = jobs_.at(result.job).job;
  if (result.failed_close) {
    note_failed_close(job.model(), *result.failed_close);
  }
  if (is_local(result.job)) {
    local_jobs_.note_carried_out(result.job, result.limit.call, result.failed_close);
  } else {
    closes_.note_carried_out(result.job, result.limit.call);
  }
  job.finish_step(std::move(result));
}

void Aggregator::stop(std::chrono::milliseconds grace) {
  Message message;
  message.body.set_stop_after_ms(grace.count());
  to_sequencer(std::move(message));
}

void Aggregator::act() {
  for (bool more = true; more;) {
    more = act_once();
  }
  for (wire::AwaitCloses& answer : closes_.take_answers()) {
    Message message;
    *message.body.mutable_await_closes() = std::move(answer);
    connections_.send(message.body.await_closes().connection(), message);
  }
  connections_.flush();
}

void Aggregator::received(const Connection& from, Message message) {
  if (from.hello.role() == wire::Hello::OBSERVER) {
    from_observer(from, std::move(message));
    return;
  }
  if (from.hello.role() != wire::Hello::AGGREGATOR) {
    from_rank(from, std::move(message));
    return;
  }
  const std::optional<std::size_t> child = tree_.recognise(from);
  if (child) {
    from_child(*child, std::move(message));
  } else {
    connections_.dismiss(from.number);
  }
}

void Aggregator::from_child(std::size_t child, Message message) {
  const wire::Body& body = message.body;
  if (body.has_progress()) {
    if (const auto entry = jobs_.find(message.job); entry != jobs_.end()) {
      entry->second.child_progress[child] = from_wire(body.progress());
    }
  } else if (body.has_fault() && message.job == JobId{}) {
    failure_ = failure_.value_or(from_wire(body.fault()));
  } else if (body.has_storage_progress()) {
    report_storage_progress();
  } else if (body.has_local_report()) {
    local_reports_.from_child(child, body.local_report());
  } else if (is_local(message.job)) {
    to_first_aggregator(std::move(message));
  } else if (!body.has_hello()) {
    pass_up(std::move(message));
  }
}

void Aggregator::from_observer(const Connection& from, Message message) {
  if (message.body.has_stop_after_ms()) {
    stop_requesters_.push_back(from.number);
    to_sequencer(std::move(message));
  } else if (message.body.has_status()) {
    connections_.send(from.number, {.body = message.body, .payload = Bytes::of(parts_.host.status_json())});
  } else if (message.body.has_await_closes()) {
    message.body.mutable_await_closes()->set_connection(from.number);
    if (closes_.is_in_doubt(message.body.await_closes())) {
      to_sequencer({.body = std::move(message.body), .home = parts_.index});
    } else {
      closes_.await(message.body.await_closes());
    }
  }
}

void Aggregator::from_rank(const Connection& from, Message message) {
  if (from.hello.role() == wire::Hello::HOME && from.job == JobId{}) {
    if (message.body.has_join()) {
      message.body.mutable_join()->set_connection(from.number);
      message.job = {};
      message.home = parts_.index;
      to_sequencer(std::move(message));
    }
    return;
  }
  const auto entry = jobs_.find(from.job);
  const bool may_be_coming =
      from.job > last_admitted_ && index_of(from.job) - index_of(last_admitted_) <= most_jobs_behind;
  if (entry == jobs_.end() && may_be_coming) {
    early_[from.job].emplace_back(from, std::move(message));
  } else if (entry == jobs_.end()) {
    connections_.dismiss(from.number);
  } else if (message.body.has_hello()) {
    const bool is_new = entry->second.connections.emplace(from.hello.rank(), from.number).second;
    if (!is_new) {
      connections_.dismiss(from.number);
    }
  } else {
    entry->second.job.from_rank(from.hello.rank(), std::move(message), from.staging);
  }
}

void Aggregator::delivered(const Connection& to, JobId job) {
  if (const auto entry = jobs_.find(job); entry != jobs_.end()) {
    entry->second.job.delivered(to.hello.rank());
  }
}

void Aggregator::left(const Connection& from, const wire::Goodbye& goodbye) {
  if (from.hello.role() == wire::Hello::HOME) {
    parts_.job_history.left(from.job, from.hello.rank(), goodbye);
  }
}

void Aggregator::lost(const Connection& connection, const std::string& how) {
  const wire::Hello& hello = connection.hello;
  if (hello.role() == wire::Hello::AGGREGATOR) {
    failure_.emplace(ErrorCode::connection,
                     concat("the server is gone: aggregator ", hello.rank(), " failed: ", how));
  } else if (const auto entry = jobs_.find(connection.job); entry != jobs_.end()) {
    entry->second.job.lost(hello.rank(), how);
  }
}

void Aggregator::register_rank(const Message& message) {
  const wire::Registration& registration = message.body.registration();
  connections_.send(registration.connection(), message);
  if (registration.has_error()) {
    connections_.dismiss(registration.connection());
    return;
  }
  JobEntry& entry = jobs_.at(message.job);
  Connection* connection = connections_.find(registration.connection());
  entry.job.add_rank(registration.rank(), connection != nullptr && connection->staging);
  entry.connections[registration.rank()] = registration.connection();
  if (connection == nullptr) {
    entry.job.lost(registration.rank(), "it ended while connecting");
    return;
  }
  connection->job = message.job;
  connection->hello.set_rank(registration.rank());
}

// On aggregator 0, the sequencer is the parent.
void Aggregator::from_parent(Message message) {
  if (AccessQueue* queue = message.body.has_answer() ? queue_for(message.job, message.body.answer().rank(),
                                                                 message.home.value_or(0))
                                                     : nullptr) {
    queue->note_answer();
  }
  if (message.body.has_step()) {
    Message bare{.job = message.job};
    *bare.body.mutable_step() = without_values(message.body.step());
    tree_.send_down(bare);
  } else if (message.home != parts_.index) {
    tree_.send_down(message);
  }
  if (message.home.value_or(parts_.index) == parts_.index) {
    take_order(std::move(message));
  }
}

void Aggregator::take_order(Message message) {
  const JobId id = message.job;
  const wire::Body& body = message.body;
  if (body.has_admit()) {
    jobs_.try_emplace(id, id, body.admit(), parts_, tree_.children(), now_);
    if (!is_local(id)) {
      closes_.admit(id, body.admit().job());
      last_admitted_ = id;
      for (auto& [from, early] : std::exchange(early_[id], {})) {
        from_rank(from, std::move(early));
      }
      early_.erase(id);
    }
    parts_.job_history.admitted(id, body.admit().job());
  } else if (body.has_registration()) {
    register_rank(message);
  } else if (body.has_exit()) {
    exiting_ = true;
  } else if (body.has_stop_after_ms()) {
    local_jobs_.on(std::move(message), now_);
  } else if (body.has_local_close() || body.has_local_closes_ended() || body.has_local_closes_known()) {
    take_local_news(message);
  } else if (body.has_storage_progress()) {
    watchdog_.note_work_elsewhere(now_);
  } else if (body.has_fault()) {
    failure_ = from_wire(body.fault());
  } else if (body.has_await_closes()) {
    closes_.await(body.await_closes());
  } else if (const auto entry = jobs_.find(id); entry != jobs_.end()) {
    take_job_order(entry->second, std::move(message));
  }
}

void Aggregator::take_job_order(JobEntry& entry, Message message) {
  const JobId id = message.job;
  if (message.body.has_calls() && !is_local(id)) {
    closes_.describe(id, message.body.calls());
  } else if (message.body.has_accepted() && !is_local(id)) {
    closes_.accept(id, message.body.accepted());
  } else if (message.body.has_all_joined()) {
    if (const std::optional<Error> failure = closes_.failure_of(entry.job.model())) {
      entry.job.note_failed_close(*failure);
    }
  }
  const bool ends = message.body.has_end();
  entry.job.from_sequencer(std::move(message));
  // Acting at once queues the steps of all jobs in the sequencer's order.
  act_for(entry);
  if (ends) {
    for (const auto& [rank, connection] : entry.connections) {
      connections_.dismiss(connection);
    }
    parts_.job_history.ended(id, entry.job.progress().retired.call);
    if (!is_local(id)) {
      closes_.end(id);
    }
    jobs_.erase(id);
  }
}

void Aggregator::to_sequencer(Message message) {
  if (is_local(message.job) || message.body.join().local()) {
    local_jobs_.on(std::move(message), now_);
  } else {
    to_first_aggregator(std::move(message));
  }
}

void Aggregator::to_first_aggregator(Message message) {
  if (sequencer_ && message.body.has_local_close()) {
    local_reports_.await_hearing(message);
  }
  if (sequencer_) {
    sequencer_->on(std::move(message), now_);
  } else {
    parts_.host.send_to_parent(message);
  }
}

// The queue in which a rank's accesses wait here, or null if they pass at once. Rank 0's do, under a window
// of their own, because every put_all has one. So do the groups that have reached aggregator 0.
AccessQueue* Aggregator::queue_for(JobId id, std::uint32_t rank, std::uint32_t home) {
  const auto entry = jobs_.find(id);
  return entry == jobs_.end() || rank == 0 || (sequencer_ && home != 0) ? nullptr : &entry->second.accesses;
}

void Aggregator::pass_up(Message message) {
  const wire::Access& access = message.body.access();
  if (AccessQueue* queue =
          message.body.has_access() ? queue_for(message.job, access.rank(), access.home()) : nullptr) {
    queue->push(std::move(*message.body.mutable_access()));
  } else {
    to_sequencer(std::move(message));
  }
}

void Aggregator::act_for(JobEntry& entry) {
  for (Action& action : entry.job.take_actions()) {
    std::visit(Overloaded{[&](ToRank& to) { connections_.send(entry.connections[to.rank], to.message); },
                          [&](ToSequencer& to) { pass_up(std::move(to.message)); },
                          [&](ToHome& to) {
                            is_local(to.message.job) ? take_order(std::move(to.message))
                                                     : from_parent(std::move(to.message));
                          },
                          [&](StepInput& input) { parts_.host.queue_step(std::move(input)); }},
               action);
  }
}

// Progress goes up after all other messages of the job and of the children, so the sequencer already has the
// calls and accesses that it counts.
void Aggregator::report_progress(JobId id, JobEntry& entry) {
  Progress least = entry.job.progress();
  least.acceptable = is_local(id) ? local_jobs_.acceptable(id) : closes_.acceptable(id, entry.job.agreed());
  for (const Progress& each : entry.child_progress) {
    least = least_of(least, each);
  }
  for (wire::Access& access : entry.accesses.take_group(least)) {
    Message message{.job = id};
    *message.body.mutable_access() = std::move(access);
    to_sequencer(std::move(message));
  }
  least.ready = entry.accesses.unhindered(least.ready);
  if (entry.reported != least) {
    entry.reported = least;
    Message message{.job = id};
    to_wire(least, message.body.mutable_progress());
    to_sequencer(std::move(message));
  }
}

// Returns whether there may be more to do.
bool Aggregator::act_once() {
  for (auto& [id, entry] : jobs_) {
    act_for(entry);
    report_progress(id, entry);
  }
  const bool has_acted = act_for_local_jobs();
  if (!sequencer_) {
    return has_acted;
  }
  std::vector<Message> orders = sequencer_->take_orders(now_);
  for (Message& order : orders) {
    from_parent(std::move(order));
  }
  return has_acted || !orders.empty();
}

std::optional<std::string> Aggregator::stall_of(JobId id, const JobEntry& entry) const {
  const std::optional<std::uint32_t> absent = sequencer_ ? sequencer_->first_absent_rank(id) : std::nullopt;
  return absent ? concat("waiting for rank ", *absent, " to connect") : entry.job.stall();
}

void Aggregator::report_storage_progress() {
  const bool due = watchdog_.should_report(now_);
  if (due) {
    Message message;
    message.body.set_storage_progress(true);
    to_sequencer(std::move(message));
  }
}

void Aggregator::watch_storage() {
  const Settings& settings = parts_.settings;
  const bool worked = watchdog_.look(parts_.host.running_step(), now_);
  if (worked) {
    report_storage_progress();
  }
  const Instant since = watchdog_.last_progress();
  const auto notable = std::min(settings.timeout, settings.storage_timeout / 2);
  if (sequencer_ && now_ - since > notable && standstill_logged_ != since) {
    standstill_logged_ = since;
    parts_.host.warn(concat("waiting for storage: no aggregator has moved a byte for ", seconds(notable),
                            " s, and the server ends if that lasts ", seconds(settings.storage_timeout),
                            " s"));
  }
  if (now_ - since > settings.storage_timeout) {
    failure_.emplace(ErrorCode::storage,
                     concat("storage hangs: no aggregator has moved a byte for ",
                            seconds(settings.storage_timeout), " s, and the server ends"));
  }
}

// Each block is rounded up by a few bytes, which is not worth a warning.
void Aggregator::watch_memory() {
  constexpr std::uint64_t rounding = 64U << 10;
  if (const std::uint64_t excess = parts_.arena.most_excess(); excess > rounding && !excess_logged_) {
    excess_logged_ = true;
    parts_.host.warn(concat("aggregator ", parts_.index, " has held ", format_size(excess),
                            " more than its budget for blocks; raise --memory"));
  }
}

void Aggregator::poll() {
  const Settings& settings = parts_.settings;
  connections_.poll(now_);
  if (const auto child = tree_.absent_child(); child && now_ - started_ > settings.timeout) {
    proto::fail(ErrorCode::connection, "the server is gone: aggregator ", *child,
                " could not reach aggregator ", parts_.index);
  }
  watch_storage();
  watch_memory();
  for (auto& [id, entry] : jobs_) {
    // Searching the ranks for a late one takes time, so it is done only while the job makes no progress.
    const bool moved = entry.ready != entry.job.progress().ready;
    entry.ready = entry.job.progress().ready;
    const std::optional<std::string> stall = moved ? std::nullopt : stall_of(id, entry);
    if (!stall) {
      entry.last_moved = now_;
      entry.stall_logged = false;
    } else if (now_ - entry.last_moved > settings.timeout && !entry.stall_logged) {
      entry.stall_logged = true;
      parts_.host.warn(concat("job '", entry.job.name(), "': ", *stall));
    }
  }
}

void Aggregator::announce_end() {
  if (failure_) {
    for (const auto& [id, entry] : jobs_) {
      for (const auto& [rank, connection] : entry.connections) {
        connections_.send(connection, fault_of(id, *failure_));
        connections_.dismiss(connection);
      }
    }
    const Message fault = fault_of({}, *failure_);
    tree_.send_down(fault);
    if (!sequencer_) {
      parts_.host.send_to_parent(fault);
    }
  }
  tree_.dismiss_children();
}

void Aggregator::answer_stop_requests() {
  Message exit;
  exit.body.set_exit(true);
  for (const std::uint64_t connection : std::exchange(stop_requesters_, {})) {
    connections_.send(connection, failure_ ? fault_of({}, *failure_) : exit);
  }
  connections_.flush();
}

std::uint64_t Aggregator::block_bytes() const {
  std::uint64_t bytes = 0;
  for (const auto& [id, entry] : jobs_) {
    bytes += entry.job.block_bytes();
  }
  return bytes;
}

void Aggregator::fill_in(AggregatorStatus& status) const {
  status.memory_used_bytes = block_bytes();
  status.connections = connections_.connections();
  parts_.job_history.fill_in(status, now_);
  for (JobStatus& job : status.jobs) {
    if (const auto entry = jobs_.find(JobId{job.id}); entry != jobs_.end()) {
      job.calls = entry->second.job.progress().retired.call;
      job.stall = stall_of(entry->first, entry->second).value_or("");
      const bool stuck = !job.stall.empty() && entry->second.ready == entry->second.job.progress().ready;
      job.stall_s = stuck ? std::chrono::duration<double>(now_ - entry->second.last_moved).count() : 0;
    }
  }
}

}  // namespace millrace::server
