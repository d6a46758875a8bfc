// A model in C. Its argument names a scenario; common.py makes the input and judges the output.
#include <millrace.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition) expect(condition, #condition, __LINE__)
#define OK(call) EXPECT((call) == MILLRACE_OK)
#define FAILS(call, kind, words) \
  EXPECT((call) == MILLRACE_ERROR_##kind && strstr(millrace_error_message(), words) != NULL)
#define EXTENTS(...) ((const int64_t[]){__VA_ARGS__})

static millrace_connection io;
static int rank;

static void expect(bool holds, const char* condition, int line) {
  if (!holds) {
    fprintf(stderr, "line %d: %s\nThe last message was: %s\n", line, condition, millrace_error_message());
    _Exit(1);
  }
}

static bool same(const char* a, const char* b) {
  return strcmp(a, b) == 0;
}

// This rank's half of the 4 x 6 grid, in a buffer of 5 x 6.
static millrace_decomposition my_tile(void) {
  const millrace_box box = {EXTENTS(0, 3 * rank), EXTENTS(4, 3), EXTENTS(0, 1), EXTENTS(1, 2)};
  millrace_decomposition cells;
  OK(millrace_decompose_boxes(io, 2, EXTENTS(4, 6), &box, 1, NULL, &cells));
  return cells;
}

static void write_tiles(millrace_file file, const millrace_dimension* time_y_x) {
  const int fill = -99;
  const millrace_variable_options options = {.struct_size = sizeof options,
                                             .fill_value = &fill,
                                             .fill_type = MILLRACE_INT32,
                                             .compression = {MILLRACE_DEFLATE, 4, true},
                                             .chunks = EXTENTS(1, 2, 6)};
  millrace_variable tiles;
  OK(millrace_add_variable(file, "tiles", MILLRACE_FLOAT32, 3, time_y_x, &options, &tiles));
  OK(millrace_set_attribute(tiles.attributes, "valid_range", MILLRACE_FLOAT64, (double[]){-1.5, 200}, 2));
  const millrace_decomposition cells = my_tile();
  for (int record = 0; record < 3; record += 2) {
    double values[5][6] = {{0}};
    for (int i = 0; i < 12; ++i) {
      values[i / 3][i % 3 + 1] = 6 * (i / 3) + i % 3 + 3 * rank + 50 * record;
    }
    OK(millrace_write(tiles, cells, MILLRACE_FLOAT64, values, 30, record));
  }
}

static void write_dealt(millrace_file file, const millrace_dimension* y_x) {
  int64_t indices[12];
  for (int i = 0; i < 12; ++i) {
    indices[i] = 2 * i + rank == 23 ? -1 : 2 * i + rank;
  }
  const millrace_decomposition_options options = {sizeof options, MILLRACE_REARRANGER_SUBSET, 0};
  millrace_decomposition cells;
  millrace_variable dealt;
  OK(millrace_decompose(io, 2, EXTENTS(4, 6), indices, 12, &options, &cells));
  OK(millrace_add_variable(file, "forecast/dealt", MILLRACE_FLOAT64, 2, y_x, NULL, &dealt));
  OK(millrace_set_chunks(dealt, 2, EXTENTS(4, 3)));
  OK(millrace_set_compression(dealt, (millrace_compression){.codec = MILLRACE_DEFLATE}));
  OK(millrace_write(dealt, cells, MILLRACE_INT64, indices, 12, MILLRACE_NO_RECORD));
  OK(millrace_save_decomposition(cells, "map.nc"));
  OK(millrace_free_decomposition(cells));
}

// One decomposition of 4 x 6 serves windows of frames, and every other column of a level of a record.
static void transfer_regions(void) {
  const millrace_open_options options = {.struct_size = sizeof options, .mode = MILLRACE_MODE_APPEND};
  const millrace_decomposition cells = my_tile();
  millrace_file file;
  millrace_variable frames;
  millrace_variable records;
  OK(millrace_open(io, "regions.nc", &options, &file));
  OK(millrace_find_variable(file, "frames", &frames));
  OK(millrace_find_variable(file, "records", &records));

  double values[5][6] = {{0}};
  const millrace_slab window = {3, EXTENTS(2, 1, 2), EXTENTS(1, 4, 6), NULL};
  OK(millrace_read_region(frames, cells, MILLRACE_FLOAT64, values, 30, &window));
  for (int i = 0; i < 30; ++i) {
    const int y = i / 6;
    const int x = i % 6 - 1;
    EXPECT(values[y][x + 1] == (y < 4 && x >= 0 && x < 3 ? 80 + 8 * (y + 1) + 2 + 3 * rank + x : 0));
  }
  OK(millrace_write_region(frames, cells, MILLRACE_FLOAT64, values, 30,
                           &(millrace_slab){3, EXTENTS(1, 0, 1), EXTENTS(1, 4, 6), NULL}));
  OK(millrace_write_region(records, cells, MILLRACE_FLOAT64, values, 30, NULL));
  OK(millrace_write_region(
      records, cells, MILLRACE_FLOAT64, values, 30,
      &(millrace_slab){.ndims = 4, .start = EXTENTS(1, 2, 0, 0), .stride = EXTENTS(1, 1, 1, 2)}));

  FAILS(millrace_write_region(frames, cells, MILLRACE_FLOAT64, values, 30,
                              &(millrace_slab){3, EXTENTS(3, 0, 0), EXTENTS(1, 4, 6), NULL}),
        BOUNDS, "frames");
  FAILS(millrace_write_region(frames, cells, MILLRACE_FLOAT64, values, 30,
                              &(millrace_slab){.ndims = 3, .count = EXTENTS(1, 5, 8)}),
        INVALID, "frames");
  OK(millrace_close(file));
}

static void put_values(millrace_file file, const millrace_dimension* y_x) {
  millrace_variable variable;
  millrace_variable_options options = {.struct_size = sizeof options, .fill_value = &(short){-1}};
  OK(millrace_add_variable(file, "slab", MILLRACE_INT16, 2, y_x, &options, &variable));
  OK(millrace_put_all(variable, MILLRACE_INT32, (int[]){1, 2, 3, 4, 5, 6}, 6,
                      &(millrace_slab){2, EXTENTS(1, 0), EXTENTS(2, 3), EXTENTS(1, 2)}));
  OK(millrace_put(variable, MILLRACE_INT32, &(int){70 + rank}, 1,
                  &(millrace_slab){2, EXTENTS(3, 4 + rank), EXTENTS(1, 1), NULL}));

  options.fill_value = &(const char*){"none"};
  OK(millrace_add_variable(file, "names", MILLRACE_STRING, 1, y_x, &options, &variable));
  OK(millrace_put_all(variable, MILLRACE_STRING, (const char*[]){"Oslo", "", "São Paulo"}, 3,
                      &(millrace_slab){.ndims = 1, .count = EXTENTS(3)}));
  char* fill;
  OK(millrace_get_fill_value(variable, MILLRACE_STRING, &fill));
  EXPECT(same(fill, "none"));
  free(fill);

  OK(millrace_add_variable(file, "rows", MILLRACE_TEXT, 2, y_x, NULL, &variable));
  OK(millrace_put(variable, MILLRACE_STRING, &(const char*){rank == 0 ? "ab" : "cdefgh"}, 1,
                  &(millrace_slab){2, EXTENTS(rank, 0), EXTENTS(1, 6), NULL}));
  OK(millrace_add_variable(file, "scalar", MILLRACE_INT64, 0, NULL, NULL, &variable));
  OK(millrace_put_all(variable, MILLRACE_INT64, EXTENTS((1LL << 40) + 1), 1, NULL));
  OK(millrace_add_variable(file, "rounded", MILLRACE_FLOAT32, 1, y_x, NULL, &variable));
  OK(millrace_set_keep_bits(variable, 2));
  OK(millrace_put_all(variable, MILLRACE_FLOAT64, (double[]){3.1, 3.1, 2.9, 3}, 4, NULL));
}

static void write_files(void) {
  millrace_create_options options = {.struct_size = sizeof options, .format = MILLRACE_NETCDF4};
  millrace_file file;
  millrace_group group;
  millrace_dimension dimensions[3];
  OK(millrace_create(io, "out.nc", &options, &file));
  OK(millrace_set_attribute_text(file.attributes, "title", "a test"));
  OK(millrace_set_attribute_text(file.attributes, "draft", "yes"));
  OK(millrace_set_attribute(file.attributes, "sources", MILLRACE_STRING, (const char*[]){"ship", "buoy 7"},
                            2));
  OK(millrace_remove_attribute(file.attributes, "draft"));
  OK(millrace_add_group(file, "forecast", &group));
  OK(millrace_set_attribute(group.attributes, "member", MILLRACE_INT32, &(int){3}, 1));
  OK(millrace_add_dimension(file, "time", MILLRACE_UNLIMITED, &dimensions[0]));
  OK(millrace_add_dimension(file, "y", 4, &dimensions[1]));
  OK(millrace_add_dimension(file, "x", 6, &dimensions[2]));
  write_tiles(file, dimensions);
  write_dealt(file, dimensions + 1);
  put_values(file, dimensions + 1);

  millrace_pending pending;
  OK(millrace_sync_async(file, &pending));
  for (bool ready = false; !ready;) {
    OK(millrace_ready(pending, &ready));
  }
  OK(millrace_wait(pending));
  OK(millrace_close_async(file, NULL));

  options = (millrace_create_options){.struct_size = sizeof options,
                                      .format = MILLRACE_CDF2,
                                      .publish_at_sync = true,
                                      .header_reserve = -1,
                                      .stripe_size = 1,
                                      .hints = (const char*[]){"romio_ds_write=disable", NULL}};
  OK(millrace_create(io, "classic.nc", &options, &file));
  OK(millrace_add_variable(file, "v", MILLRACE_INT32, 0, NULL, NULL, NULL));
  OK(millrace_sync(file));
  FILE* published = fopen("classic.nc", "r");
  EXPECT(published != NULL && fclose(published) == 0);
  OK(millrace_close_async(file, &pending));
  OK(millrace_wait(pending));
  const millrace_open_options append = {.struct_size = sizeof append, .mode = MILLRACE_MODE_APPEND};
  OK(millrace_open(io, "classic.nc", &append, &file));
  OK(millrace_set_attribute_text(file.attributes, "appended", "yes"));
  OK(millrace_close(file));

  OK(millrace_create(io, "abandoned.nc", NULL, &file));
  OK(millrace_sync(file));
  OK(millrace_abandon(file));
}

static void read_attributes(millrace_file file, millrace_variable tiles) {
  char *text, **strings;
  size_t count;
  OK(millrace_attribute_names(file.attributes, &strings, &count));
  EXPECT(count == 2 && same(strings[0], "title") && same(strings[1], "sources") && strings[2] == NULL);
  free(strings);
  OK(millrace_get_attribute_text(file.attributes, "title", &text));
  EXPECT(same(text, "from netCDF-C"));
  free(text);
  OK(millrace_get_attribute_strings(file.attributes, "sources", &strings, NULL));
  EXPECT(same(strings[1], "buoy 7"));
  free(strings);

  millrace_type type;
  float range[2];
  OK(millrace_inquire_attribute(tiles.attributes, "valid_range", &type, &count));
  OK(millrace_get_attribute(tiles.attributes, "valid_range", MILLRACE_FLOAT32, range, 2));
  EXPECT(type == MILLRACE_FLOAT64 && count == 2 && range[0] == -1.5 && range[1] == 300);
  FAILS(millrace_get_attribute(tiles.attributes, "valid_range", MILLRACE_INT8, range, 2), RANGE, "fit");
  FAILS(millrace_inquire_attribute(tiles.attributes, "units", NULL, NULL), NOT_FOUND, "units");
  OK(millrace_get_fill_value(tiles, MILLRACE_FLOAT32, range));
  EXPECT(range[0] == -99);

  millrace_group group, first;
  millrace_group_info info = {.struct_size = sizeof info};
  OK(millrace_find_group(file, "forecast", &group));
  OK(millrace_group_at(file, 0, &first));
  OK(millrace_inquire_group(first, &info));
  OK(millrace_get_attribute(group.attributes, "member", MILLRACE_FLOAT32, range, 1));
  EXPECT(same(info.name, "forecast") && range[0] == 3);
}

static void read_definitions(millrace_file file, millrace_variable tiles) {
  millrace_file_info whole = {.struct_size = sizeof whole};
  OK(millrace_inquire_file(file, &whole));
  EXPECT(same(whole.path, "in.nc") && whole.format == MILLRACE_NETCDF4);
  EXPECT(whole.groups == 1 && whole.dimensions == 3 && whole.variables == 3);

  millrace_variable_info info = {.struct_size = sizeof info};
  OK(millrace_inquire_variable(tiles, &info));
  EXPECT(same(info.name, "tiles") && info.type == MILLRACE_INT16 && info.ndims == 3 && !info.unsupported);
  EXPECT(info.has_records && memcmp(info.shape, EXTENTS(2, 4, 6), 24) == 0);
  EXPECT(info.has_chunks && memcmp(info.chunks, EXTENTS(1, 2, 3), 24) == 0);
  EXPECT(info.compression.codec == MILLRACE_DEFLATE && info.compression.level == 5 &&
         info.compression.no_shuffle);

  millrace_dimension x, last;
  millrace_dimension_info time = {.struct_size = sizeof time};
  OK(millrace_inquire_dimension(info.dimensions[0], &time));
  OK(millrace_find_dimension(file, "x", &x));
  OK(millrace_dimension_at(file, 2, &last));
  EXPECT(same(time.name, "time") && time.unlimited && time.length == 2);
  EXPECT(x.id == last.id && x.id == info.dimensions[2].id);

  millrace_variable pairs;
  OK(millrace_variable_at(file, 2, &pairs));
  OK(millrace_inquire_variable(pairs, &info));
  EXPECT(info.index == 2 && info.type == 0 && same(info.unsupported, "compound"));
  FAILS(millrace_variable_at(file, 3, &pairs), NOT_FOUND, "3 variables");
}

static void read_file(void) {
  millrace_file file;
  millrace_variable tiles, names;
  OK(millrace_open(io, "in.nc", NULL, &file));
  OK(millrace_find_variable(file, "tiles", &tiles));
  read_definitions(file, tiles);
  read_attributes(file, tiles);

  const millrace_decomposition cells = my_tile();
  millrace_decomposition_info map = {.struct_size = sizeof map};
  OK(millrace_inquire_decomposition(cells, &map));
  EXPECT(map.local_size == 30 && map.ndims == 2 && map.shape[1] == 6);
  int values[5][6] = {{7}};
  OK(millrace_read(tiles, cells, MILLRACE_INT32, values, 30, 1));
  EXPECT(values[0][0] == 7 && values[0][1] == 200 + 3 * rank && values[3][3] == 220 + 3 * rank);

  const millrace_slab column = {3, EXTENTS(1, 0, 5), NULL, EXTENTS(1, 2, 1)};
  size_t count;
  OK(millrace_count(tiles, &column, &count));
  OK(millrace_get_all(tiles, MILLRACE_INT32, values, count, &column));
  EXPECT(count == 2 && values[0][0] == 205 && values[0][1] == 217);

  char** strings;
  OK(millrace_find_variable(file, "names", &names));
  OK(millrace_get_strings_all(names, &strings, &count, NULL));
  EXPECT(count == 4 && same(strings[1], "") && same(strings[2], "São Paulo"));
  free(strings);
  if (rank == 1) {
    FAILS(millrace_get(tiles, MILLRACE_INT8, values, 2, &column), RANGE, "tiles");
    OK(millrace_get_strings(names, &strings, NULL, &(millrace_slab){.ndims = 1, .start = EXTENTS(3)}));
    EXPECT(same(strings[0], "Lima") && strings[1] == NULL);
    free(strings);
  }
  millrace_connection_info info = {.struct_size = sizeof info};
  OK(millrace_inquire_connection(io, &info));
  EXPECT(info.size == 2 && info.aggregators == 2 && info.bytes_read >= 24 && info.blocked_seconds > 0);
}

// `field` is its place in common.py's forcing.nc.
static void expect_field(millrace_file file, millrace_decomposition cells, size_t field, int64_t record) {
  millrace_variable variable;
  int values[5][6] = {{0}};
  OK(millrace_variable_at(file, field, &variable));
  OK(millrace_read(variable, cells, MILLRACE_INT32, values, 30, record));
  const int first = 1000 * (int)field + (record == MILLRACE_NO_RECORD ? 0 : 100 * (int)record) + 3 * rank;
  for (int i = 0; i < 12; ++i) {
    EXPECT(values[i / 3][i % 3 + 1] == first + 6 * (i / 3) + i % 3);
  }
}

static void meet(millrace_connection other) {
  millrace_file file;
  OK(millrace_open(other, "forcing.nc", NULL, &file));
  OK(millrace_close(file));
}

// Rank 1 begins its read after rank 0 has ended its own, so a read that waits for all ranks never ends.
static void expect_local(millrace_connection other, millrace_file file, millrace_decomposition cells,
                         size_t field, int64_t record) {
  if (rank == 1) {
    meet(other);
  }
  expect_field(file, cells, field, record);
  if (rank == 0) {
    meet(other);
  }
}

static void read_ahead(void) {
  const millrace_open_options options = {.struct_size = sizeof options, .read_ahead = true};
  const millrace_decomposition cells = my_tile();
  millrace_connection other;
  millrace_file file;
  OK(millrace_connect(NULL, &other));
  OK(millrace_open(io, "forcing.nc", &options, &file));
  expect_field(file, cells, 0, 0);
  for (int read = 1; read < 6; ++read) {
    expect_local(other, file, cells, read % 2, read / 2);
  }
  OK(millrace_close(file));

  OK(millrace_open(io, "forcing.nc", NULL, &file));
  OK(millrace_prefetch(file, cells, 2));
  OK(millrace_prefetch(file, cells, 3));
  OK(millrace_prefetch(file, cells, MILLRACE_NO_RECORD));
  expect_local(other, file, cells, 1, 2);
  expect_local(other, file, cells, 2, MILLRACE_NO_RECORD);
  expect_local(other, file, cells, 0, 2);
  OK(millrace_finish(other));

  const millrace_decomposition freed = my_tile();
  OK(millrace_free_decomposition(freed));
  FAILS(millrace_prefetch(file, freed, 0), INVALID, "freed");
  FAILS(millrace_prefetch(file, cells, -1), BOUNDS, "record -1");
  expect_field(file, cells, 0, 1);
  OK(millrace_close(file));
  FAILS(millrace_prefetch(file, cells, 0), INVALID, "not open");
}

// Rank 0 passes the options as release 0.1 declared them, amid bytes that are not zero. If the library took
// any of those for read_ahead, the ranks would disagree.
static void open_with_first_options(void) {
  union {
    struct {
      size_t struct_size;
      millrace_mode mode;
      int64_t stripe_size;
      const char* const* hints;
    } first;
    millrace_open_options current;
  } options;
  memset(&options, 1, sizeof options);
  options.first.struct_size = sizeof options.first;
  options.first.mode = MILLRACE_MODE_READ;
  options.first.stripe_size = 0;
  options.first.hints = NULL;
  millrace_file file;
  OK(millrace_open(io, "forcing.nc", rank == 0 ? &options.current : NULL, &file));
  expect_field(file, my_tile(), 0, 0);
  OK(millrace_close(file));
}

static bool stop_at_the_second_call(void* calls) {
  return ++*(int*)calls == 2;
}

static void misuse_connections(void) {
  millrace_connection other;
  int calls = 0;
  millrace_connect_options options = {.struct_size = sizeof options, .contact = "absent", .timeout_ms = 1};
  FAILS(millrace_connect(&options, &other), CONNECTION, "absent");
  options.timeout_ms = 60000;
  options.while_waiting = stop_at_the_second_call;
  options.context = &calls;
  FAILS(millrace_connect(&options, &other), INTERRUPTED, "while_waiting");
  EXPECT(calls == 2);
  options = (millrace_connect_options){.struct_size = sizeof options, .staging = 10};
  FAILS(millrace_connect(&options, &other), INVALID, "10 bytes");
  FAILS(millrace_connect_as("id", 2, 2, NULL, &other), INVALID, "no rank 2");

  char id[MILLRACE_JOB_ID_SIZE];
  millrace_file file;
  options = (millrace_connect_options){.struct_size = sizeof options, .transport = MILLRACE_TRANSPORT_IPC};
  OK(millrace_fresh_job_id(id));
  OK(millrace_connect_as(id, 0, 1, &options, &other));
  OK(millrace_create(other, "left.nc", NULL, &file));
  OK(millrace_sync(file));
  OK(millrace_disconnect(other));
  FAILS(millrace_close(file), INVALID, "not open");
  FAILS(millrace_finish(other), INVALID, "has ended");
}

// Programs that were compiled against a later header, or an earlier one.
static void change_struct_sizes(void) {
  struct {
    millrace_create_options known;
    int64_t later;
  } options = {{.struct_size = sizeof options, .no_clobber = true}, 1};
  millrace_file file;
  FAILS(millrace_create(io, "out.nc", &options.known, &file), UNSUPPORTED, "this release");
  options.later = 0;
  OK(millrace_create(io, "out.nc", &options.known, &file));
  FAILS(millrace_close(file), EXISTS, "out.nc");
  options.known.struct_size = 0;
  FAILS(millrace_create(io, "out.nc", &options.known, &file), INVALID, "struct_size");

  millrace_connection_info info = {.struct_size = offsetof(millrace_connection_info, aggregators),
                                   .aggregators = -7};
  OK(millrace_inquire_connection(io, &info));
  EXPECT(info.size == 1 && info.aggregators == -7);
}

static void make_mistakes(void) {
  millrace_file file = {{0}};
  FAILS(millrace_sync(file), INVALID, "millrace_sync: the file has not been set");
  FAILS(millrace_create(io, NULL, NULL, &file), INVALID, "'path' is NULL");
  FAILS(millrace_create(io, "out.nc", NULL, NULL), INVALID, "'file' is NULL");
  millrace_create_options options = {.struct_size = sizeof options, .format = 260};
  FAILS(millrace_create(io, "out.nc", &options, &file), INVALID, "260 is not a format");
  options = (millrace_create_options){.struct_size = sizeof options, .hints = (const char*[]){"plain", NULL}};
  FAILS(millrace_create(io, "out.nc", &options, &file), INVALID, "key=value");
  FAILS(millrace_open(io, "absent.nc", NULL, &file), NOT_FOUND, "absent.nc");
  OK(millrace_create(io, "absent/out.nc", NULL, &file));
  FAILS(millrace_check(file), NOT_FOUND, "absent/out.nc");
  OK(millrace_abandon(file));

  millrace_dimension dimensions[2];
  millrace_variable v;
  millrace_decomposition cells;
  const int values[] = {1, 2, 3};
  OK(millrace_create(io, "out.nc", NULL, &file));
  FAILS(millrace_add_dimension(file, "x", -1, NULL), INVALID, "negative");
  OK(millrace_add_dimension(file, "time", MILLRACE_UNLIMITED, &dimensions[0]));
  OK(millrace_add_dimension(file, "x", 3, &dimensions[1]));
  FAILS(millrace_add_variable(file, "v", 0, 2, dimensions, NULL, &v), INVALID, "0 is not a type");
  FAILS(millrace_add_variable(file, "v", MILLRACE_INT32, 33, dimensions, NULL, &v), INVALID, "33 dimensions");
  OK(millrace_add_variable(file, "v", MILLRACE_INT32, 2, dimensions, NULL, &v));
  FAILS(millrace_decompose(io, 1, EXTENTS(3), EXTENTS(3), 1, NULL, &cells), BOUNDS, "index 3");
  OK(millrace_decompose(io, 1, EXTENTS(3), EXTENTS(0, 1, 2), 3, NULL, &cells));
  FAILS(millrace_write(v, cells, MILLRACE_INT32, values, 2, 0), INVALID, "2 elements");
  FAILS(millrace_write(v, cells, MILLRACE_INT32, NULL, 3, 0), INVALID, "'values' is NULL");
  FAILS(millrace_write(v, cells, MILLRACE_INT32, values, 3, MILLRACE_NO_RECORD), INVALID, "record");
  FAILS(millrace_put(v, MILLRACE_INT32, values, 3, &(millrace_slab){.start = EXTENTS(5, 0)}), INVALID,
        "slab");
  OK(millrace_write(v, cells, MILLRACE_INT32, values, 3, 0));
  OK(millrace_free_decomposition(cells));
  FAILS(millrace_write(v, cells, MILLRACE_INT32, values, 3, 1), INVALID, "freed");
  OK(millrace_close(file));
  FAILS(millrace_close(file), INVALID, "not open");
  FAILS(millrace_set_attribute_text(v.attributes, "units", "K"), INVALID, "no open file");
  change_struct_sizes();
  misuse_connections();
}

// An exit handler that is older than the connection.
static void finish(void) {
  millrace_file file;
  FAILS(millrace_open(io, "late.nc", NULL, &file), NOT_FOUND, "late.nc");
  OK(millrace_finish(io));
}

int main(int argc, char** argv) {
  EXPECT(argc == 2 && atexit(finish) == 0);
  millrace_connection_info info = {.struct_size = sizeof info};
  OK(millrace_connect(NULL, &io));
  OK(millrace_inquire_connection(io, &info));
  rank = info.rank;
  if (same(argv[1], "write")) {
    write_files();
  } else if (same(argv[1], "read")) {
    read_file();
  } else if (same(argv[1], "ahead")) {
    read_ahead();
    open_with_first_options();
  } else if (same(argv[1], "regions")) {
    transfer_regions();
  } else {
    make_mistakes();
  }
}
