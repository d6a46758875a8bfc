#include "clientlib/src/states.hpp"

#include <pthread.h>

#include <atomic>
#include <utility>

#include "clientlib/src/at_exit.hpp"
#include "proto/elements.hpp"
#include "proto/spelling.hpp"

namespace millrace::detail {

using client::IoThread;
using client::Outbox;
using proto::fail;

namespace {

// Rises in each forked child. Asking for the process id instead would cost a system call in every write.
std::uint64_t forks() {
  static std::atomic<std::uint64_t> count = 0;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++count; });
  return count.load(std::memory_order_relaxed);
}

}  // namespace

JobState::JobState(client::Settings options) : settings(std::move(options)), forks_at_birth_(forks()) {
  const Blocked blocked(*this);
  io_thread_ = std::make_unique<IoThread>(settings, [this] { return blocked_so_far(); });
  aggregators = io_thread_->aggregators();
  client::drain_at_exit(*io_thread_, settings.timeout);
}

JobState::~JobState() {
  leave(false);
}

IoThread& JobState::io_thread() {
  if (!io_thread_) {
    fail(ErrorCode::invalid, "rank ", settings.rank,
         " has left its job: the connection is finished or destroyed");
  }
  if (forks() != forks_at_birth_) {  // it would write into the staging that its parent is using
    fail(ErrorCode::invalid, "rank ", settings.rank,
         "'s connection does not survive fork: a child process needs a job of its own");
  }
  return *io_thread_;
}

proto::Instant::duration JobState::blocked_so_far() const {
  const auto earlier = std::chrono::duration_cast<proto::Instant::duration>(statistics.blocked);
  return depth == 0 ? earlier : earlier + (std::chrono::steady_clock::now() - entered);
}

void JobState::await_room() {
  io_thread().wait([&](const Outbox& outbox) { return outbox.backlog() <= settings.staging / 4; },
                   IoThread::Awaited::staging);
}

Outbox::Stamp JobState::call(proto::Request request) {
  if (backlog_ > settings.staging / 4) {
    await_room();
  }
  Outbox::Stamp stamp{};
  io_thread().post(IoThread::Haste::soon, [&](Outbox& outbox) {
    if (cached_reads_.count > 0) {
      outbox.call(std::exchange(cached_reads_, {}));
    }
    stamp = outbox.call(std::move(request));
    backlog_ = outbox.backlog();
  });
  return stamp;
}

void JobState::note_cached(const proto::Request& read, const std::string& variable,
                           std::optional<std::uint64_t> record) {
  if (cached_reads_.count == 0) {
    cached_reads_ = {.name = variable, .record = record};
  }
  cached_reads_.add(fingerprint(read));
}

bool JobState::is_rewritten(proto::FileId file) {
  bool rewritten = false;
  io_thread().inspect([&](const Outbox& outbox) { rewritten = outbox.rewritten().contains(file); });
  return rewritten;
}

void JobState::drop_rewritten(std::uint64_t call) {
  std::map<proto::FileId, std::uint64_t> rewritten;
  io_thread().inspect([&](const Outbox& outbox) { rewritten = outbox.rewritten(); });
  for (const auto& [file, executed] : rewritten) {
    if (executed <= call) {
      forget_reads(read_cache.drop(file));
    }
  }
}

void JobState::access(proto::Access access) {
  await_room();
  io_thread().post(IoThread::Haste::soon, [&](Outbox& outbox) { outbox.access(std::move(access)); });
}

void JobState::taint(proto::FileId file, const Error& reason) {
  io_thread().post(IoThread::Haste::soon, [&](Outbox& outbox) {
    outbox.access({.kind = proto::Access::Kind::taint, .file = file, .reason = reason});
  });
}

Outbox::Result JobState::await(std::uint64_t call) {
  std::optional<Outbox::Result> result;
  io_thread().wait([&](Outbox& outbox) { return (result = outbox.take_outcome(call)).has_value(); });
  return std::move(*result);
}

std::shared_ptr<Ticket> JobState::ticket_for(std::uint64_t call) {
  collect_tickets();
  return tickets_.emplace_back(std::make_shared<Ticket>(Ticket{call}));
}

void JobState::redeem(Ticket& ticket) {
  if (!ticket.result) {
    ticket.result = await(ticket.call);
  }
  ticket.seen = true;
}

void JobState::collect_tickets() {
  io_thread().inspect([&](Outbox& outbox) {
    for (const auto& ticket : tickets_) {
      if (!ticket->result) {
        ticket->result = outbox.take_outcome(ticket->call);
      }
      if (!ticket->result && outbox.failure()) {
        ticket->result = Outbox::Result{outbox.failure()};
      }
    }
  });
  std::erase_if(tickets_, [](const auto& ticket) {
    return ticket->seen || (ticket->result && !ticket->result->error);
  });
}

