/* A model that knows only ParallelIO's C interface. It runs the named scenarios on four ranks, and checks
 * what comes back; test_c.py judges the files. */
#include <errno.h>
#include <pio.h>
#include <unistd.h>

#define EXPECT(condition) expect(condition, #condition, __LINE__)
#define OK(call) EXPECT((call) == PIO_NOERR)

enum { RANKS = 4, NY = 3, NX = 4, CELLS = NY * NX, HELD = CELLS / RANKS, FRAMES = 3, NETCDF4_FORMAT = 3 };

static int rank;
static const int shape[] = {NY, NX};

static void expect(bool condition, const char* text, int line) {
  if (!condition) {
    fprintf(stderr, "rank %d, line %d: %s\n", rank, line, text);
    MPI_Abort(MPI_COMM_WORLD, 3);
  }
}

/* A model that links netCDF has this function. */
const char* nc_strerror(int status) {
  return status == PIO_ENOTVAR ? "netCDF's own words" : "other words";
}

/* The first I/O task is rank 1. */
static int start(void) {
  int system = 0;
  OK(PIOc_Init_Intracomm(MPI_COMM_WORLD, 2, 2, 1, PIO_REARR_BOX, &system));
  return system;
}

/* Cells are dealt out backwards, and nobody holds cell 0. */
static int cell_of(int element) {
  return CELLS - 1 - (element * RANKS + rank);
}

static int decompose(int system, int rearranger) {
  PIO_Offset map[HELD];
  for (int i = 0; i < HELD; ++i) {
    map[i] = cell_of(i) == 0 ? 0 : cell_of(i) + 1;
  }
  int ioid = 0;
  OK(PIOc_InitDecomp(system, PIO_DOUBLE, 2, shape, HELD, map, &ioid, &rearranger, NULL, NULL));
  EXPECT(PIOc_get_local_array_size(ioid) == HELD);
  return ioid;
}

static void write_frame(int file, int variable, int ioid, int frame) {
  double values[HELD];
  for (int i = 0; i < HELD; ++i) {
    values[i] = 100 * frame + cell_of(i);
  }
  OK(PIOc_setframe(file, variable, frame));
  OK(PIOc_write_darray(file, variable, ioid, HELD, values, NULL));
}

static void check_frame(int file, int variable, int ioid, int frame) {
  double values[HELD] = {-5, -5, -5};
  OK(PIOc_setframe(file, variable, frame));
  OK(PIOc_read_darray(file, variable, ioid, HELD, values));
  for (int i = 0; i < HELD; ++i) {
    EXPECT(values[i] == (cell_of(i) == 0 ? -5 : 100 * frame + cell_of(i)));
  }
}

/* Variable 0 is T(time, y, x). A `times` of 0 is unlimited. */
static int create_history(int system, int iotype, const char* path, int mode, int times) {
  int file = 0;
  int dims[3];
  const float fill = -1;
  OK(PIOc_createfile(system, &file, &iotype, path, mode));
  OK(PIOc_def_dim(file, "time", times, &dims[0]));
  OK(PIOc_def_dim(file, "y", NY, &dims[1]));
  OK(PIOc_def_dim(file, "x", NX, &dims[2]));
  OK(PIOc_def_var(file, "T", PIO_FLOAT, 3, dims, NULL));
  OK(PIOc_def_var_fill(file, 0, PIO_FILL, &fill));
  return file;
}

static void write_history(int system, int ioid, int iotype, const char* path, int mode) {
  const int file = create_history(system, iotype, path, mode, PIO_UNLIMITED);
  const int time_dimension = 0;
  const int x_dimension = 2;
  const double range[] = {1.5, 2.5};
  int time = 0;
  int x = 0;
  if (iotype == PIO_IOTYPE_NETCDF4C) {
    OK(PIOc_def_var_chunking(file, 0, 0, (PIO_Offset[]){1, NY, 2}));
    OK(PIOc_def_var_deflate(file, 0, 1, 1, 2));
  }
  OK(PIOc_def_var(file, "time", PIO_DOUBLE, 1, &time_dimension, &time));
  OK(PIOc_def_var(file, "draft", PIO_SHORT, 1, &x_dimension, &x));
  OK(PIOc_put_att_text(file, 0, "unit", 1, "K"));
  OK(PIOc_rename_att(file, 0, "unit", "units"));
  OK(PIOc_put_att_double(file, 0, "range", PIO_FLOAT, 2, range));
  OK(PIOc_put_att_int(file, PIO_GLOBAL, "writer", PIO_INT, 1, &rank));
  int first_writer = -1;
  EXPECT(rank != 0 || /* one rank may inquire alone */
         (PIOc_get_att_int(file, PIO_GLOBAL, "writer", &first_writer) == PIO_NOERR && first_writer == 1));
  OK(PIOc_rename_var(file, x, "x"));
  OK(PIOc_rename_dim(file, 1, "row"));
  OK(PIOc_enddef(file));

  int writer = -1;
  OK(PIOc_get_att_int(file, PIO_GLOBAL, "writer", &writer));
  EXPECT(writer == 1);
  OK(PIOc_put_vars_int(file, x, (PIO_Offset[]){1}, (PIO_Offset[]){2}, (PIO_Offset[]){2}, (int[]){rank, 7}));
  for (PIO_Offset frame = 0; frame < FRAMES - 1; ++frame) {
    write_frame(file, 0, ioid, (int)frame);
    OK(PIOc_put_var1_double(file, time, &frame, &(double){0.5 * frame + rank}));
  }
  EXPECT(access(path, F_OK) != 0);
  MPI_Barrier(MPI_COMM_WORLD);
  OK(PIOc_sync(file));
  EXPECT(access(path, F_OK) == 0);
  OK(PIOc_closefile(file));
  EXPECT(!PIOc_File_is_Open(file));
}

