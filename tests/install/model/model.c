// Each rank writes its own number into one cell, and reads back the next rank's.
#include <millrace.h>
#include <stdio.h>

int main(void) {
  millrace_connection io;
  millrace_connection_info job = {.struct_size = sizeof job};
  if (millrace_connect(NULL, &io) || millrace_inquire_connection(io, &job)) {
    fprintf(stderr, "%s\n", millrace_error_message());
    return 1;
  }
  const int64_t size = job.size, rank = job.rank, next = (rank + 1) % size;
  int value = 10 + job.rank;
  const millrace_open_options ahead = {.struct_size = sizeof ahead, .read_ahead = true};
  millrace_decomposition mine, theirs;
  millrace_file file;
  millrace_dimension ranks;
  millrace_variable cell;
  if (millrace_decompose(io, 1, &size, &rank, 1, NULL, &mine) ||
      millrace_decompose(io, 1, &size, &next, 1, NULL, &theirs) ||
      millrace_create(io, "out.nc", NULL, &file) || millrace_add_dimension(file, "rank", size, &ranks) ||
      millrace_add_variable(file, "cell", MILLRACE_INT32, 1, &ranks, NULL, &cell) ||
      millrace_write(cell, mine, MILLRACE_INT32, &value, 1, MILLRACE_NO_RECORD) || millrace_close(file) ||
      millrace_open(io, "out.nc", &ahead, &file) || millrace_prefetch(file, theirs, MILLRACE_NO_RECORD) ||
      millrace_find_variable(file, "cell", &cell) ||
      millrace_read(cell, theirs, MILLRACE_INT32, &value, 1, MILLRACE_NO_RECORD) || millrace_finish(io)) {
    fprintf(stderr, "%s\n", millrace_error_message());
    return 1;
  }
  return value == 10 + next ? 0 : 1;
}