void JobState::forget_reads(const std::vector<std::uint64_t>& calls) {
  if (!calls.empty() && active()) {
    io_thread().inspect([&](Outbox& outbox) {
      for (const std::uint64_t call : calls) {
        outbox.reads().end(call);
      }
    });
  }
}

void JobState::redeem_all() {
  collect_tickets();
  std::optional<Error> failure;
  for (const std::shared_ptr<Ticket>& ticket : tickets_) {
    try {
      redeem(*ticket);
      failure = failure ? failure : ticket->result->error;
    } catch (const Error& error) {
      ticket->seen = true;
      failure = failure.value_or(error);
    }
  }
  if (failure) {
    throw Error(*failure);
  }
}

void JobState::pause() {
  io_thread().inspect([&](Outbox& outbox) { io_thread_->set_times(outbox); });
  ticket_for(call(proto::Pause{}).call);
  io_thread().post(IoThread::Haste::now, [](Outbox&) {});
}

bool JobState::resume() try {
  bool ended = false;
  io_thread().post(IoThread::Haste::soon, [](Outbox& outbox) { outbox.resume(); });
  io_thread().wait([&](const Outbox& outbox) {
    ended = outbox.ended();
    return ended || !outbox.paused();
  });
  return !ended;
} catch (const Error&) {
  return false;  // redeem_all() tells whether anything was lost
}

void JobState::finish() {
  std::optional<Error> failure;
  try {
    failure = await(call(proto::Leave{.finish = true}).call).error;
  } catch (const Error&) {
    leave(false);
    throw;
  }
  collect_tickets();
  if (!tickets_.empty()) {
    failure = tickets_.front()->result->error;
  }
  leave(true);
  if (failure) {
    throw Error(*failure);
  }
}

void JobState::leave(bool finished) noexcept {
  using namespace std::chrono_literals;
  if (io_thread_ && (forks() != forks_at_birth_ || io_thread_->is_interrupted())) {
    // A forked child has neither the thread nor the right to speak for the rank.
    [[maybe_unused]] const IoThread* const unusable = io_thread_.release();
  }
  if (!io_thread_) {
    return;
  }
  client::forget_at_exit(*io_thread_);
  // After an exception the other ranks may be waiting for this one, somewhere in the model.
  const bool hurried = finished || std::uncaught_exceptions() > exceptions_at_birth_;
  io_thread_->leave(finished,
                    hurried ? std::min<std::chrono::milliseconds>(settings.timeout, 2s) : settings.timeout);
  collect_tickets();
  read_cache.drop_all();  // its values lie in the staging
  io_thread_.reset();
}

FileState::FileState(std::shared_ptr<JobState> of, proto::FileId number, std::filesystem::path given,
                     proto::Schema known)
    : job(std::move(of)),
      id(number),
      path(std::move(given)),
      schema(std::move(known)),
      owners(id, job->aggregators, job->io_thread().job_limits().stripe_size) {}

void FileState::mark_closed() {
  open = false;
  if (read_ahead) {
    read_ahead->stop();
  }
}

Error FileState::locate(const Error& error) const {
  return proto::within(proto::concat("rank ", job->settings.rank, ", '", path.string(), "'"), error);
}

void FileState::check_open() const {
  if (!open || !job->active()) {
    fail(ErrorCode::invalid, "the file is closed");
  }
}

void FileState::check_writable() const {
  check_open();
  if (!writable) {
    fail(ErrorCode::denied, "the file is open for reading only");
  }
}

void FileState::define(const proto::Definition& definition) {
  const Blocked blocked(*job);
  local([&] {
    check_writable();
    schema.apply(definition);
  });
  job->call(proto::Define{id, definition});
}

Error FileState::range_error(proto::VariableId variable, std::size_t misfits, Type target) const {
  return locate(
      {ErrorCode::range,
       proto::concat(misfits, misfits == 1 ? " value" : " values", " of variable '", schema[variable].name,
                     "' did not fit the type ", proto::name_of(target), " and became the fill value")});
}

void FileState::note_misfits(proto::VariableId variable, std::size_t misfits) {
  if (misfits > 0 && !std::exchange(tainted, true)) {
    job->taint(id, range_error(variable, misfits, schema[variable].type));
  }
}

void check_convertible(const proto::Variable& variable, Type callers) {
  check_known(callers, Type::int8, Type::string, "type");
  if (!proto::convertible(callers, variable.type)) {
    fail(ErrorCode::invalid, "variable '", variable.name, "' holds ", proto::name_of(variable.type),
         ", which does not convert to or from ", proto::name_of(callers));
  }
}

}  // namespace millrace::detail