static void append_to_history(int system, int ioid, const char* path) {
  int iotype = PIO_IOTYPE_PNETCDF;
  int file = 0;
  int ndims = 0;
  int nvars = 0;
  int natts = 0;
  int unlimited = -1;
  int format = 0;
  int dims[3];
  nc_type type = 0;
  PIO_Offset length = 0;
  char name[PIO_MAX_NAME + 1];
  long x[NX];
  OK(PIOc_openfile(system, &file, &iotype, path, PIO_WRITE));
  OK(PIOc_inq(file, &ndims, &nvars, &natts, &unlimited));
  EXPECT(ndims == 3 && nvars == 3 && natts == 1 && unlimited == 0);
  OK(PIOc_inq_var(file, 0, name, &type, &ndims, dims, &natts));
  EXPECT(strcmp(name, "T") == 0 && type == PIO_FLOAT && ndims == 3 && dims[2] == 2 && natts == 3);
  OK(PIOc_inq_att(file, 0, "range", &type, &length));
  EXPECT(type == PIO_FLOAT && length == 2);
  EXPECT(PIOc_Set_File_Error_Handling(file, PIO_RETURN_ERROR) == PIO_INTERNAL_ERROR);
  EXPECT(PIOc_enddef(file) == PIO_ENOTINDEFINE);
  OK(PIOc_inq_format(file, &format));
  OK(PIOc_put_att_text(file, 0, "units", 1, "C"));
  EXPECT(PIOc_enddef(file) == (format == NETCDF4_FORMAT ? PIO_NOERR : PIO_ENOTINDEFINE));
  PIOc_Set_File_Error_Handling(file, PIO_INTERNAL_ERROR);
  OK(PIOc_get_var_long(file, 2, x));
  EXPECT(x[0] == PIO_FILL_SHORT && x[1] == 1 && x[3] == 7);
  write_frame(file, 0, ioid, FRAMES - 1);
  OK(PIOc_inq_dimlen(file, 0, &length));
  EXPECT(length == FRAMES);
  for (int frame = 0; frame < FRAMES; ++frame) {
    check_frame(file, 0, ioid, frame);
  }
  OK(PIOc_closefile(file));
}

static void formats(void) {
  const struct {
    const char* path;
    int iotype;
    int mode;
  } files[] = {{"cdf1.nc", PIO_IOTYPE_NETCDF, PIO_CLOBBER},
               {"cdf2.nc", PIO_IOTYPE_PNETCDF, PIO_64BIT_OFFSET},
               {"cdf5.nc", PIO_IOTYPE_PNETCDF, PIO_64BIT_DATA},
               {"deflated.nc", PIO_IOTYPE_NETCDF4C, PIO_CLOBBER},
               {"netcdf4.nc", PIO_IOTYPE_NETCDF4P, PIO_NOCLOBBER}};
  const int system = start();
  int io_rank = 0;
  OK(PIOc_iotask_rank(system, &io_rank));
  EXPECT(io_rank == (rank % 2 == 1 ? rank / 2 : -1));
  for (int f = 0; f < 5; ++f) {
    const int ioid = decompose(system, f % 2 == 0 ? PIO_REARR_BOX : PIO_REARR_SUBSET);
    write_history(system, ioid, files[f].iotype, files[f].path, files[f].mode);
    append_to_history(system, ioid, files[f].path);
    OK(PIOc_freedecomp(system, ioid));
  }
  OK(PIOc_free_iosystem(system));
}

