// A model that writes through ParallelIO's interface and also uses files by itself: pio_guarded_model
// SCENARIO. Its server has faulty_storage preloaded. The model steers and watches that storage by bare system
// calls, which the guard does not see.
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <pio.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bare_calls.h"

#define EXPECT(condition) ((condition) ? (void)0 : give_up(#condition, __LINE__))
#define OK(call) EXPECT((call) == PIO_NOERR)
#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

enum { FEW = 12, MANY = 1200000 };

static int rank;
static const char* trying = "";

static void give_up(const char* condition, int line) {
  fprintf(stderr, "rank %d, line %d, %s: not so that %s\n", rank, line, trying, condition);
  MPI_Abort(MPI_COMM_WORLD, 3);
}

static void stall(void) {
  MPI_Barrier(MPI_COMM_WORLD);
  put_there("stall");
  MPI_Barrier(MPI_COMM_WORLD);
}

// Prints a line for the test, and waits for its answer.
static void hold(void) {
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) {
    puts("holding");
    fflush(stdout);
    EXPECT(getchar() == '\n');
  }
  MPI_Barrier(MPI_COMM_WORLD);
}

// An I/O system of `size` ranks from `first` on, with one decomposition. Other ranks are no members.
typedef struct {
  bool is_member;
  int id, map, cells, held;
} System;

static System start(int first, int size, int cells) {
  System system = {.is_member = rank >= first && rank < first + size, .cells = cells, .held = cells / size};
  MPI_Comm comm;
  MPI_Comm_split(MPI_COMM_WORLD, system.is_member ? 0 : MPI_UNDEFINED, rank, &comm);
  if (system.is_member) {
    PIO_Offset* indices = calloc(system.held, sizeof *indices);
    for (int i = 0; i < system.held; ++i) {
      indices[i] = (rank - first) * system.held + i;
    }
    OK(PIOc_Init_Intracomm(comm, 1, 1, 0, PIO_REARR_BOX, &system.id));
    OK(PIOc_init_decomp(system.id, PIO_DOUBLE, 1, &cells, system.held, indices, &system.map, 0, NULL, NULL));
    free(indices);
    MPI_Comm_free(&comm);
  }
  return system;
}

static int create_as(const System* system, const char* path, int iotype) {
  int file = 0;
  int dimensions[2];
  OK(PIOc_createfile(system->id, &file, &iotype, path, PIO_CLOBBER));
  OK(PIOc_def_dim(file, "time", PIO_UNLIMITED, &dimensions[0]));
  OK(PIOc_def_dim(file, "x", system->cells, &dimensions[1]));
  OK(PIOc_def_var(file, "T", PIO_DOUBLE, 2, dimensions, NULL));
  OK(PIOc_enddef(file));
  return file;
}

static int create(const System* system, const char* path) {
  return create_as(system, path, PIO_IOTYPE_PNETCDF);
}

static int write_record(const System* system, int file, int record, double value) {
  double* values = calloc(system->held, sizeof *values);
  for (int i = 0; i < system->held; ++i) {
    values[i] = value;
  }
  PIOc_setframe(file, 0, record);
  const int status = PIOc_write_darray(file, 0, system->map, system->held, values, NULL);
  free(values);
  return status;
}

// Every rank goes on only when the members' close has returned.
static void output(const System* system, const char* path) {
  if (system->is_member) {
    const int file = create(system, path);
    OK(write_record(system, file, 0, 7));
    OK(PIOc_closefile(file));
  }
  MPI_Barrier(MPI_COMM_WORLD);
}

static int records_in(int file) {
  PIO_Offset records = -1;
  OK(PIOc_inq_dimlen(file, 0, &records));
  return (int)records;
}

