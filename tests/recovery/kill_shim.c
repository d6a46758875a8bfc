// Preloaded, it stands before each call that changes or flushes a file in the directory KILL_DIRECTORY.
//   KILL_AT=RANK:N     kills that process of the MPI job before its N-th such call
//   KILL_IMAGES=DIR    copies the directory to DIR/0, DIR/1... before each call of any process, and in the
//   middle of each
//                      write. DIR/calls gets a line for each image: the rank, the call and its files.
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { line_bytes = 128 };

static int own_rank(void) {
  const char* rank = getenv("OMPI_COMM_WORLD_RANK") ? getenv("OMPI_COMM_WORLD_RANK") : getenv("PMI_RANK");
  return rank != NULL ? (int)strtol(rank, NULL, 10) : 0;
}

// The name within the directory, "." for the directory itself, or null.
static const char* watched_name(const char* path) {
  const char* directory = getenv("KILL_DIRECTORY");
  if (directory == NULL || strncmp(path, directory, strlen(directory)) != 0) {
    return NULL;
  }
  const char* rest = path + strlen(directory);
  return *rest == '\0' ? "." : *rest == '/' ? rest + 1 : NULL;
}

static void copy_directory(const char* target) {
  mkdir(target, 0700);
  const int to = open(target, O_DIRECTORY);
  DIR* from = opendir(getenv("KILL_DIRECTORY"));
  if (from == NULL) {
    abort();
  }
  for (const struct dirent* entry = readdir(from); entry != NULL; entry = readdir(from)) {
    const int original = entry->d_type == DT_REG ? openat(dirfd(from), entry->d_name, O_RDONLY) : -1;
    if (original >= 0) {
      const int copy = openat(to, entry->d_name, O_WRONLY | O_CREAT, 0600);
      while (syscall(SYS_sendfile, copy, original, NULL, 1 << 30) > 0) {
      }
      close(copy);
      close(original);
    }
  }
  closedir(from);
  close(to);
}

static void take_image(int log, const char* call, const char* name, const char* other) {
  char text[PATH_MAX];
  snprintf(text, sizeof text, "%s/%ld", getenv("KILL_IMAGES"), (long)lseek(log, 0, SEEK_END) / line_bytes);
  copy_directory(text);
  snprintf(text, sizeof text, "%d %s %s %s", own_rank(), call, name, other);
  dprintf(log, "%-*.*s\n", line_bytes - 1, line_bytes - 1, text);
}

// Returns the locked log, which keeps the other processes out until the call has been made, or -1.
static int before(const char* call, const char* path, const char* other) {
  static long calls = 0;
  const char* name = watched_name(path);
  const char* victim = getenv("KILL_AT");
  if (name != NULL && victim != NULL && strtol(victim, NULL, 10) == own_rank() &&
      ++calls == strtol(strchr(victim, ':') + 1, NULL, 10)) {
    kill(getpid(), SIGKILL);
  }
  if (name == NULL || getenv("KILL_IMAGES") == NULL) {
    return -1;
  }
  char text[PATH_MAX];
  snprintf(text, sizeof text, "%s/calls", getenv("KILL_IMAGES"));
  const int log = open(text, O_WRONLY | O_CREAT | O_APPEND, 0600);
  flock(log, LOCK_EX);
  take_image(log, call, name, other);
  return log;
}

static int before_on(const char* call, int file) {
  char link[64];
  char path[PATH_MAX] = "";
  snprintf(link, sizeof link, "/proc/self/fd/%d", file);
  return readlink(link, path, sizeof path - 1) > 0 ? before(call, path, "-") : -1;
}

static long after(int log, long result) {
  if (log >= 0) {
    close(log);
  }
  return result;
}

ssize_t pwrite(int file, const void* bytes, size_t count, off_t offset) {
  const int log = before_on("write", file);
  if (log >= 0 && count >= 32 && syscall(SYS_pwrite64, file, bytes, count / 16 * 8, offset) > 0) {
    take_image(log, "torn", "-", "-");
  }
  return after(log, syscall(SYS_pwrite64, file, bytes, count, offset));
}

ssize_t write(int file, const void* bytes, size_t count) {
  const int log = before_on("write", file);
  return after(log, syscall(SYS_write, file, bytes, count));
}

ssize_t sendfile(int to, int from, off_t* offset, size_t count) {
  const int log = before_on("write", to);
  return after(log, syscall(SYS_sendfile, to, from, offset, count));
}

int ftruncate(int file, off_t size) {
  const int log = before_on("truncate", file);
  return (int)after(log, syscall(SYS_ftruncate, file, size));
}

// The images show what a flush would have stored, so none is waited for.
int fsync(int file) {
  return (int)after(before_on("flush", file), 0);
}

int rename(const char* from, const char* to) {
  const int log = before("rename", from, watched_name(to) != NULL ? watched_name(to) : "-");
  return (int)after(log, renameat(AT_FDCWD, from, AT_FDCWD, to));
}

int unlink(const char* path) {
  const int log = before("remove", path, "-");
  return (int)after(log, unlinkat(AT_FDCWD, path, 0));
}

__attribute__((alias("pwrite"))) ssize_t pwrite64(int file, const void* bytes, size_t count, off64_t offset);
__attribute__((alias("sendfile"))) ssize_t sendfile64(int to, int from, off64_t* offset, size_t count);
__attribute__((alias("ftruncate"))) int ftruncate64(int file, off64_t size);