/* Input files often have a time dimension that is not unlimited. */
static void fixed_time(void) {
  const int system = start();
  const int ioid = decompose(system, PIO_REARR_BOX);
  const int file = create_history(system, PIO_IOTYPE_PNETCDF, "fixed.nc", PIO_CLOBBER, FRAMES);
  OK(PIOc_enddef(file));
  for (int frame = FRAMES - 1; frame >= 0; --frame) {
    write_frame(file, 0, ioid, frame);
  }
  check_frame(file, 0, ioid, 1);
  OK(PIOc_closefile(file));
  OK(PIOc_finalize(system));
}

static void several_at_once(void) {
  const int system = start();
  const int file = create_history(system, PIO_IOTYPE_NETCDF4P, "multi.nc", PIO_CLOBBER, PIO_UNLIMITED);
  int ioid = 0;
  int second = 0;
  int column[NY];
  OK(PIOc_def_var(file, "U", PIO_INT, 3, (int[]){0, 1, 2}, &second));
  OK(PIOc_InitDecomp_bc(system, PIO_INT, 2, shape, (long[]){0, rank}, (long[]){NY, 1}, &ioid));
  int values[] = {rank, rank, rank, 10 + rank, 20 + rank, 30 + rank};
  OK(PIOc_write_darray_multi(file, (int[]){0, second}, ioid, 2, NY, values, (int[]){0, 1}, NULL, false));
  OK(PIOc_get_vard_int(file, second, ioid, 1, column));
  EXPECT(memcmp(column, values + NY, sizeof column) == 0);
  OK(PIOc_closefile(file));
  OK(PIOc_finalize(system));
}

/* Mistakes that ParallelIO puts up with. */
static void lenience(void) {
  const int system = start();
  const int length = NX;
  int iotype = PIO_IOTYPE_NETCDF4P;
  int file = create_history(system, iotype, "lenient.nc", PIO_CLOBBER, PIO_UNLIMITED);
  int ioid = 0;
  int x = 0;
  int no_fill = -1;
  int fill = 0;
  OK(PIOc_def_var(file, "x", PIO_INT, 1, (int[]){2}, &x));
  OK(PIOc_inq_filter_avail(file, 32015));
  EXPECT(PIOc_inq_filter_avail(file, 4) == PIO_ENOFILTER);
  PIOc_Set_File_Error_Handling(file, PIO_BCAST_ERROR);
  EXPECT(PIOc_put_att_int(file, x, "cut", PIO_SHORT, 2, (int[]){65536 + 5, -3}) == PIO_ERANGE);
  OK(PIOc_closefile(file));

  OK(PIOc_openfile(system, &file, &iotype, "lenient.nc", PIO_WRITE));
  OK(PIOc_inq_var_fill(file, x, &no_fill, &fill));
  EXPECT(no_fill == 0 && fill == PIO_FILL_INT);
  OK(PIOc_init_decomp(system, PIO_INT, 1, &length, 1, &(PIO_Offset){rank}, &ioid, 0, NULL, NULL));
  OK(PIOc_write_darray(file, x, ioid, 1, &rank, &(int){-9}));
  OK(PIOc_closefile(file));
  OK(PIOc_finalize(system));
}

/* Only rank 3 has an entry past the last cell, and every rank hears of it. */
static void map_past_the_end(void) {
  const int system = start();
  const int length = NX;
  int ioid = 0;
  char text[PIO_MAX_NAME + 1];
  PIOc_Set_IOSystem_Error_Handling(system, PIO_RETURN_ERROR);
  EXPECT(PIOc_InitDecomp(system, PIO_INT, 1, &length, 1, &(PIO_Offset){rank + 2}, &ioid, NULL, NULL, NULL) ==
         PIO_EINVAL);
  OK(PIOc_strerror(PIO_EINVAL, text));
  EXPECT(strstr(text, "rank 3 has the entry 5") != NULL);
  EXPECT(PIOc_init_decomp(system, PIO_INT, 1, &length, 1, &(PIO_Offset){rank + 1}, &ioid, 0, NULL, NULL) ==
         PIO_EINVAL);
  EXPECT(PIOc_InitDecomp_ReadOnly(system, PIO_INT, 1, &length, 1, &(PIO_Offset){9}, &ioid, NULL, NULL,
                                  NULL) == PIO_EINVAL);
  OK(PIOc_InitDecomp(system, PIO_INT, 1, &length, 1, &(PIO_Offset){rank + 1}, &ioid, NULL, NULL, NULL));
  OK(PIOc_finalize(system));
}

