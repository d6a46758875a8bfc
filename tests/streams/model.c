// Four days on a grid of 2 levels and 3 columns, stopped after 30 hours and restarted. model.f90 does the
// same.
#include <millrace.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(call) expect(call, MILLRACE_OK, __LINE__)

static void expect(millrace_status status, millrace_status expected, int line) {
  if (status != expected) {
    fprintf(stderr, "line %d: status %d: %s\n", line, status, millrace_error_message());
    exit(1);
  }
}

static void run(millrace_connection io, millrace_decomposition cells, int first, int end,
                const char* restart) {
  const char* const keys[] = {"case=demo", NULL};
  const millrace_streams_options options = {.struct_size = sizeof options,
                                            .calendar = "360_day",
                                            .start = restart ? NULL : "0001-01-01",
                                            .keys = keys,
                                            .restart = restart};
  millrace_streams out;
  CHECK(millrace_open_streams(io, "output.toml", &options, &out));
  CHECK(millrace_set_attribute_text(out.attributes, "title", "bindings"));

  const char* const dimensions[] = {"lev", "ncol"};
  const char* const of_bounds[] = {"lev", "nbnd"};
  const double fill = -99;
  const millrace_field_options with_fill = {.struct_size = sizeof with_fill, .fill_value = &fill};
  millrace_grid grid;
  millrace_field temperature;
  millrace_field daily;
  millrace_field levels;
  CHECK(millrace_add_grid(out, cells, 2, dimensions, &grid));
  CHECK(millrace_add_field(out, "T", grid, &with_fill, &temperature));
  CHECK(millrace_set_attribute_text(temperature.attributes, "units", "K"));
  CHECK(millrace_add_field(out, "daily", grid, NULL, &daily));
  CHECK(millrace_add_static_field(out, "mask", grid, MILLRACE_INT32, (int32_t[]){1, 1, 1, 1, 1, 0}, 6, NULL,
                                  NULL));
  CHECK(millrace_add_coordinate(out, "lev", 1, dimensions, (int64_t[]){2}, MILLRACE_FLOAT64,
                                (double[]){5, 15}, 2, &levels));
  CHECK(millrace_set_attribute_text(levels.attributes, "bounds", "lev_bnds"));
  CHECK(millrace_add_coordinate(out, "lev_bnds", 2, of_bounds, (int64_t[]){2, 2}, MILLRACE_FLOAT32,
                                (float[]){0, 10, 10, 20}, 4, NULL));
  expect(millrace_inquire_attribute(daily.attributes, "units", NULL, NULL), MILLRACE_ERROR_INVALID, __LINE__);

  for (int step = first; step < end; ++step) {
    const double values[] = {step, step + 1, step + 2, step + 3, step + 4, fill};
    bool wanted = false;
    CHECK(millrace_advance(out, 6 * 3600));
    CHECK(millrace_send(temperature, MILLRACE_FLOAT64, values, 6));
    expect(millrace_send(temperature, MILLRACE_FLOAT64, values, 6), MILLRACE_ERROR_INVALID, __LINE__);
    CHECK(millrace_wanted(daily, &wanted));
    if (wanted) {
      printf("wanted %d\n", step);
      CHECK(millrace_send(daily, MILLRACE_FLOAT32, (float[]){(float)step, 0, 0, 0, 0, 0}, 6));
    }
  }
  char* time = NULL;
  CHECK(millrace_streams_time(out, &time));
  printf("%s\n", time);
  free(time);
  CHECK(millrace_checkpoint(out, "state.nc"));
  CHECK(millrace_close_streams(out));
  expect(millrace_advance(out, 1), MILLRACE_ERROR_INVALID, __LINE__);
}

int main(void) {
  millrace_connection io;
  millrace_decomposition cells;
  CHECK(millrace_connect(NULL, &io));
  CHECK(millrace_decompose(io, 2, (int64_t[]){2, 3}, (int64_t[]){0, 1, 2, 3, 4, 5}, 6, NULL, &cells));
  run(io, cells, 0, 5, NULL);
  run(io, cells, 5, 16, "state.nc");
  CHECK(millrace_finish(io));
  return 0;
}
