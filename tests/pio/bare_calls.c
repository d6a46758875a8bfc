#define _GNU_SOURCE
#include "bare_calls.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

bool is_there(const char* path) {
  return syscall(SYS_faccessat, AT_FDCWD, path, F_OK) == 0;
}

void put_there(const char* path) {
  close((int)syscall(SYS_openat, AT_FDCWD, path, O_WRONLY | O_CREAT, 0644));
}

void take_away(const char* path) {
  syscall(SYS_unlinkat, AT_FDCWD, path, 0);
}