/* Frame 1 has a value that does not fit, in cell 6. The slot that the map skips always has one. */
static void frame_out_of_range(void) {
  const int system = start();
  const int ioid = decompose(system, PIO_REARR_BOX);
  PIOc_Set_IOSystem_Error_Handling(system, PIO_RETURN_ERROR);
  const int file = create_history(system, PIO_IOTYPE_PNETCDF, "range.nc", PIO_CLOBBER, 2);
  OK(PIOc_enddef(file));
  for (int frame = 0; frame < 2; ++frame) {
    double values[HELD];
    for (int i = 0; i < HELD; ++i) {
      values[i] = cell_of(i) == 0 || (cell_of(i) == 6 && frame == 1) ? 1e300 : 100 * frame + cell_of(i);
    }
    OK(PIOc_put_vard_double(file, 0, ioid, frame, values));
    EXPECT(PIOc_sync(file) == (frame == 0 ? PIO_NOERR : PIO_ERANGE));
  }
  EXPECT(PIOc_closefile(file) == PIO_ERANGE);
  const int unsynced = create_history(system, PIO_IOTYPE_PNETCDF, "unsynced.nc", PIO_CLOBBER, 2);
  OK(PIOc_put_vard_double(unsynced, 0, ioid, 0, (double[]){rank == 2 ? 1e300 : 1, 2, 3}));
  EXPECT(PIOc_closefile(unsynced) == PIO_ERANGE);
  PIOc_finalize(system);
}

static void put_out_of_range(void) {
  const int system = start();
  PIOc_Set_IOSystem_Error_Handling(system, PIO_RETURN_ERROR);
  const int file = create_history(system, PIO_IOTYPE_PNETCDF, "put.nc", PIO_CLOBBER, PIO_UNLIMITED);
  EXPECT(PIOc_put_vara_double(file, 0, (PIO_Offset[]){0, 0, 0}, (PIO_Offset[]){1, 1, NX},
                              (double[]){1, 1e300, 3, 4}) == PIO_ERANGE);
  OK(PIOc_closefile(file));
  OK(PIOc_finalize(system));
}

/* Even ranks have floats, and odd ranks doubles. Cell 5 of the last frame is too large for a short. */
static void write_mixed_types(int system, int ioid, const char* path, int times) {
  const int file = create_history(system, PIO_IOTYPE_PNETCDF, path, PIO_CLOBBER, times);
  const PIO_Offset place[] = {FRAMES - 1, 1, 1};
  OK(PIOc_enddef(file));
  for (int frame = 0; frame < FRAMES; ++frame) {
    float floats[HELD];
    double doubles[HELD];
    for (int i = 0; i < HELD; ++i) {
      doubles[i] = floats[i] = (float)(100 * frame + cell_of(i));
    }
    OK(rank % 2 == 0 ? PIOc_put_vard_float(file, 0, ioid, frame, floats)
                     : PIOc_put_vard_double(file, 0, ioid, frame, doubles));
  }
  OK(rank % 2 == 0 ? PIOc_put_var1_float(file, 0, place, &(float){0})
                   : PIOc_put_var1_double(file, 0, place, &(double){1e6}));
  OK(rank % 2 == 0 ? PIOc_put_att_float(file, 0, "factor", PIO_FLOAT, 1, &(float){0})
                   : PIOc_put_att_double(file, 0, "factor", PIO_FLOAT, 1, &(double){2}));
  OK(PIOc_closefile(file));
}

static void read_mixed_types(int system, int ioid, const char* path) {
  int file = 0;
  int narrow = 0;
  short shorts[HELD];
  PIO_Offset map[HELD];
  OK(PIOc_open(system, path, PIO_NOWRITE, &file));
  for (int frame = 0; frame < FRAMES - 1; ++frame) {
    double doubles[HELD] = {-5, -5, -5};
    int ints[HELD] = {-5, -5, -5};
    OK(rank % 2 == 0 ? PIOc_get_vard_int(file, 0, ioid, frame, ints)
                     : PIOc_get_vard_double(file, 0, ioid, frame, doubles));
    for (int i = 0; i < HELD; ++i) {
      EXPECT((rank % 2 == 0 ? ints[i] : doubles[i]) == (cell_of(i) == 0 ? -5 : 100 * frame + cell_of(i)));
      map[i] = cell_of(i) == 0 ? -1 : cell_of(i);
    }
  }
  OK(PIOc_init_decomp(system, PIO_SHORT, 2, shape, HELD, map, &narrow, 0, NULL, NULL));
  EXPECT(PIOc_get_vard_short(file, 0, narrow, FRAMES - 1, shorts) == PIO_ERANGE);
  for (int i = 0; i < HELD && cell_of(i) != 0; ++i) {
    EXPECT(shorts[i] == (cell_of(i) == 5 ? PIO_FILL_SHORT : 100 * (FRAMES - 1) + cell_of(i)));
  }
  OK(PIOc_closefile(file));
}