static bool has_succeeded(pid_t child) {
  int status = -1;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static char* const words[] = {"true", NULL};

static bool spawns(void) {
  pid_t child = 0;
  errno = posix_spawnp(&child, "true", NULL, NULL, words, environ);
  return errno == 0 && has_succeeded(child);
}

static bool forks(void) {
  const pid_t child = fork();
  if (child == 0) {
    _exit(0);
  }
  return has_succeeded(child);
}

static bool runs_after_vfork(void) {
  const pid_t child = vfork();
  if (child == 0) {
    execlp("true", "true", (char*)NULL);
    _exit(1);
  }
  return has_succeeded(child);
}

static bool closes(FILE* stream, int (*close_it)(FILE*)) {
  return stream != NULL && close_it(stream) == 0;
}

static bool makes_temporary(void) {
  char name[] = "newXXXXXX";
  return close(mkstemp(name)) == 0;
}

#ifdef __SANITIZE_THREAD__
enum { CHANGES = 15 };  // it turns vfork() into a fork() that the guard does not see
#else
enum { CHANGES = 16 };
#endif

// Each needs the file "old".
static bool changes(int which) {
  switch (which) {
    case 0:
      return close(open("new", O_WRONLY | O_CREAT, 0644)) == 0;
    case 1:
      return close(openat(AT_FDCWD, "old", O_RDWR)) == 0;
    case 2:
      return closes(fopen("new", "w"), fclose);
    case 3:
      return close(creat("new", 0644)) == 0;
    case 4:
      return makes_temporary();
    case 5:
      return rename("old", "new") == 0;
    case 6:
      return link("old", "new") == 0;
    case 7:
      return symlink("old", "new") == 0;
    case 8:
      return unlink("old") == 0;
    case 9:
      return remove("old") == 0;
    case 10:
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
      return mkdirat(AT_FDCWD, "directory", 0755) == 0;
#else
      return mkdir("directory", 0755) == 0;
#endif
    case 11:
      return system("true") == 0;
    case 12:
      return closes(popen("true", "r"), pclose);
    case 13:
      return spawns();
    case 14:
      return forks();
    default:
      return runs_after_vfork();
  }
}

static bool is_listed(const char* path) {
  DIR* directory = opendir(".");
  bool found = false;
  for (const struct dirent* entry = readdir(directory); entry != NULL; entry = readdir(directory)) {
    found = found || strcmp(entry->d_name, path) == 0;
  }
  closedir(directory);
  return found;
}

enum { LOOKS = 9 };

static bool finds(int which, const char* path) {
  struct stat status;
  struct statx more;
  char whole[PATH_MAX];
  glob_t found;
  switch (which) {
    case 0:
      return close(open(path, O_RDONLY)) == 0;
    case 1:
      return closes(fopen(path, "r"), fclose);
    case 2:
      return stat(path, &status) == 0;
    case 3:
      return statx(AT_FDCWD, path, 0, STATX_SIZE, &more) == 0;
    case 4:
      return access(path, R_OK) == 0;
    case 5:
      return realpath(path, whole) != NULL;
    case 6:
      take_away("latest");
      return syscall(SYS_symlinkat, path, AT_FDCWD, "latest") == 0 && stat("latest", &status) == 0;
    case 7:
      return glob(path, 0, NULL, &found) == 0;
    default:
      return is_listed(path);
  }
}

static const char* name_of(const char* kind, int number) {
  static char name[40];
  snprintf(name, sizeof name, "%s%d.nc", kind, number);
  return trying = name;
}

// Storage stays slow afterwards, so an operation that did not wait would be done before the file.
static void let_go_of(const char* path) {
  EXPECT(!is_there(path));
  take_away("stall");
}

// The eighth byte of a CDF-1 file is the last of its number of records.
static void other_link(void) {
  const System system = start(0, 4, FEW);
  output(&system, "first.nc");
  EXPECT(rank != 0 || link("first.nc", "second.nc") == 0);
  MPI_Barrier(MPI_COMM_WORLD);
  int file = 0;
  OK(PIOc_open(system.id, "first.nc", PIO_WRITE, &file));
  OK(write_record(&system, file, 1, 1));
  OK(PIOc_closefile(file));
  if (rank == 0) {
    char header[8];
    const int descriptor = open("second.nc", O_RDONLY);
    EXPECT(read(descriptor, header, sizeof header) == sizeof header && header[7] == 2);
    close(descriptor);
  }
  MPI_Barrier(MPI_COMM_WORLD);
}

// Ranks 2 and 3 have no I/O system.
static void own_changes(void) {
  const System system = start(0, 2, FEW);
  for (int which = 0; which < CHANGES; ++which) {
    const char* path = name_of("change", which);
    stall();
    const int file = system.is_member ? create(&system, path) : 0;
    if (system.is_member) {
      OK(write_record(&system, file, 0, 7));
      OK(which % 2 == 0 ? PIOc_closefile(file) : PIOc_sync(file));
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == which % 3) {
      put_there("old");
      take_away("new");
      let_go_of(path);
      EXPECT(changes(which));
      EXPECT(is_there(path));
    }
  }
}

static void own_looks(void) {
  const System system = start(0, 2, FEW);
  for (int which = 0; which < 2 * LOOKS; ++which) {
    const char* path = name_of("look", which);
    stall();
    output(&system, path);
    if (rank == (which < LOOKS ? 1 : 3)) {
      EXPECT(access("absent", F_OK) != 0 && errno == ENOENT);
      EXPECT(closes(fopen("stall", "r"), fclose) && closes(fopen("/dev/null", "w"), fclose));
      let_go_of(path);
      EXPECT(finds(which % LOOKS, path));
    }
  }
}

// The last rank opens a file for writing while the others are inside a close that needs it.
static void late_rank(void) {
  const System system = start(0, 4, FEW);
  const int file = create(&system, "late.nc");
  OK(write_record(&system, file, 0, 7));
  for (int times = 0; rank == 3 && times < 200; ++times) {
    EXPECT(changes(0) && access("late.nc", F_OK) != 0);
  }
  OK(PIOc_closefile(file));
}

// Its many records take many steps, between which another job's would fit.
static void long_history(const System* system, const char* path) {
  if (system->is_member) {
    const int file = create(system, path);
    for (int record = 0; record < 3; ++record) {
      OK(write_record(system, file, record, record));
    }
    OK(PIOc_closefile(file));
  }
  MPI_Barrier(MPI_COMM_WORLD);
}

static void other_systems(void) {
  const System first = start(0, 2, MANY);
  const System second = start(2, 2, FEW);
  long_history(&first, "history.nc");
  output(&second, "restart.nc");
  EXPECT(rank != 3 || (access("restart.nc", F_OK) == 0 && is_there("history.nc")));
  long_history(&first, "again.nc");
  if (second.is_member) {
    int file = 0;
    OK(PIOc_open(second.id, "again.nc", PIO_NOWRITE, &file));
    EXPECT(records_in(file) == 3);
  }
}

static void other_program(void) {
  const System system = start(0, 4, MANY);
  long_history(&system, "history.nc");
  hold();
}

static void append(const System* system, const char* path, int records) {
  int file = 0;
  OK(PIOc_open(system->id, path, PIO_WRITE, &file));
  EXPECT(records_in(file) == records);
  OK(write_record(system, file, records, records));
  OK(PIOc_closefile(file));
}

// Nothing is stored until rank 0 lets go. Later the test appends a record to each file.
static void reopening(void) {
  const System system = start(0, 4, FEW);
  const char* const paths[] = {"classic.nc", "netcdf4.nc"};
  int file = 0;
  output(&system, "first.nc");
  EXPECT(access("first.nc", F_OK) == 0);
  stall();
  for (int i = 0; i < COUNT(paths); ++i) {
    OK(PIOc_closefile(create_as(&system, paths[i], i == 0 ? PIO_IOTYPE_PNETCDF : PIO_IOTYPE_NETCDF4P)));
  }
  for (int record = 0; record < 6; ++record) {
    append(&system, paths[record % 2], record / 2);
  }
  append(&system, "first.nc", 1);
  OK(PIOc_open(system.id, paths[1], PIO_NOWRITE, &file));
  EXPECT(records_in(file) == 3);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) {
    let_go_of(paths[0]);
  }
  PIO_Offset chunks[2] = {0, 0};
  OK(PIOc_inq_var_chunking(file, 0, NULL, chunks));
  EXPECT(chunks[1] == FEW);
  OK(PIOc_closefile(file));
  hold();
  append(&system, paths[0], 4);
  append(&system, paths[1], 4);
}

