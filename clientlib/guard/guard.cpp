#include "clientlib/guard/guard.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdio>

#include "clientlib/core/connection/own_closes.hpp"
#include "clientlib/core/connection/times/call_times.hpp"
#include "clientlib/core/possible_changes.hpp"
#include "clientlib/guard/exempt_paths.hpp"
#include "clientlib/guard/known_server.hpp"
#include "proto/base/errors.hpp"
#include "proto/base/limits.hpp"
#include "proto/base/printable.hpp"
#include "proto/paths/name_cache.hpp"

namespace millrace::detail {
namespace {

using client::KnownServer;
using client::own_closes;
using proto::CloseCounts;

constinit const std::atomic<std::uint32_t> never_pending = 0;
constinit const std::atomic<std::uint32_t> always_pending = 1;

// Neither is ever freed, because any thread may be using it.
constinit std::atomic<const client::Settings*> guard_settings = nullptr;
constinit std::atomic<KnownServer*> known_server = nullptr;

constinit std::array<std::atomic<bool>, CloseCounts::slots> names_to_renew{};

constinit std::atomic<Guard::Watcher> current_watcher = nullptr;

bool may_be_pending() {
  return Guard::pending_anywhere.load()->load() != 0;
}

bool is_guarded(GuardedPath file) {
  return file.path != nullptr && *file.path != '\0' && !client::is_exempt(file.path);
}

bool watcher_allows(const char* operation, GuardedPath file, bool is_change) {
  const Guard::Watcher watcher = current_watcher;
  return watcher == nullptr || client::Unguarded::is_this_thread() || !is_guarded(file) ||
         watcher(operation, file, is_change);
}

// Returns null if no server is running. The model may have started before it.
KnownServer* find_server() {
  KnownServer* server = known_server;
  const bool has_stopped = server != nullptr && server->counts() != nullptr && server->counts()->ended;
  if (server != nullptr && !has_stopped && !server->is_lost()) {
    return server;
  }
  const client::Settings* const settings = guard_settings;
  std::optional<proto::Contact> contact =
      settings != nullptr ? proto::read_contact(settings->contact) : std::nullopt;
  if (!contact || proto::has_ended(contact->aggregators.front().machine, contact->aggregators.front().pid)) {
    return nullptr;
  }
  if (server != nullptr && *contact == server->contact()) {
    return has_stopped || server->has_answered() ? nullptr : server;  // it may only have been busy
  }
  server = new KnownServer(*settings, std::move(*contact));
  known_server = server;
  Guard::pending_anywhere = server->counts() != nullptr ? &server->counts()->all : &always_pending;
  return server;
}

bool may_have_name(const KnownServer& server, proto::NameHash name) {
  return server.counts() == nullptr || server.counts()->by_name[CloseCounts::slot_of(name)] != 0;
}

bool is_netcdf(int directory, const std::filesystem::path& path) {
  std::array<char, 4> start{};
  const int file = ::openat(directory, path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) {
    return false;
  }
  const bool is_read = ::read(file, start.data(), start.size()) == std::ssize(start);
  ::close(file);
  const std::string_view signature(start.data(), start.size());
  return is_read && (signature.starts_with("CDF") || signature.ends_with("HDF"));
}

// Adds the names by which a close may know the file. Another hard link may have any name, and the model may
// be appending through it.
void add_names(wire::AwaitCloses& request, const KnownServer& server, GuardedPath file) {
  std::filesystem::path path = file.path;
  for (std::uint64_t links = 0; links <= proto::limits::links; ++links) {
    if (const proto::NameHash name = proto::name_hash(path.c_str()); may_have_name(server, name)) {
      request.add_names(name);
    }
    struct stat status {};
    if (::fstatat(file.directory, path.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) {
      return;
    }
    request.set_of_model(request.of_model() ||
                         (S_ISREG(status.st_mode) && status.st_nlink > 1 && is_netcdf(file.directory, path)));
    std::array<char, PATH_MAX> target{};
    if (!S_ISLNK(status.st_mode) ||
        ::readlinkat(file.directory, path.c_str(), target.data(), target.size() - 1) < 0) {
      return;
    }
    path = path.parent_path() / target.data();
  }
}

// A server that dies may have had closes pending, and has then failed them.
std::optional<wire::AwaitCloses> ask(KnownServer& server, wire::AwaitCloses request) {
  request.set_model(index_of(client::this_model().id));
  try {
    wire::AwaitCloses answer = server.await(request);
    if (answer.has_error()) {
      own_closes.note_failure(from_wire(answer.error()));
    }
    return answer;
  } catch (const std::exception& error) {
    const client::Settings* const settings = guard_settings;
    if (settings != nullptr && server.has_died(settings->contact)) {
      own_closes.note_failure({ErrorCode::connection, error.what()});
    }
    return std::nullopt;
  }
}

// The failure of another model is no reason to ask.
bool may_concern_this_model(const KnownServer& server) {
  const CloseCounts* const counts = server.counts();
  return counts == nullptr || counts->closes != 0 ||
         counts->failed[CloseCounts::slot_of(client::this_model().id)];
}

enum class Asked : std::uint8_t { no, in_vain, and_waited };

Asked await_server(bool of_model, std::initializer_list<GuardedPath> files) {
  const client::Unguarded unguarded;
  KnownServer* const server = may_be_pending() ? find_server() : nullptr;
  if (server == nullptr || !may_concern_this_model(*server) || (!of_model && server->was_just_silent())) {
    return Asked::no;
  }
  wire::AwaitCloses request;
  request.set_of_model(of_model);
  for (const GuardedPath file : files) {
    if (is_guarded(file)) {
      add_names(request, *server, file);
    }
  }
  if (!request.of_model() && request.names().empty()) {
    return Asked::no;
  }
  const std::optional<wire::AwaitCloses> answer = ask(*server, std::move(request));
  return answer && answer->had_to_wait() ? Asked::and_waited : Asked::in_vain;
}

void renew(GuardedPath file) {
  namespace fs = std::filesystem;
  const client::Unguarded unguarded;
  const fs::path start = file.directory == AT_FDCWD
                             ? fs::current_path()
                             : fs::path(proto::concat("/proc/self/fd/", file.directory));
  const fs::path path = start / file.path;
  if (proto::keeps_names_for_a_time(path.parent_path())) {
    proto::renew_entry(path);
    proto::file_stamp(path);  // which renews the size
  }
}

// Runs `wait`, and counts its time. The model's errno stays. No server can be asked if that throws, as for a
// contact file of another release; a process's own closes are waited for without one.
template <class Wait>
void hold_back(const char* operation, const char* path, Wait wait) noexcept {
  using Clock = std::chrono::steady_clock;
  if (client::Unguarded::is_this_thread()) {
    return;
  }
  const int before = errno;
  int could_cancel = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &could_cancel);
  const Clock::time_point began = Clock::now();
  try {
    const bool has_waited = wait();
    if (has_waited) {
      client::note_guards_time(operation, path != nullptr ? path : "", Clock::now() - began);
    }
  } catch (const std::exception&) {
  }
  pthread_setcancelstate(could_cancel, nullptr);
  errno = before;
}

// Only the first refusal is explained, because a model may try again and again.
bool allows(const char* operation, const char* path) noexcept {
  static constinit std::atomic_flag explained;
  const Error* const failure = own_closes.failure();
  if (failure == nullptr || client::Unguarded::is_this_thread()) {
    return true;
  }
  const bool already_explained = explained.test_and_set();
  if (!already_explained) {
    proto::print_message(proto::concat("the model's ", operation,
                                       path != nullptr ? proto::concat(" of '", path, "'") : "",
                                       " is refused, because earlier output has failed: ", failure->what()));
  }
  errno = EIO;
  return false;
}

bool await_model(const char* operation, GuardedPath file, GuardedPath other) noexcept {
  hold_back(operation, file.path, [&] {
    const bool has_own = own_closes.is_pending();
    own_closes.wait();
    return (own_closes.failure() == nullptr && await_server(true, {file, other}) != Asked::no) || has_own;
  });
  return allows(operation, file.path);
}

bool is_all_stored() {
  return !may_be_pending() && !own_closes.is_pending() && own_closes.failure() == nullptr;
}

}  // namespace

constinit std::atomic<const std::atomic<std::uint32_t>*> Guard::pending_anywhere = &never_pending;
constinit std::atomic<std::uint32_t> Guard::marked_names = 0;
constinit const std::atomic<const Error*>& Guard::own_failure = own_closes.failure();
constinit const std::atomic<bool>& Guard::has_uncounted_change = client::has_uncounted_change;

void Guard::start() noexcept {
  pthread_atfork(nullptr, nullptr, [] { own_closes.forget_pending(); });
  try {
    client::this_model();  // before MPI_Init changes what it is made from
    if (client::closing_from_environment() == proto::Closing::background) {
      use_server(client::settings_from({}).contact);
    }
  } catch (const std::exception&) {
    // No server is named yet, or a setting is wrong. Connecting reports either.
  }
}

void Guard::stop() noexcept {
  guard_settings = nullptr;
  pending_anywhere = &never_pending;
}

// A job has just connected there, so a server that did not answer earlier gets another chance.
void Guard::use_server(const std::filesystem::path& contact) {
  const client::Unguarded unguarded;
  const KnownServer* const server = known_server;
  if (server != nullptr && !server->is_lost() && proto::read_contact(contact) == server->contact()) {
    return;
  }
  guard_settings =
      new client::Settings(client::settings_from({.contact = std::filesystem::absolute(contact)}));
  known_server = nullptr;
  pending_anywhere = &always_pending;
}

bool Guard::is_closed_only_by(const std::string& job, const char* path) {
  const client::Unguarded unguarded;
  KnownServer* const server = find_server();
  if (server == nullptr) {
    return false;
  }
  wire::AwaitCloses request;
  request.set_sole_job(job);
  add_names(request, *server, {.directory = AT_FDCWD, .path = path});
  const std::optional<wire::AwaitCloses> answer = ask(*server, std::move(request));
  return answer && answer->sole_job() == job;
}

void Guard::renew_at_next_look(const std::filesystem::path& path) {
  const bool was_marked = names_to_renew[CloseCounts::slot_of(proto::name_hash(path.c_str()))].exchange(true);
  marked_names += was_marked ? 0 : 1;
}

void Guard::watch(Watcher watcher) {
  marked_names += watcher != nullptr ? 1 : 0;
  marked_names -= current_watcher.exchange(watcher) != nullptr ? 1 : 0;
}

void Guard::before_look(const char* operation, GuardedPath file) noexcept {
  watcher_allows(operation, file, false);
  std::atomic<bool>* const mark = marked_names != 0 && file.path != nullptr
                                      ? &names_to_renew[CloseCounts::slot_of(proto::name_hash(file.path))]
                                      : nullptr;
  const bool is_marked = mark != nullptr && *mark;
  if ((!may_be_pending() && !is_marked) || !is_guarded(file)) {
    return;
  }
  hold_back(operation, file.path, [&] {
    const Asked asked = await_server(false, {file});
    if (is_marked) {
      marked_names -= mark->exchange(false) ? 1 : 0;
    }
    if (is_marked || asked == Asked::and_waited) {
      renew(file);
    }
    return asked != Asked::no;
  });
}

void Guard::before_listing(const char* operation, GuardedPath directory) noexcept {
  if (!may_be_pending()) {
    return;
  }
  std::array<char, PATH_MAX> target{};
  if (directory.path == nullptr) {
    std::array<char, 32> link{};
    std::snprintf(link.data(), link.size(), "/proc/self/fd/%d", directory.directory);
    directory.path = ::readlink(link.data(), target.data(), target.size() - 1) > 0 ? target.data() : nullptr;
  }
  if (is_guarded(directory)) {
    hold_back(operation, directory.path, [] { return await_server(true, {}) != Asked::no; });
  }
}

bool Guard::before_change(const char* operation, GuardedPath file, GuardedPath other) noexcept {
  if (client::Unguarded::is_this_thread() || (!is_guarded(file) && !is_guarded(other))) {
    return true;
  }
  if (!watcher_allows(operation, file, true) || !watcher_allows(operation, other, true)) {
    errno = EBUSY;
    return false;
  }
  client::note_possible_change_of_any_file();
  const bool allowed = is_all_stored() || await_model(operation, file, other);
  if (allowed && marked_names != 0) {
    before_look(operation, file);
  }
  return allowed;
}

bool Guard::before_start(const char* operation) noexcept {
  client::note_possible_change_of_any_file();
  return is_all_stored() || await_model(operation, {}, {});
}

bool Guard::before_exec() noexcept {
  client::note_possible_change_of_any_file();
  own_closes.wait();
  if (own_closes.failure() != nullptr) {
    errno = EIO;
    return false;
  }
  return true;
}

}  // namespace millrace::detail