static void mixed_types(void) {
  const int system = start();
  const int ioid = decompose(system, PIO_REARR_BOX);
  PIOc_Set_IOSystem_Error_Handling(system, PIO_RETURN_ERROR);
  write_mixed_types(system, ioid, "records.nc", PIO_UNLIMITED);
  read_mixed_types(system, ioid, "records.nc");
  write_mixed_types(system, ioid, "frames.nc", FRAMES);
  read_mixed_types(system, ioid, "frames.nc");
  OK(PIOc_finalize(system));
}

/* Every rank holds the one cell, and the first I/O task's value is stored. */
static void shared_cell_of_a_frame(void) {
  const int system = start();
  int ioid = 0;
  OK(PIOc_init_decomp(system, PIO_INT, 2, shape, 1, &(PIO_Offset){0}, &ioid, 0, NULL, NULL));
  const int file = create_history(system, PIO_IOTYPE_PNETCDF, "shared.nc", PIO_CLOBBER, 2);
  OK(PIOc_put_vard_int(file, 0, ioid, 0, &rank));
  OK(PIOc_closefile(file));
  OK(PIOc_finalize(system));
}

/* Each rank gives another text, of another length. */
static void put_own_text(int file, int variable, const char* name) {
  static const char* const texts[RANKS] = {"", "the root's", "2", "the last rank's"};
  OK(PIOc_put_att_text(file, variable, name, (PIO_Offset)strlen(texts[rank]), texts[rank]));
}

static void expect_roots_text(int file, int variable, const char* name) {
  char text[PIO_MAX_NAME] = "";
  PIO_Offset length = 0;
  OK(PIOc_inq_attlen(file, variable, name, &length));
  OK(PIOc_get_att_text(file, variable, name, text));
  EXPECT(strcmp(text, "the root's") == 0 && length == (PIO_Offset)strlen(text));
}

static void text_of_the_root(void) {
  const int system = start();
  int number = 0;
  PIOc_Set_IOSystem_Error_Handling(system, PIO_RETURN_ERROR);
  int file = create_history(system, PIO_IOTYPE_PNETCDF, "texts.nc", PIO_CLOBBER, PIO_UNLIMITED);
  put_own_text(file, 0, "asked");
  expect_roots_text(file, 0, "asked");
  put_own_text(file, 0, "old");
  OK(PIOc_rename_att(file, 0, "old", "renamed"));
  put_own_text(file, 0, "removed");
  OK(PIOc_del_att(file, 0, "removed"));
  put_own_text(file, 0, "number");
  OK(PIOc_put_att_int(file, 0, "number", PIO_INT, 1, &rank));
  EXPECT(PIOc_put_att_text(file, 0, "missing", 1, NULL) == PIO_EINVAL);
  EXPECT(PIOc_put_att_text(file, 0, "ill/named", 1, "K") == PIO_EINVAL);
  put_own_text(file, PIO_GLOBAL, "title");
  OK(PIOc_enddef(file));
  if (rank == 3) {
    expect_roots_text(file, 0, "renamed");
    expect_roots_text(file, PIO_GLOBAL, "title");
    OK(PIOc_get_att_int(file, 0, "number", &number));
    EXPECT(number == 1);
  }

  const int other = create_history(system, PIO_IOTYPE_PNETCDF, "copied.nc", PIO_CLOBBER, PIO_UNLIMITED);
  OK(PIOc_put_att_text(other, 0, "title", 1, &"0123"[rank]));
  OK(PIOc_copy_att(file, PIO_GLOBAL, "title", other, 0));
  expect_roots_text(other, 0, "title");
  OK(PIOc_closefile(other));

  OK(PIOc_redef(file));
  put_own_text(file, PIO_GLOBAL, "last");
  OK(PIOc_closefile(file));
  OK(PIOc_open(system, "texts.nc", PIO_WRITE, &file));
  expect_roots_text(file, PIO_GLOBAL, "last");
  OK(PIOc_closefile(file));
  OK(PIOc_finalize(system));
}