// The server has not yet opened the file again when the model wants it out of the way.
static void renaming_after_reopening(void) {
  const System system = start(0, 4, MANY);
  int file = 0;
  output(&system, "peeked.nc");
  EXPECT(access("peeked.nc", F_OK) == 0);
  const int other = create(&system, "other.nc");
  OK(write_record(&system, other, 0, 7));
  OK(PIOc_open(system.id, "peeked.nc", PIO_NOWRITE, &file));
  EXPECT(rank != 3 || rename("peeked.nc", "moved.nc") == 0);
  MPI_Barrier(MPI_COMM_WORLD);
  OK(PIOc_closefile(file));
  OK(PIOc_closefile(other));
}

static void renaming_while_open(void) {
  const System system = start(0, 4, MANY);
  const int file = create(&system, "history.nc");
  OK(PIOc_sync(file));
  EXPECT(rank != 3 || rename("history.nc", "moved.nc") == 0);
  MPI_Barrier(MPI_COMM_WORLD);
  OK(write_record(&system, file, 0, 7));
  OK(PIOc_closefile(file));
  unsigned char start[8];  // the signature and the number of records
  const int moved = open("moved.nc", O_RDONLY);
  EXPECT(read(moved, start, sizeof start) == sizeof start && start[7] == 1);
}

