#include "clientlib/core/states.hpp"

#include <pthread.h>

#include <atomic>
#include <utility>

#include "proto/base/first_failure.hpp"
#include "proto/base/spelling.hpp"
#include "proto/model/elements.hpp"
#include "proto/wire/codec.hpp"

namespace millrace::detail {

using client::Membership;
using client::Outbox;
using proto::fail;

namespace {

// A counter that rises in each forked child. Asking for the process id instead would cost a system call in
// every write.
std::uint64_t forks() {
  static std::atomic<std::uint64_t> count = 0;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++count; });
  return count.load(std::memory_order_relaxed);
}

}  // namespace

JobState::JobState(client::Settings options) : settings(std::move(options)), forks_at_start_(forks()) {
  const BlockedTimer blocked(*this, CallKind::connect);
  membership_ = std::make_unique<Membership>(settings, [this] { return blocked_so_far(); });
  aggregators = membership_->aggregators();
}

JobState::~JobState() {
  leave(false);
}

Membership& JobState::membership() {
  if (!membership_) {
    fail(ErrorCode::invalid, "rank ", settings.rank,
         " has left its job: the connection is finished or destroyed");
  }
  if (forks() != forks_at_start_) {  // a child would write into the staging that its parent is using
    fail(ErrorCode::invalid, "rank ", settings.rank,
         "'s connection does not survive fork: a child process needs a job of its own");
  }
  return *membership_;
}

client::CallTimes JobState::blocked_so_far() const {
  client::CallTimes times = call_times;
  if (depth > 0) {
    times.add(entered_by, std::chrono::steady_clock::now() - entered);
  }
  return times;
}

void JobState::await_backlog() {
  membership().wait([&](const Outbox& outbox) { return outbox.backlog() <= settings.staging / 4; },
                    Membership::Awaited::staging);
}

void JobState::send_cached_reads(Outbox& outbox) {
  if (cached_reads_.has_cached_reads()) {
    outbox.call(std::exchange(cached_reads_, {}));
  }
}

template <class... Request>
Outbox::Stamp JobState::post_call(Membership::Urgency urgency, Request&&... request) {
  if (backlog_ > settings.staging / 4) {
    await_backlog();
  }
  Outbox::Stamp stamp{};
  membership().post(urgency, [&](Outbox& outbox) {
    send_cached_reads(outbox);
    stamp = outbox.call(std::forward<Request>(request)...);
    backlog_ = outbox.backlog();
  });
  return stamp;
}

Outbox::Stamp JobState::call(wire::Call request) {
  return post_call(Membership::Urgency::soon, std::move(request));
}

Outbox::Stamp JobState::call(const wire::Transfer& transfer) {
  return post_call(transfer.has_read_as() ? Membership::Urgency::with_next : Membership::Urgency::soon,
                   transfer);
}

Outbox::Stamp JobState::call(proto::FileId file, const proto::Definition& definition) {
  return post_call(Membership::Urgency::soon, file, definition);
}

void JobState::note_cached(std::uint64_t fingerprint, const std::string& variable,
                           std::optional<std::uint64_t> record) {
  wire::CachedReads& reads = *cached_reads_.mutable_cached_reads();
  if (reads.count() == 0) {
    reads.set_name(variable);
    proto::set_record(reads, record);
  }
  proto::add_cached(reads, fingerprint);
}

void JobState::note_resident_bytes(proto::FileId file, std::uint64_t bytes) {
  (*cached_reads_.mutable_cached_reads()->mutable_resident_bytes())[index_of(file)] += bytes;
}

bool JobState::is_opened_for_writing(proto::FileId file) {
  bool opened_for_writing = false;
  membership().with_outbox(
      [&](const Outbox& outbox) { opened_for_writing = outbox.opened_for_writing().contains(file); });
  return opened_for_writing;
}

void JobState::drop_stale_reads(std::uint64_t call) {
  std::map<proto::FileId, std::uint64_t> opened_for_writing;
  membership().with_outbox([&](const Outbox& outbox) { opened_for_writing = outbox.opened_for_writing(); });
  for (const auto& [file, executed] : opened_for_writing) {
    if (executed <= call) {
      read_cache.drop(file);
      resident_files.drop(file);
    }
  }
}