/* A netCDF-4 file needs no enddef, and enters define mode again by itself. */
static void text_among_values(void) {
  const int system = start();
  const int ioid = decompose(system, PIO_REARR_BOX);
  const int file = create_history(system, PIO_IOTYPE_NETCDF4P, "among.nc", PIO_CLOBBER, PIO_UNLIMITED);
  OK(PIOc_put_att(file, 0, "typed", rank == 1 ? PIO_CHAR : 0, 1, "K"));
  OK(PIOc_put_att_text(file, 0, "empty", rank == 1, rank == 1 ? "K" : NULL));
  put_own_text(file, 0, "before");
  write_frame(file, 0, ioid, 0);
  put_own_text(file, 0, "after");
  if (rank == 0) {
    expect_roots_text(file, 0, "before");
    expect_roots_text(file, 0, "after");
  }
  OK(PIOc_put_att_int(file, 0, "number", PIO_INT, 1, &rank));
  OK(PIOc_closefile(file));
  OK(PIOc_finalize(system));
}

/* Only the root's text counts, a wrong one fails on all ranks, and any rank may ask alone. */
static void lone_inquiry(void) {
  const int system = start();
  PIOc_Set_IOSystem_Error_Handling(system, PIO_RETURN_ERROR);
  const int file = create_history(system, PIO_IOTYPE_PNETCDF, "lone.nc", PIO_CLOBBER, PIO_UNLIMITED);
  EXPECT(PIOc_put_att_text(file, 0, "refused", 1, rank == 1 ? NULL : "K") == PIO_EINVAL);
  OK(PIOc_put_att_text(file, 0, "units", 1, rank == 1 ? "K" : NULL));
  for (int asking = 0; asking < RANKS; ++asking) {
    put_own_text(file, 0, "asked");
    if (rank == asking) {
      expect_roots_text(file, 0, "asked");
    }
    MPI_Barrier(MPI_COMM_WORLD);
  }
  OK(PIOc_closefile(file));
  OK(PIOc_finalize(system));
}

static void diskless(void) {
  enum { DISKLESS = 0x8 };
  const int system = start();
  int file = 0;
  PIOc_Set_IOSystem_Error_Handling(system, PIO_RETURN_ERROR);
  EXPECT(PIOc_create(system, "kept.nc", DISKLESS, &file) == PIO_ENOTBUILT);
  EXPECT(PIOc_open(system, "kept.nc", DISKLESS | PIO_WRITE, &file) == PIO_ENOTBUILT);
  OK(PIOc_finalize(system));
}

/* Two systems whose first decompositions have one shape. */
static void two_systems(void) {
  const int systems[] = {start(), start()};
  int ioid = 0;
  for (int s = 0; s < 2; ++s) {
    OK(PIOc_init_decomp(systems[s], PIO_INT, 2, shape, 1, &(PIO_Offset){4 * s + rank}, &ioid, 0, NULL, NULL));
  }
  OK(PIOc_finalize(systems[0]));
  OK(PIOc_finalize(systems[1]));
}

static void map_files(void) {
  const int system = start();
  const int ioid = decompose(system, PIO_REARR_BOX);
  int ndims = 0;
  int* lengths = NULL;
  PIO_Offset length = 0;
  PIO_Offset* map = NULL;
  OK(PIOc_write_decomp("map.txt", system, ioid, MPI_COMM_WORLD));
  OK(PIOc_readmap("map.txt", &ndims, &lengths, &length, &map, MPI_COMM_WORLD));
  EXPECT(ndims == 2 && lengths[1] == NX && length == HELD && map[0] == cell_of(0) + 1);
  free(lengths);
  free(map);

  int copy = 0;
  char title[PIO_MAX_NAME + 1];
  OK(PIOc_write_nc_decomp(system, "map.nc", PIO_CLOBBER, ioid, "dealt", NULL, 0));
  OK(PIOc_read_nc_decomp(system, "map.nc", &copy, MPI_COMM_WORLD, PIO_DOUBLE, title, NULL, NULL));
  EXPECT(strcmp(title, "dealt") == 0);
  OK(PIOc_write_decomp("copy.txt", system, copy, MPI_COMM_WORLD));

  OK(PIOc_set_iosystem_error_handling(PIO_DEFAULT, PIO_BCAST_ERROR, NULL));
  EXPECT(PIOc_readmap("short.txt", &ndims, &lengths, &length, &map, MPI_COMM_WORLD) == PIO_EINVAL);
  EXPECT(PIOc_readmap("unended.txt", &ndims, &lengths, &length, &map, MPI_COMM_WORLD) == PIO_EINVAL);
  OK(PIOc_set_iosystem_error_handling(PIO_DEFAULT, PIO_INTERNAL_ERROR, NULL));
  OK(PIOc_finalize(system));
}

