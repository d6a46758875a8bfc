#include "clientlib/guard/background.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "clientlib/core/connection/own_closes.hpp"
#include "clientlib/core/internal.hpp"
#include "clientlib/core/possible_changes.hpp"
#include "clientlib/core/states.hpp"
#include "clientlib/guard/guard.hpp"
#include "proto/base/printable.hpp"
#include "proto/paths/name_cache.hpp"

namespace millrace::detail {
namespace {

using How = wire::FileAction::How;

constinit std::atomic<bool> waits_at_exit = false;

// The GNU C library lets a handler call exit(). The remaining handlers then run, and see the new status.
void finish_at_exit(int status, void* process) {
  waits_at_exit = false;
  if (reinterpret_cast<std::intptr_t>(process) != getpid()) {
    return;
  }
  client::own_closes.wait();
  if (const Error* failure = client::own_closes.failure(); failure != nullptr && status == EXIT_SUCCESS) {
    proto::print_message(proto::concat("not all output was stored: ", failure->what()));
    std::exit(EXIT_FAILURE);
  }
}

// A later exit handler of the model may close a file too, and so registers this one again.
void wait_at_exit() {
  const bool is_registered = waits_at_exit.exchange(true);
  if (!is_registered) {
    on_exit(finish_at_exit, reinterpret_cast<void*>(std::intptr_t{getpid()}));
  }
}

// Every rank comes here for every file, so the file system is asked once for each directory.
void renew_where_cached(JobState& job, const std::filesystem::path& path) {
  constexpr std::size_t most_directories = 64;
  if (job.caching_directories.size() > most_directories) {
    job.caching_directories.clear();
  }
  std::error_code ignored;
  const auto [directory, is_new] = job.caching_directories.try_emplace(absolute(path, ignored).parent_path());
  if (is_new) {
    directory->second = proto::keeps_names_for_a_time(directory->first);
  }
  if (directory->second) {
    Guard::renew_at_next_look(path);
  }
}

void await_acceptance(JobState& job, std::uint64_t call) {
  job.membership().wait([&](const client::Outbox& outbox) { return outbox.is_accepted(call); });
}

std::shared_ptr<PendingCall> start_in_background(FileState& file, How how) {
  JobState& job = *file.job;
  const BlockedTimer blocked(job, how == wire::FileAction::SYNC ? CallKind::sync : CallKind::close);
  file.with_error_context([&] { file.check_writable(); });
  if (how == wire::FileAction::CLOSE) {
    file.mark_closed();
  }
  wait_at_exit();
  const std::uint64_t call = job.call(proto::call_of(file.id, how, true)).call;
  std::shared_ptr<PendingCall> pending_call = job.track_call(call);
  await_acceptance(job, call);
  renew_where_cached(job, file.path);
  return pending_call;
}

std::uint64_t changes_of(const std::filesystem::path& path) {
  return client::possible_changes(proto::name_hash(path.c_str()));
}

// Whether the server will find just these definitions, in this order. Rounding adds an attribute, and groups
// and renaming can change the order of a netCDF-4 file.
bool is_stored_as_known(const FileState& file) {
  const auto is_rounded = [](const proto::Variable& variable) { return variable.encoding.keep_bits != 0; };
  return !file.has_renamed && file.schema.groups().size() == 1 &&
         std::ranges::none_of(file.schema.variables(), is_rounded);
}

// Every variable of a stored file counts as written.
proto::Schema as_opened(const proto::Schema& closed) {
  std::vector<proto::Variable> variables = closed.variables();
  for (proto::Variable& variable : variables) {
    variable.written = true;
  }
  return {closed.format(), closed.groups(), closed.dimensions(), std::move(variables)};
}

// While its close is pending, only another job's close can change a file. Afterwards any program can.
bool is_as_left(JobState& job, const ClosedFile& closed) {
  if (!closed.close->result && Guard::is_closed_only_by(job.settings.job, closed.path.c_str())) {
    return true;
  }
  job.wait_for_result(*closed.close);
  const std::uint64_t stamp = closed.close->result->stamp;
  const bool is_same = stamp != 0 && stamp == proto::file_stamp(closed.path);
  renew_where_cached(job, closed.path);
  return is_same;
}

// A new file gets its name at its first sync. The model cannot rename it before that has ended.
bool has_lost_its_name(FileState& file) {
  file.job->collect_results();
  const bool had_name = !file.is_new || (file.first_sync && file.first_sync->result);
  const client::Unguarded unguarded;
  return had_name && (!file.opening || file.opening->result) &&
         ::access(file.absolute_path.c_str(), F_OK) != 0;
}

Connection connect_with(client::Settings settings, proto::Closing closing) {
  settings.closing = closing;
  const auto job = std::make_shared<JobState>(std::move(settings));
  if (closing == proto::Closing::background) {
    Guard::use_server(job->settings.contact);
  }
  return Connection(job);
}

}  // namespace

proto::Closing Background::setting() {
  return client::closing_from_environment();
}

std::optional<std::uint64_t> Background::launch() {
  const client::Model& model = client::this_model();
  return model.is_whole_launch ? std::optional(static_cast<std::uint64_t>(model.id)) : std::nullopt;
}

bool Background::is_only_process() {
  return client::place_in_launch().size == 1;
}

Connection Background::connect(const ConnectOptions& options, proto::Closing closing) {
  return connect_with(client::settings_from(options), closing);
}

Connection Background::connect_alone(const std::string& job, proto::Closing closing) {
  client::Settings settings = client::settings_from({.job = job});
  if (const client::Place place = client::place_in_launch(); place.rank > 0 && place.rank < place.size) {
    settings.local = place;
  }
  return connect_with(std::move(settings), closing);
}

void Background::sync(File& file) {
  FileState& state = Internal::state_of(file);
  const std::shared_ptr<PendingCall> pending_call = start_in_background(state, wire::FileAction::SYNC);
  state.first_sync = state.first_sync ? state.first_sync : pending_call;
}

void Background::close(File& file) {
  FileState& state = Internal::state_of(file);
  const std::uint64_t changes = changes_of(state.path);
  std::shared_ptr<PendingCall> pending_call = start_in_background(state, wire::FileAction::CLOSE);
  if (!is_stored_as_known(state)) {
    return;
  }
  std::deque<ClosedFile>& closed = state.job->closed_files;
  closed.push_front({.path = state.absolute_path,
                     .schema = state.schema,
                     .close = std::move(pending_call),
                     .changes = changes});
  if (closed.size() > most_closed_files) {
    closed.pop_back();
  }
}

bool Background::must_wait(File& file) {
  FileState& state = Internal::state_of(file);
  return state.publishing_forbidden || (state.job->settings.rank == 0 && has_lost_its_name(state));
}

bool Background::is_pending() {
  return client::own_closes.is_pending();
}

const Error* Background::failure() {
  return client::own_closes.failure();
}

// Without `clobber` the name is looked up through the guard, which waits for a pending file of that name.
bool Background::looks_creatable(const std::filesystem::path& path, bool clobber) {
  std::error_code failure;
  const std::filesystem::path whole = std::filesystem::absolute(path, failure);
  return !failure && client::looks_creatable(whole) &&
         (clobber || (::access(whole.c_str(), F_OK) != 0 && errno == ENOENT));
}

std::uint16_t Background::matching_closed_files(Connection& connection, const std::filesystem::path& path) {
  JobState& job = *Internal::state_of(connection);
  const BlockedTimer blocked(job, CallKind::open);
  job.collect_results();
  std::error_code failure;
  const std::string whole = std::filesystem::absolute(path, failure);
  std::uint16_t matches = 0;
  for (std::size_t bit = 0; bit < job.closed_files.size(); ++bit) {
    const ClosedFile& closed = job.closed_files[bit];
    if (closed.changes == changes_of(path) &&
        (job.settings.rank != 0 || (closed.path == whole && is_as_left(job, closed)))) {
      matches |= 1U << bit;
    }
  }
  return matches;
}

File Background::reopen(Connection& connection, int bit, const std::filesystem::path& path,
                        const OpenOptions& options) {
  const std::shared_ptr<JobState>& job = Internal::state_of(connection);
  const BlockedTimer blocked(*job, CallKind::open);
  File file = open_file(job, path, options, as_opened(job->closed_files.at(bit).schema));
  await_acceptance(*job, Internal::state_of(file).opening->call);
  if (options.mode == Mode::append) {
    job->closed_files.erase(job->closed_files.begin() + bit);
  }
  return file;
}

}  // namespace millrace::detail
