#include "clientlib/guard/c_library.hpp"

#include <alloca.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <cstring>
#include <type_traits>

#include "clientlib/guard/guard.hpp"

namespace millrace::client {
namespace {

using detail::Guard;
using detail::GuardedPath;

// No file can have this path. A call with this very pointer is the test of guard_receives_calls().
constexpr char trial_path[] = "/dev/null/millrace";
constinit std::atomic<unsigned> trials_received = 0;

GuardedPath at(int directory, const char* path) {
  if (path == trial_path) {
    ++trials_received;
  }
  return {.directory = directory, .path = path};
}

GuardedPath here(const char* path) {
  return at(AT_FDCWD, path);
}

bool looks(const char* operation, GuardedPath file) {
  if (!Guard::is_idle()) {
    Guard::before_look(operation, file);
  }
  return true;
}

bool lists(const char* operation, GuardedPath directory) {
  Guard::before_listing(operation, directory);
  return true;
}

bool changes(const char* operation, GuardedPath file, GuardedPath other = {}) {
  return Guard::ignores_changes() || Guard::before_change(operation, file, other);
}

bool opens(GuardedPath file, int flags) {
  if ((flags & O_ACCMODE) != O_RDONLY || (flags & (O_CREAT | O_TRUNC)) != 0) {
    return changes("open", file);
  }
  return (flags & (O_DIRECTORY | O_PATH)) == O_DIRECTORY ? lists("open", file) : looks("open", file);
}

bool opens_stream(const char* path, const char* mode) {
  const bool reads_only = *mode == 'r' && std::strchr(mode, '+') == nullptr;
  return opens(here(path), reads_only ? O_RDONLY : O_RDWR);
}

// Calls the definition that the program would have got without this library, if the operation is `allowed`.
template <class Function, class... Arguments>
auto pass_on(bool allowed, std::atomic<Function*>& next, const char* name, Arguments... arguments) {
  using Result = std::invoke_result_t<Function, Arguments...>;
  Function* function = next.load(std::memory_order_relaxed);
  if (function == nullptr) {
    function = reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
    next.store(function, std::memory_order_relaxed);
  }
  if (allowed && function != nullptr) {
    return function(arguments...);
  }
  errno = allowed ? ENOSYS : errno;
  if constexpr (std::is_pointer_v<Result>) {
    return Result{};
  } else {
    return Result{-1};
  }
}

bool has_mode(int flags) {
  return (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
}

// Gives `exec` the arguments of execl() as an array, and those that follow them. A child of vfork must not
// allocate.
template <class Exec>
int with_listed_arguments(const char* first, std::va_list& rest, Exec exec) {
  std::va_list counted;
  va_copy(counted, rest);
  std::size_t count = 1;
  for (const char* argument = first; argument != nullptr; argument = va_arg(counted, const char*)) {
    ++count;
  }
  va_end(counted);
  auto** const arguments = static_cast<char**>(alloca(count * sizeof(char*)));
  arguments[0] = const_cast<char*>(first);
  for (std::size_t i = 1; i < count; ++i) {
    arguments[i] = va_arg(rest, char*);
  }
  return exec(arguments);
}

[[gnu::constructor]] void start_guard() {
  Guard::start();
}

[[gnu::destructor]] void stop_guard() {
  Guard::stop();
}

}  // namespace

bool guard_receives_calls() {
  void* const program = dlopen(nullptr, RTLD_LAZY);
  const auto receives = [&]<class... Arguments>(const char* name, Arguments... arguments) {
    const unsigned before = trials_received;
    const auto function = reinterpret_cast<void (*)(const char*, Arguments...)>(dlsym(program, name));
    if (function != nullptr) {
      function(trial_path, arguments...);
    }
    return trials_received != before;
  };
  const bool receives_all = program != nullptr && receives("open", O_RDONLY, 0) &&
                            receives("open64", O_RDONLY, 0) && receives("fopen", "r") &&
                            receives("access", F_OK) && receives("unlink") && receives("rename", +trial_path);
  if (program != nullptr) {
    dlclose(program);
  }
  return receives_all;
}

// Each function has a name of its own in C++, and the C library's name for the linker. So it cannot clash
// with what the headers declare, which depends on the library's release and on the compiler's flags.
#define MILLRACE_EXPORT(Result, name, ...)                                          \
  [[gnu::visibility("default")]] Result guarded_##name(__VA_ARGS__) __asm__(#name); \
  Result guarded_##name(__VA_ARGS__)

// `parameters` and `arguments` are lists in parentheses.
#define MILLRACE_LIST(...) __VA_OPT__(, ) __VA_ARGS__
#define MILLRACE_BARE(...) __VA_ARGS__
#define MILLRACE_GUARD(Result, name, parameters, allowed, arguments) \
  MILLRACE_EXPORT(Result, name, MILLRACE_BARE parameters) {          \
    static constinit std::atomic<Result(*) parameters> next;         \
    return pass_on(allowed, next, #name MILLRACE_LIST arguments);    \
  }
#define MILLRACE_GUARD_64(Result, name, parameters, allowed, arguments) \
  MILLRACE_GUARD(Result, name, parameters, allowed, arguments)          \
  MILLRACE_GUARD(Result, name##64, parameters, allowed, arguments)

#define MILLRACE_GUARD_OPEN(name, parameters, file, arguments)                     \
  MILLRACE_EXPORT(int, name, MILLRACE_BARE parameters, ...) {                      \
    static constinit std::atomic<int (*)(MILLRACE_BARE parameters, ...)> next;     \
    std::va_list rest;                                                             \
    va_start(rest, flags);                                                         \
    const mode_t mode = has_mode(flags) ? va_arg(rest, mode_t) : 0;                \
    va_end(rest);                                                                  \
    return pass_on(opens(file, flags), next, #name MILLRACE_LIST arguments, mode); \
  }

using Path = const char*;
using Strings = char* const*;

// clang-format off
// Opening. A compiler that fortifies uses the forms that end in _2.
MILLRACE_GUARD_OPEN(open, (Path path, int flags), here(path), (path, flags))
MILLRACE_GUARD_OPEN(open64, (Path path, int flags), here(path), (path, flags))
MILLRACE_GUARD_OPEN(openat, (int from, Path path, int flags), at(from, path), (from, path, flags))
MILLRACE_GUARD_OPEN(openat64, (int from, Path path, int flags), at(from, path), (from, path, flags))
MILLRACE_GUARD(int, __open_2, (Path path, int flags), opens(here(path), flags), (path, flags))
MILLRACE_GUARD(int, __open64_2, (Path path, int flags), opens(here(path), flags), (path, flags))
MILLRACE_GUARD(int, __openat_2, (int from, Path path, int flags), opens(at(from, path), flags), (from, path, flags))
MILLRACE_GUARD(int, __openat64_2, (int from, Path path, int flags), opens(at(from, path), flags), (from, path, flags))
MILLRACE_GUARD_64(void*, fopen, (Path path, const char* mode), opens_stream(path, mode), (path, mode))
MILLRACE_GUARD_64(void*, freopen, (Path path, const char* mode, void* stream), opens_stream(path, mode), (path, mode, stream))

// Creating, renaming, linking and removing.
MILLRACE_GUARD_64(int, creat, (Path path, mode_t mode), changes("open", here(path)), (path, mode))
MILLRACE_GUARD_64(int, mkstemp, (char* path), changes("open", here(path)), (path))
MILLRACE_GUARD_64(int, mkstemps, (char* path, int suffix), changes("open", here(path)), (path, suffix))
MILLRACE_GUARD_64(int, mkostemp, (char* path, int flags), changes("open", here(path)), (path, flags))
MILLRACE_GUARD_64(int, mkostemps, (char* path, int suffix, int flags), changes("open", here(path)), (path, suffix, flags))
MILLRACE_GUARD(char*, mkdtemp, (char* path), changes("mkdir", here(path)), (path))
#if !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__)  // they call it before checked code can run
MILLRACE_GUARD(int, mkdir, (Path path, mode_t mode), changes("mkdir", here(path)), (path, mode))
#endif
MILLRACE_GUARD(int, mkdirat, (int from, Path path, mode_t mode), changes("mkdir", at(from, path)), (from, path, mode))
MILLRACE_GUARD(int, mkfifo, (Path path, mode_t mode), changes("mkfifo", here(path)), (path, mode))
MILLRACE_GUARD(int, truncate, (Path path, long size), changes("truncate", here(path)), (path, size))
MILLRACE_GUARD(int, truncate64, (Path path, off64_t size), changes("truncate", here(path)), (path, size))
MILLRACE_GUARD(int, utime, (Path path, const void* times), changes("utime", here(path)), (path, times))
MILLRACE_GUARD(int, utimes, (Path path, const void* times), changes("utime", here(path)), (path, times))
MILLRACE_GUARD(int, utimensat, (int from, Path path, const void* times, int flags), changes("utime", at(from, path)), (from, path, times, flags))
MILLRACE_GUARD(int, rename, (Path path, Path to), changes("rename", here(path), here(to)), (path, to))
MILLRACE_GUARD(int, renameat, (int from, Path path, int into, Path to), changes("rename", at(from, path), at(into, to)), (from, path, into, to))
MILLRACE_GUARD(int, renameat2, (int from, Path path, int into, Path to, unsigned flags), changes("rename", at(from, path), at(into, to)), (from, path, into, to, flags))
MILLRACE_GUARD(int, link, (Path path, Path to), changes("link", here(path), here(to)), (path, to))
MILLRACE_GUARD(int, linkat, (int from, Path path, int into, Path to, int flags), changes("link", at(from, path), at(into, to)), (from, path, into, to, flags))
MILLRACE_GUARD(int, symlink, (Path target, Path path), changes("link", here(path)), (target, path))
MILLRACE_GUARD(int, symlinkat, (Path target, int from, Path path), changes("link", at(from, path)), (target, from, path))
MILLRACE_GUARD(int, unlink, (Path path), changes("removal", here(path)), (path))
MILLRACE_GUARD(int, unlinkat, (int from, Path path, int flags), changes("removal", at(from, path)), (from, path, flags))
MILLRACE_GUARD(int, remove, (Path path), changes("removal", here(path)), (path))
MILLRACE_GUARD(int, rmdir, (Path path), changes("removal", here(path)), (path))
MILLRACE_GUARD(int, chmod, (Path path, mode_t mode), changes("chmod", here(path)), (path, mode))
MILLRACE_GUARD(int, fchmodat, (int from, Path path, mode_t mode, int flags), changes("chmod", at(from, path)), (from, path, mode, flags))
MILLRACE_GUARD(int, chown, (Path path, uid_t user, gid_t group), changes("chown", here(path)), (path, user, group))
MILLRACE_GUARD(int, fchownat, (int from, Path path, uid_t user, gid_t group, int flags), changes("chown", at(from, path)), (from, path, user, group, flags))

// Looking. Before release 2.33 of the GNU C library, stat() was compiled into a call of __xstat().
#if __GLIBC_PREREQ(2, 33)
MILLRACE_GUARD_64(int, stat, (Path path, void* status), looks("stat", here(path)), (path, status))
MILLRACE_GUARD_64(int, lstat, (Path path, void* status), looks("stat", here(path)), (path, status))
MILLRACE_GUARD_64(int, fstatat, (int from, Path path, void* status, int flags), looks("stat", at(from, path)), (from, path, status, flags))
#endif
#if !__GLIBC_PREREQ(2, 33) || __GLIBC_PREREQ(2, 34)
MILLRACE_GUARD_64(int, __xstat, (int form, Path path, void* status), looks("stat", here(path)), (form, path, status))
MILLRACE_GUARD_64(int, __lxstat, (int form, Path path, void* status), looks("stat", here(path)), (form, path, status))
MILLRACE_GUARD_64(int, __fxstatat, (int form, int from, Path path, void* status, int flags), looks("stat", at(from, path)), (form, from, path, status, flags))
#endif
MILLRACE_GUARD(int, statx, (int from, Path path, int flags, unsigned mask, void* status), looks("stat", at(from, path)), (from, path, flags, mask, status))
MILLRACE_GUARD(int, access, (Path path, int mode), looks("access", here(path)), (path, mode))
MILLRACE_GUARD(int, eaccess, (Path path, int mode), looks("access", here(path)), (path, mode))
MILLRACE_GUARD(int, euidaccess, (Path path, int mode), looks("access", here(path)), (path, mode))
MILLRACE_GUARD(int, faccessat, (int from, Path path, int mode, int flags), looks("access", at(from, path)), (from, path, mode, flags))
MILLRACE_GUARD(char*, canonicalize_file_name, (Path path), looks("realpath", here(path)), (path))
MILLRACE_GUARD(char*, __realpath_chk, (Path path, char* whole, size_t room), looks("realpath", here(path)), (path, whole, room))
MILLRACE_GUARD(void*, opendir, (Path path), lists("listing", here(path)), (path))
MILLRACE_GUARD(void*, fdopendir, (int directory), lists("listing", at(directory, nullptr)), (directory))
MILLRACE_GUARD_64(int, scandir, (Path path, void* names, void* filter, void* order), lists("listing", here(path)), (path, names, filter, order))
MILLRACE_GUARD_64(int, glob, (Path pattern, int flags, void* on_error, void* names), lists("listing", here(pattern)), (pattern, flags, on_error, names))

// Starting programs. vfork() cannot be wrapped, so its child is held back at the exec.
MILLRACE_GUARD(int, system, (const char* command), Guard::before_start("start of a program"), (command))
MILLRACE_GUARD(void*, popen, (const char* command, const char* mode), Guard::before_start("start of a program"), (command, mode))
MILLRACE_GUARD(pid_t, fork, (), Guard::before_start("fork"), ())
MILLRACE_GUARD(int, execv, (Path path, Strings words), Guard::before_exec(), (path, words))
MILLRACE_GUARD(int, execvp, (Path path, Strings words), Guard::before_exec(), (path, words))
MILLRACE_GUARD(int, execve, (Path path, Strings words, Strings variables), Guard::before_exec(), (path, words, variables))
MILLRACE_GUARD(int, execvpe, (Path path, Strings words, Strings variables), Guard::before_exec(), (path, words, variables))
MILLRACE_GUARD(int, fexecve, (int program, Strings words, Strings variables), Guard::before_exec(), (program, words, variables))
// clang-format on

// Before release 2.36, dlsym() finds an old realpath() that takes no null pointer.
MILLRACE_EXPORT(char*, realpath, Path path, char* whole) {
  static constinit std::atomic<char* (*)(Path, char*)> next;
  return whole == nullptr ? guarded_canonicalize_file_name(path)
                          : pass_on(looks("realpath", here(path)), next, "realpath", path, whole);
}

// These return the error's number.
#define MILLRACE_GUARD_SPAWN(name)                                                                 \
  MILLRACE_EXPORT(int, name, pid_t* child, Path path, const void* actions, const void* attributes, \
                  Strings words, Strings variables) {                                              \
    static constinit std::atomic<decltype(&guarded_##name)> next;                                  \
    return Guard::before_start("start of a program")                                               \
               ? pass_on(true, next, #name, child, path, actions, attributes, words, variables)    \
               : errno;                                                                            \
  }
MILLRACE_GUARD_SPAWN(posix_spawn)
MILLRACE_GUARD_SPAWN(posix_spawnp)

#define MILLRACE_GUARD_LISTED_EXEC(name, exec)                                                  \
  MILLRACE_EXPORT(int, name, Path path, const char* first, ...) {                               \
    std::va_list rest;                                                                          \
    va_start(rest, first);                                                                      \
    const int result = with_listed_arguments(first, rest, [&](Strings words) { return exec; }); \
    va_end(rest);                                                                               \
    return result;                                                                              \
  }
MILLRACE_GUARD_LISTED_EXEC(execl, guarded_execv(path, words))
MILLRACE_GUARD_LISTED_EXEC(execlp, guarded_execvp(path, words))
MILLRACE_GUARD_LISTED_EXEC(execle, guarded_execve(path, words, va_arg(rest, Strings)))

}  // namespace millrace::client