static void replaced_by_other_system(void) {
  const System first = start(0, 2, FEW);
  const System second = start(2, 2, FEW);
  stall();
  output(&first, "shared.nc");
  long_history(&second, "shared.nc");
  take_away("stall");
  if (first.is_member) {
    append(&first, "shared.nc", 3);
  }
}

static void killed(void) {
  const System system = start(0, 4, MANY);
  output(&system, "first.nc");
  EXPECT(access("first.nc", F_OK) == 0);
  stall();
  long_history(&system, "history.nc");
  raise(SIGKILL);
}

static void finalizing(void) {
  const System system = start(0, 4, FEW);
  stall();
  output(&system, "last.nc");
  OK(PIOc_finalize(system.id));
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) {
    let_go_of("last.nc");
  }
  MPI_Finalize();
  exit(is_there("last.nc") ? 0 : 3);
}

// For one process without a launcher.
static void exiting(void) {
  const System system = start(0, 1, FEW);
  stall();
  output(&system, "last.nc");
  let_go_of("last.nc");
  exit(0);
}

// Open MPI's launcher can crash if one rank aborts while another waits in MPI_Finalize.
static void await_abort_if(bool has_no_system) {
  if (has_no_system) {
    pause();
  }
}

static void failing(void) {
  const System system = start(0, 2, FEW);
  const System alike = start(0, 2, FEW);
  const System apart = start(2, 1, FEW);
  const System* own = apart.is_member ? &apart : &alike;
  const int file = own->is_member ? create(own, apart.is_member ? "apart.nc" : "alike.nc") : 0;
  put_there("old");
  put_there("fail-flush");
  stall();
  output(&system, "lost.nc");
  take_away("stall");
  EXPECT(access("lost.nc", F_OK) != 0);
  take_away("fail-flush");
  for (int which = 0; which < CHANGES; ++which) {
    name_of("refusal", which);
    EXPECT(!changes(which) && is_there("old") && !is_there("new"));
  }
  if (own->is_member) {
    int other = 0;
    EXPECT(apart.is_member || write_record(own, file, 0, 7) == PIO_EIO);
    EXPECT(PIOc_sync(file) == PIO_EIO && records_in(file) == 0);
    EXPECT(PIOc_create(own->id, "later.nc", PIO_CLOBBER, &other) == PIO_EIO);
    EXPECT(PIOc_open(own->id, "absent.nc", PIO_NOWRITE, &other) == PIO_EIO);
    EXPECT(PIOc_deletefile(own->id, "old") == PIO_EIO && is_there("old"));
    EXPECT(PIOc_closefile(file) == PIO_EIO);
  }
  hold();
  await_abort_if(!own->is_member);
}