void JobState::access(wire::Access access, proto::Arena::Buffer room) {
  await_backlog();
  access.set_at_home(room != nullptr);
  if (const auto offset = membership().staging().arena().offset_of(room)) {
    access.set_offset(*offset);
  }
  membership().post(room ? Membership::Urgency::now : Membership::Urgency::soon,
                    [&](Outbox& outbox) { outbox.access(std::move(access), std::move(room)); });
}

void JobState::forbid_publishing(proto::FileId file, const Error& reason) {
  wire::Access access;
  access.set_kind(wire::Access::FORBID_PUBLISHING);
  access.set_file(index_of(file));
  proto::set_error(access, reason);
  membership().post(Membership::Urgency::soon, [&](Outbox& outbox) { outbox.access(access); });
}

Outbox::Result JobState::await(std::uint64_t call) {
  std::optional<Outbox::Result> result;
  membership().wait([&](Outbox& outbox) {
    result = outbox.take_outcome(call);
    return result.has_value();
  });
  return std::move(*result);
}

std::string JobState::inspect(wire::Inspect::What what, const std::filesystem::path& path) {
  wire::Call request;
  request.mutable_inspect()->set_what(what);
  set_path(*request.mutable_inspect(), *this, path);
  const Outbox::Result result = await(call(request).call);
  if (result.error) {
    throw Error(*result.error);
  }
  return std::string(result.payload.text());
}

proto::Pooled JobState::pool(const proto::Pooled& own, bool joins_bits) {
  return end_pool(*begin_pool(own, joins_bits));
}

std::shared_ptr<PendingCall> JobState::begin_pool(const proto::Pooled& own, bool joins_bits) {
  constexpr int most_in_part = 1 << 15;
  wire::Call request;
  request.mutable_pool()->set_joins_bits(joins_bits);
  std::uint64_t number = 0;
  membership().post(Membership::Urgency::now, [&](Outbox& outbox) {
    send_cached_reads(outbox);
    for (auto entry = own.begin(); entry != own.end();) {
      wire::PoolPart part;
      for (; entry != own.end() && part.keys_size() < most_in_part; ++entry) {
        proto::add_to_part(part, *entry);
      }
      outbox.add_pool_part(std::move(part));
    }
    number = outbox.call(request).call;
  });
  return track_call(number);
}

proto::Pooled JobState::end_pool(PendingCall& pending_call) {
  wait_for_result(pending_call);
  const Outbox::Result& result = pending_call.result.value();
  if (result.error) {
    throw Error(*result.error);
  }
  proto::Pooled all;
  proto::combine(all, proto::parse<wire::PoolPart>(result.payload.text()), false);  // each key comes once
  return all;
}

void JobState::fail_job(const Error& error) {
  membership().post(Membership::Urgency::now, [&](Outbox& outbox) { outbox.report_fault(error); });
  while (true) {
    membership().wait([](const Outbox&) { return false; });
  }
}

// Collecting visits every pending call, so it is done only when their number has doubled.
std::shared_ptr<PendingCall> JobState::track_call(std::uint64_t call) {
  if (pending_calls_.size() >= 2 * pending_after_collecting_) {
    collect_results();
    pending_after_collecting_ = pending_calls_.size();
  }
  return pending_calls_.emplace_back(std::make_shared<PendingCall>(PendingCall{.call = call}));
}

void JobState::wait_for_result(PendingCall& pending_call) {
  if (!pending_call.result) {
    pending_call.result = await(pending_call.call);
  }
  pending_call.seen = true;
}

void JobState::collect_results() {
  membership().with_outbox([&](Outbox& outbox) {
    for (const auto& pending_call : pending_calls_) {
      if (!pending_call->result) {
        pending_call->result = outbox.take_outcome(pending_call->call);
      }
      if (!pending_call->result && outbox.failure()) {
        pending_call->result = Outbox::Result{.error = outbox.failure()};
      }
    }
  });
  std::erase_if(pending_calls_, [](const auto& pending_call) {
    return pending_call->seen || (pending_call->result && !pending_call->result->error);
  });
}