static void errors(void) {
  const int system = start();
  const int ioid = decompose(system, PIO_REARR_BOX);
  int iotype = PIO_IOTYPE_NETCDF;
  int id = 0;
  double values[CELLS] = {0};
  char text[PIO_MAX_NAME + 1];
  EXPECT(PIOc_Set_IOSystem_Error_Handling(system, PIO_BCAST_ERROR) == PIO_INTERNAL_ERROR);
  EXPECT(PIOc_openfile(system, &id, &iotype, "absent.nc", PIO_NOWRITE) == ENOENT);
  EXPECT(PIOc_openfile(system, &id, &iotype, "short.txt", PIO_NOWRITE) == PIO_ENOTNC);
  EXPECT(PIOc_createfile(system, &id, &iotype, "absent/file.nc", PIO_CLOBBER) == ENOENT);
  EXPECT(PIOc_createfile(system, &id, &iotype, "short.txt", PIO_NOCLOBBER) == PIO_EEXIST);
  EXPECT(PIOc_deletefile(system, "absent.nc") == ENOENT);

  int file = create_history(system, iotype, "survivor.nc", PIO_CLOBBER, PIO_UNLIMITED);
  EXPECT(PIOc_inq_varid(file, "V", &id) == PIO_ENOTVAR);
  OK(PIOc_strerror(PIO_ENOTVAR, text));
  EXPECT(strstr(text, "survivor.nc") != NULL && strstr(text, "'V'") != NULL);
  EXPECT(strstr(text, "netCDF's own words") == text);
  OK(PIOc_strerror(PIO_EBADIOTYPE, text));
  EXPECT(strcmp(text, "Bad IO type") == 0);
  EXPECT(PIOc_inq_dimid(file, "z", &id) == PIO_EBADDIM);
  EXPECT(PIOc_inq_att(file, 0, "units", NULL, NULL) == PIO_ENOTATT);
  EXPECT(PIOc_def_dim(file, "x", 2, &id) == PIO_ENAMEINUSE);
  EXPECT(PIOc_def_dim(file, "again", PIO_UNLIMITED, &id) == PIO_EUNLIMIT);
  EXPECT(PIOc_def_var_deflate(file, 0, 1, 1, 1) == PIO_ENOTNC4);
  EXPECT(PIOc_inq_filter_avail(file, 1) == PIO_ENOTNC4);
  EXPECT(PIOc_rename_dim(file, 1, "x") == PIO_ENAMEINUSE);
  EXPECT(PIOc_rename_var(file, 0, "") == PIO_EINVAL);
  EXPECT(PIOc_redef(file) == PIO_EINDEFINE);
  OK(PIOc_def_var(file, "small", PIO_SHORT, 1, (int[]){2}, &id));
  OK(PIOc_enddef(file));
  EXPECT(PIOc_def_dim(file, "late", 2, NULL) == PIO_ENOTINDEFINE);
  EXPECT(PIOc_put_var_text(file, id, "text") == PIO_ECHAR);
  EXPECT(PIOc_put_var1_int(file, id, (PIO_Offset[]){NX}, &id) == PIO_EINVALCOORDS);
  EXPECT(PIOc_get_vara_double(file, id, (PIO_Offset[]){1}, (PIO_Offset[]){NX}, values) == PIO_EEDGE);
  EXPECT(PIOc_put_var_int(file, id, (int[]){1, rank == 1 ? 100000 : 2, 3, 4}) == PIO_ERANGE);
  EXPECT(PIOc_write_darray(file, 0, ioid, HELD, values, NULL) == PIO_EINVAL); /* no frame */
  write_frame(file, 0, ioid, 0);
  EXPECT(PIOc_write_darray(file, 0, ioid, HELD - 1, values, NULL) == PIO_EINVAL);
  EXPECT(PIOc_write_darray(file, 0, ioid + 1, HELD, values, NULL) == PIO_EBADID);
  EXPECT(PIOc_get_vard_double(file, 0, ioid, 1, values) == PIO_EINVALCOORDS);
  OK(PIOc_closefile(file));

  OK(PIOc_openfile(system, &file, &iotype, "survivor.nc", PIO_NOWRITE));
  EXPECT(PIOc_Set_File_Error_Handling(file, PIO_RETURN_ERROR) == PIO_BCAST_ERROR);
  EXPECT(PIOc_redef(file) == PIO_EPERM);
  EXPECT(PIOc_put_vard_double(file, 0, ioid, 0, values) == PIO_EPERM);
  OK(PIOc_closefile(file));
  OK(PIOc_finalize(system));
}

static void fatal(void) {
  int iotype = PIO_IOTYPE_NETCDF;
  int file = 0;
  PIOc_openfile(start(), &file, &iotype, "absent.nc", PIO_NOWRITE);
}