// The model has closed its restart before it can hear that the history failed.
static void failing_unheard(void) {
  const System first = start(0, 2, FEW);
  const System second = start(2, 2, FEW);
  put_there("fail-flush");
  stall();
  output(&first, "history.nc");
  output(&first, "restart/same.nc");
  output(&second, "restart/other.nc");
  take_away("stall");
}

// The model has no job for a while, and rank 3 has never had one.
static void failing_between_jobs(void) {
  const System system = start(0, 2, FEW);
  put_there("fail-flush");
  stall();
  output(&system, "lost.nc");
  EXPECT(!system.is_member || PIOc_finalize(system.id) == PIO_NOERR);
  MPI_Barrier(MPI_COMM_WORLD);
  take_away("stall");
  int id = 0;
  OK(PIOc_Init_Intracomm(MPI_COMM_WORLD, 1, 1, 0, PIO_REARR_BOX, &id));
  EXPECT(!changes(0));
  hold();
}

static void* use_files(void* stop) {
  while (!atomic_load((atomic_bool*)stop)) {
    EXPECT(changes(0) && finds(2, "new"));
    finds(4, "threads1.nc");
  }
  return NULL;
}

static void threads(void) {
  const System system = start(0, 2, FEW);
  atomic_bool stop = false;
  pthread_t others[2];
  for (int i = 0; i < COUNT(others); ++i) {
    EXPECT(pthread_create(&others[i], NULL, use_files, &stop) == 0);
  }
  for (int number = 0; number < 6; ++number) {
    char path[] = "threads0.nc";
    path[7] += number % 3;
    output(&system, path);
  }
  atomic_store(&stop, true);
  for (int i = 0; i < COUNT(others); ++i) {
    pthread_join(others[i], NULL);
  }
}

// The child is made after its parent has asked the server, and before the close that it has to wait for.
static void forked_child(void) {
  const System system = start(0, 4, FEW);
  int channel[2];
  char byte = 0;
  output(&system, "first.nc");
  EXPECT(finds(0, "first.nc") && pipe(channel) == 0);
  const pid_t child = rank == 0 ? fork() : -1;
  if (child == 0) {
    _exit(read(channel[0], &byte, 1) == 1 && finds(0, "second.nc") && changes(0) ? 0 : 1);
  }
  stall();
  output(&system, "second.nc");
  if (rank == 0) {
    let_go_of("second.nc");
    EXPECT(write(channel[1], &byte, 1) == 1 && has_succeeded(child));
  }
}

static long size_of(const char* path) {
  struct stat status;
  const int file = open(path, O_RDONLY);
  const long size = lseek(file, 0, SEEK_END);
  return close(file) == 0 && stat(path, &status) == 0 && status.st_size == size ? size : -1;
}

