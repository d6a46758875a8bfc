// Preloaded into a server, it plays a site that this machine is not. MILLRACE_TEST_SITE holds any of these
// words:
//   nodes      every aggregator but the first finds its directories on another mount
//   lossy      and its writes vanish; with "spare-probe", those to the probe's files do not
//   lustre     every directory is on Lustre, whose layout attribute is kept as the file NAME.layout
//   noflock    locks fail with ENOSYS
//   localflock no process sees another's lock
//   no-threads MPI grants no threads
//   cray       MPI aborts if GPU support is asked for
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

static bool site_has(const char* word) {
  const char* site = getenv("MILLRACE_TEST_SITE");
  return site != NULL && strstr(site, word) != NULL;
}

static bool is_other_node(void) {
  const char* rank = getenv("OMPI_COMM_WORLD_RANK") ? getenv("OMPI_COMM_WORLD_RANK") : getenv("PMI_RANK");
  return rank != NULL && strcmp(rank, "0") != 0;
}

static bool is_named(int file, const char* part) {
  char link[64];
  char path[PATH_MAX] = "";
  snprintf(link, sizeof link, "/proc/self/fd/%d", file);
  return readlink(link, path, sizeof path - 1) > 0 && strstr(path, part) != NULL;
}

int stat(const char* path, struct stat* status) {
  const int result = fstatat(AT_FDCWD, path, status, 0);
  if (result == 0 && S_ISDIR(status->st_mode) && site_has("nodes") && is_other_node()) {
    ++status->st_dev;
  }
  return result;
}

ssize_t pwrite(int file, const void* bytes, size_t count, off_t offset) {
  const bool vanishes = site_has("lossy") && is_other_node() &&
                        (is_named(file, ".nc") || (!site_has("spare-probe") && is_named(file, "-probe-")));
  return vanishes ? (ssize_t)count : syscall(SYS_pwrite64, file, bytes, count, offset);
}

// Only for the server's own calls: MPI-IO would go on to use Lustre's.
static int as_lustre(long result, struct statfs* status, void* caller) {
  Dl_info origin;
  if (result == 0 && site_has("lustre") && dladdr(caller, &origin) && !strstr(origin.dli_fname, ".so")) {
    status->f_type = 0x0BD00BD0;
  }
  return (int)result;
}

int statfs(const char* path, struct statfs* status) {
  return as_lustre(syscall(SYS_statfs, path, status), status, __builtin_return_address(0));
}

int fstatfs(int file, struct statfs* status) {
  return as_lustre(syscall(SYS_fstatfs, file, status), status, __builtin_return_address(0));
}

int fcntl(int file, int command, ...) {
  va_list rest;
  va_start(rest, command);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  const bool locks = command == F_OFD_SETLK || command == F_OFD_GETLK;
  if (locks && site_has("noflock")) {
    errno = ENOSYS;
    return -1;
  }
  if (locks && site_has("localflock")) {
    ((struct flock*)argument)->l_type = F_UNLCK;
    return 0;
  }
  return (int)syscall(SYS_fcntl, file, command, argument);
}

#pragma GCC diagnostic ignored "-Wattribute-alias"
// A server that is compiled with HDF5 2's flags calls these.
__attribute__((alias("fcntl"))) int fcntl64(int file, int command, ...);
__attribute__((alias("stat"))) int stat64(const char* path, struct stat64* status);
__attribute__((alias("pwrite"))) ssize_t pwrite64(int file, const void* bytes, size_t count, off64_t offset);
__attribute__((alias("statfs"))) int statfs64(const char* path, struct statfs64* status);
__attribute__((alias("fstatfs"))) int fstatfs64(int file, struct statfs64* status);

static FILE* open_layout(const char* path, const char* mode) {
  char real[PATH_MAX];
  char layout[PATH_MAX + 8];
  snprintf(layout, sizeof layout, "%s.layout", realpath(path, real) ? real : path);
  return fopen(layout, mode);
}

ssize_t getxattr(const char* path, const char* name, void* value, size_t size) {
  if (strcmp(name, "lustre.lov") != 0) {
    return syscall(SYS_getxattr, path, name, value, size);
  }
  FILE* layout = open_layout(path, "rb");
  const ssize_t got = layout != NULL ? (ssize_t)fread(value, 1, size, layout) : -1;
  return layout != NULL && fclose(layout) == 0 ? got : -1;
}

int setxattr(const char* path, const char* name, const void* value, size_t size, int flags) {
  if (strcmp(name, "lustre.lov") != 0) {
    return (int)syscall(SYS_setxattr, path, name, value, size, flags);
  }
  FILE* layout = open_layout(path, "wb");
  return layout != NULL && fwrite(value, size, 1, layout) == 1 ? fclose(layout) : -1;
}

int MPI_Init_thread(int* count, char*** arguments, int wanted, int* granted) {
  const char* gpu = getenv("MPICH_GPU_SUPPORT_ENABLED");
  if (site_has("cray") && gpu != NULL && strcmp(gpu, "1") == 0) {
    fputs("GPU support is asked for, and its library is not linked\n", stderr);
    _exit(EXIT_FAILURE);
  }
  int (*real)(int*, char***, int, int*) = NULL;
  *(void**)&real = dlsym(RTLD_NEXT, "PMPI_Init_thread");
  const int result = real(count, arguments, wanted, granted);
  *granted = site_has("no-threads") ? 0 : *granted;
  return result;
}