void JobState::wait_for_all_results() {
  collect_results();
  std::optional<Error> failure;
  for (const std::shared_ptr<PendingCall>& pending_call : pending_calls_) {
    try {
      wait_for_result(*pending_call);
      failure = failure ? failure : pending_call->result->error;
    } catch (const Error& error) {
      pending_call->seen = true;
      failure = failure.value_or(error);
    }
  }
  if (failure) {
    throw Error(*failure);
  }
}

void JobState::finish() {
  proto::FirstFailure of_streams;
  for (const std::function<void()>& close : std::exchange(before_finish, {})) {
    of_streams.guard(close);
  }
  std::optional<Error> failure;
  try {
    failure = await(call(proto::leave_call(true)).call).error;
  } catch (const Error&) {
    leave(false);
    throw;
  }
  collect_results();
  if (!pending_calls_.empty()) {
    failure = pending_calls_.front()->result->error;
  }
  leave(true);
  of_streams.rethrow();
  if (failure) {
    throw Error(*failure);
  }
}

void JobState::leave(bool finished) noexcept {
  using namespace std::chrono_literals;
  if (membership_ && (forks() != forks_at_start_ || membership_->is_interrupted())) {
    // The Membership is leaked: a forked child has no messaging thread and must not send for the rank, and a
    // signal handler may have interrupted a call that holds its lock.
    [[maybe_unused]] const Membership* const unusable = membership_.release();
  }
  if (!membership_) {
    return;
  }
  // After an exception the other ranks may be waiting for this one inside the model, so the timeout is short.
  const bool leaves_quickly = finished || std::uncaught_exceptions() > exceptions_at_start_;
  membership_->leave(finished, leaves_quickly ? std::min<std::chrono::milliseconds>(settings.timeout, 2s)
                                              : settings.timeout);
  collect_results();
  read_cache.drop_all();  // the cached values are in the staging buffer, which may be destroyed next
  resident_files.drop_all();
  membership_.reset();
  // The streams and the decompositions hold this job.
  const auto decompositions_held = std::exchange(held_by_first_rank, {});
  std::exchange(before_finish, {}).clear();
}

const Outbox::RankMaxima& DecompositionState::await_maxima() {
  if (!maxima) {
    job->membership().wait([&](const Outbox& outbox) {
      maxima = outbox.rank_maxima(id);
      return maxima.has_value();
    });
  }
  return maxima.value();
}

FileState::FileState(std::shared_ptr<JobState> of, proto::FileId number, std::filesystem::path given,
                     proto::Schema known)
    : job(std::move(of)),
      id(number),
      path(std::move(given)),
      schema(std::move(known)),
      owners(id, job->aggregators, job->membership().job_limits().stripe_size()) {}

void FileState::mark_closed() {
  open = false;
  job->resident_files.drop(id);
  if (prefetcher) {
    prefetcher->stop();
  }
}

void FileState::take_up_stored_chunks() {
  job->wait_for_result(*opening);
  if (opening->result->error) {
    throw Error(*opening->result->error);
  }
  const proto::Schema stored = proto::decode_schema(opening->result->payload.text());
  for (const proto::Variable& variable : stored.variables()) {
    stored_chunks.push_back(variable.encoding.chunks);
  }
  opening.reset();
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
  const BlockedTimer blocked(*job, CallKind::define);
  with_error_context([&] {
    check_writable();
    schema.apply(definition);
  });
  has_renamed = has_renamed || std::holds_alternative<proto::RenameDimension>(definition) ||
                std::holds_alternative<proto::RenameVariable>(definition);
  job->call(id, definition);
}

Error FileState::range_error(proto::VariableId variable, std::size_t out_of_range, Type target) const {
  return locate(
      {ErrorCode::range, proto::concat(out_of_range, out_of_range == 1 ? " value" : " values",
                                       " of variable '", schema[variable].name, "' did not fit the type ",
                                       proto::name_of(target), " and became the fill value")});
}

void FileState::note_out_of_range(proto::VariableId variable, std::size_t out_of_range) {
  if (out_of_range > 0 && !publishing_forbidden) {
    publishing_forbidden = true;
    job->forbid_publishing(id, range_error(variable, out_of_range, schema[variable].type));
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