// For a distributed file system, on which this node remembers what it found at each look. In every other
// round, the close has ended before the look.
static void cached_names(void) {
  const System system = start(0, 4, FEW);
  EXPECT(size_of("history.nc") < 0);
  long one_record = 0;
  for (int round = 0; round < 12; ++round) {
    const int earlier = round % 3;
    earlier == 0 ? output(&system, "history.nc") : append(&system, "history.nc", earlier);
    if (rank == 0) {
      EXPECT(round % 2 == 0 || changes(0));
      one_record = round == 0 ? size_of("history.nc") : one_record;
      EXPECT(one_record > 0 && size_of("history.nc") == one_record + earlier * FEW * (long)sizeof(double));
    }
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

static void waiting(void) {
  const System system = start(0, 4, FEW);
  output(&system, "stored.nc");
  EXPECT(is_there("stored.nc"));
}

// Each step has a record of history in each of two files. Every third ends with a restart, from another
// system.
static void campaign(void) {
  const System system = start(0, 4, FEW);
  const System restarts = start(0, 2, MANY / 50);
  const int synced = create(&system, "synced.nc");
  for (int step = 0; step < 300; ++step) {
    OK(write_record(&system, synced, step, step));
    OK(PIOc_sync(synced));
    output(&system, name_of("history", step));
    if (step % 3 != 2) {
      continue;
    }
    output(&restarts, name_of("restart/", step));
    if (rank == 0) {
      FILE* pointer = fopen("pointer.new", "w");
      EXPECT(pointer != NULL && fprintf(pointer, "%d", step) > 0 && fclose(pointer) == 0);
      EXPECT(rename("pointer.new", "pointer") == 0);
      remove(name_of("restart/", step - 3));
    }
  }
}

// It ignores every failure, as a Fortran model does with those of pio_closefile.
static void careless(void) {
  const System system = start(0, 4, MANY);
  output(&system, "restart/large.nc");
  hold();
  if (rank == 0) {
    closes(fopen("pointer", "w"), fclose);
  }
}

// The rank that writes the pointer has no I/O system.
static void careless_outsider(void) {
  const System system = start(0, 2, FEW);
  char pointer[PATH_MAX];
  EXPECT(realpath("pointer", pointer) != NULL);
  output(&system, "restart/small.nc");
  hold();
  if (rank == 3) {
    closes(fopen(pointer, "w"), fclose);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  await_abort_if(!system.is_member);
}

static void waiting_apart(void) {
  const System system = start(0, 2, FEW);
  output(&system, "stored.nc");
  EXPECT(is_there("stored.nc"));
}

static void piled_syncs(void) {
  const System system = start(0, 4, FEW);
  const int file = create(&system, "synced.nc");
  stall();
  for (int record = 0; record < 100; ++record) {
    OK(write_record(&system, file, record, record));
    OK(PIOc_sync(file));
  }
  take_away("stall");
}

int main(int argc, char** argv) {
#define SCENARIO(name) \
  { #name, name }
  const struct {
    const char* name;
    void (*run)(void);
  } scenarios[] = {SCENARIO(own_changes),
                   SCENARIO(own_looks),
                   SCENARIO(other_link),
                   SCENARIO(late_rank),
                   SCENARIO(other_systems),
                   SCENARIO(other_program),
                   SCENARIO(reopening),
                   SCENARIO(killed),
                   SCENARIO(finalizing),
                   SCENARIO(exiting),
                   SCENARIO(failing),
                   SCENARIO(failing_unheard),
                   SCENARIO(threads),
                   SCENARIO(forked_child),
                   SCENARIO(cached_names),
                   SCENARIO(waiting),
                   SCENARIO(campaign),
                   SCENARIO(careless),
                   SCENARIO(piled_syncs),
                   SCENARIO(renaming_after_reopening),
                   SCENARIO(renaming_while_open),
                   SCENARIO(replaced_by_other_system),
                   SCENARIO(failing_between_jobs),
                   SCENARIO(careless_outsider),
                   SCENARIO(waiting_apart)};
  int granted = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &granted);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  PIOc_set_iosystem_error_handling(PIO_DEFAULT, PIO_BCAST_ERROR, NULL);
  int chosen = 0;
  while (chosen < COUNT(scenarios) && strcmp(scenarios[chosen].name, argv[1]) != 0) {
    ++chosen;
  }
  EXPECT(chosen < COUNT(scenarios));
  scenarios[chosen].run();
  MPI_Finalize();
  return 0;
}
