// What the Fortran modules need beyond the C interface: communicators, blank-padded text, and buffers whose
// type and length are known. Variables and positions count from 1, and the fastest dimension comes first.
// The build declares these in Fortran, so they are written in C.
#pragma once

#include <pio.h>

extern "C" {

// `count` numbers, or `count` strings of `length` characters.
typedef struct buffer_t {
  void* first;
  size_t count;
  size_t length;
  int xtype;
} buffer_t;

// For a subroutine that has no status to return: prints the cause, if `status` is a failure.
void millrace_pio_report(int status);
void millrace_pio_abort();

int millrace_pio_init(MPI_Fint comm, int num_iotasks, int stride, int base, int rearranger, int* iosysid);

// Column c of `ranks` begins with the ranks of component c. A column has `column` entries.
int millrace_pio_init_async(MPI_Fint world, int io_count, int io_ranks[], int count, int sizes[], int column,
                            int ranks[], MPI_Fint* io_comm, MPI_Fint comms[], int rearranger, int iosysids[]);

int millrace_pio_init_from_comms(MPI_Fint world, int count, const MPI_Fint comms[], MPI_Fint io_comm,
                                 int rearranger, int iosysids[]);
int millrace_pio_decompose(int iosysid, int type, int ndims, const int lengths[], int held, const int map[],
                           int* ioid, int rearranger);
int millrace_pio_write_map(const char* path, int ndims, const int lengths[], PIO_Offset held,
                           PIO_Offset map[], MPI_Fint comm);
int millrace_pio_read_map(const char* path, int* ndims, int** lengths, PIO_Offset* held, PIO_Offset** map,
                          MPI_Fint comm);
int millrace_pio_put_att(int ncid, int varid, const char* name, const buffer_t* values);
int millrace_pio_get_att(int ncid, int varid, const char* name, const buffer_t* values);
int millrace_pio_get_fill(int ncid, int varid, int* no_fill, const buffer_t* value);
int millrace_pio_put(int ncid, int varid, int starts, const int start[], int counts, const int count[],
                     const buffer_t* values);
int millrace_pio_get(int ncid, int varid, int starts, const int start[], int counts, const int count[],
                     const buffer_t* values);

// Copies all values of one variable to another, which may be in another file.
int millrace_pio_copy(int from_ncid, int from_varid, int to_ncid, int to_varid);

int millrace_pio_write(int ncid, int varid, int ioid, const buffer_t* values, const void* fill);

// Elements that the map skips become 0, as models expect.
int millrace_pio_read(int ncid, int varid, int ioid, const buffer_t* values);
}