/* Each rank of `comm` writes one number. */
static void write_ranks(int system, MPI_Comm comm, const char* path) {
  int size = 0;
  int place = 0;
  int iotype = PIO_IOTYPE_PNETCDF;
  int file = 0;
  int id = 0;
  int ioid = 0;
  MPI_Comm_size(comm, &size);
  MPI_Comm_rank(comm, &place);
  OK(PIOc_init_decomp(system, PIO_INT, 1, &size, 1, &(PIO_Offset){place}, &ioid, 0, NULL, NULL));
  OK(PIOc_createfile(system, &file, &iotype, path, PIO_CLOBBER));
  OK(PIOc_def_dim(file, "n", size, &id));
  OK(PIOc_def_var(file, "rank", PIO_INT, 1, &id, &id));
  OK(PIOc_enddef(file));
  OK(PIOc_write_darray(file, id, ioid, 1, &rank, NULL));
  OK(PIOc_closefile(file));
}

/* These systems are left for MPI_Finalize to end. */
static void halves(void) {
  MPI_Comm half;
  int system = 0;
  int iotype = PIO_IOTYPE_NETCDF;
  int file = 0;
  const int world = start();
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);
  OK(PIOc_Init_Intracomm(half, 1, 1, 0, PIO_REARR_SUBSET, &system));
  write_ranks(system, half, rank % 2 == 0 ? "even.nc" : "odd.nc");
  write_ranks(world, MPI_COMM_WORLD, "deleted.nc");
  OK(PIOc_deletefile(world, "deleted.nc"));
  OK(PIOc_openfile(world, &file, &iotype, "odd.nc", PIO_NOWRITE));
  OK(PIOc_closefile(file));
  MPI_Comm_free(&half);
}

/* Rank 0 is set aside for I/O. */
static void components(void) {
  MPI_Comm io;
  MPI_Comm parts[2];
  int systems[2];
  OK(PIOc_init_async(MPI_COMM_WORLD, 1, NULL, 2, (int[]){1, 2}, NULL, &io, parts, PIO_REARR_BOX, systems));
  EXPECT((io != MPI_COMM_NULL) == (rank == 0));
  if (rank == 0) {
    EXPECT(access("first.nc", F_OK) == 0 && access("second.nc", F_OK) == 0);
    return;
  }
  const int mine = rank == 1 ? 0 : 1;
  EXPECT(parts[1 - mine] == MPI_COMM_NULL);
  write_ranks(systems[mine], parts[mine], mine == 0 ? "first.nc" : "second.nc");
  OK(PIOc_free_iosystem(systems[0]));
  OK(PIOc_free_iosystem(systems[1]));
}

static int late_system;
static int late_file;

static void close_late(void) {
  OK(PIOc_closefile(late_file));
  OK(PIOc_finalize(late_system));
  MPI_Finalize();
}

static void closing_at_exit(void) {
  EXPECT(atexit(close_late) == 0);
  late_system = start();
  late_file = create_history(late_system, PIO_IOTYPE_PNETCDF, "late.nc", PIO_CLOBBER, PIO_UNLIMITED);
  write_frame(late_file, 0, decompose(late_system, PIO_REARR_BOX), 0);
  exit(0);
}

int main(int argc, char** argv) {
#define SCENARIO(name) \
  { #name, name }
  const struct {
    const char* name;
    void (*run)(void);
  } scenarios[] = {SCENARIO(formats),
                   SCENARIO(fixed_time),
                   SCENARIO(several_at_once),
                   SCENARIO(map_files),
                   SCENARIO(errors),
                   SCENARIO(fatal),
                   SCENARIO(halves),
                   SCENARIO(components),

                   SCENARIO(lenience),
                   SCENARIO(closing_at_exit),
                   SCENARIO(map_past_the_end),
                   SCENARIO(frame_out_of_range),
                   SCENARIO(put_out_of_range),
                   SCENARIO(mixed_types),
                   SCENARIO(shared_cell_of_a_frame),
                   SCENARIO(text_of_the_root),
                   SCENARIO(text_among_values),
                   SCENARIO(lone_inquiry),
                   SCENARIO(diskless),
                   SCENARIO(two_systems)};
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  int found = 0;
  for (size_t s = 0; s < sizeof scenarios / sizeof *scenarios; ++s) {
    for (int a = 1; a < argc; ++a) {
      if (strcmp(argv[a], scenarios[s].name) == 0) {
        scenarios[s].run();
        ++found;
      }
    }
  }
  EXPECT(found == argc - 1);
  MPI_Finalize();
  puts("finished");
  return 0;
}
