// Output streams.
#include "clientlib/c/barrier.hpp"
#include "clientlib/c/handles.hpp"

using namespace millrace;
using namespace millrace::c;

namespace {

FieldOptions field_options(const millrace_field_options* options) {
  const double* const fill_value = options_from(options).fill_value;
  return {.fill_value = fill_value != nullptr ? std::optional(*fill_value) : std::nullopt};
}

void store_field(millrace_streams streams, Field added, millrace_field* field) {
  std::vector<Field>& fields = object_of(streams).fields;
  fields.push_back(std::move(added));
  store_result(field, {part_id(streams.attributes.id, Part::field, fields.size() - 1)});
}

}  // namespace

millrace_status millrace_open_streams(millrace_connection io, const char* path,
                                      const millrace_streams_options* options, millrace_streams* streams) {
  return guarded([&] {
    require(streams, "streams");
    const auto known = options_from(options);
    StreamsOptions chosen{.start = or_empty(known.start),
                          .keys = pairs_from(known.keys, "key"),
                          .restart = or_empty(known.restart)};
    if (known.calendar != nullptr) {
      chosen.calendar = known.calendar;
    }
    const std::uint64_t id =
        add_handle(OpenStreams{.streams = object_of(io).streams(given(path, "path"), chosen)}, io.id);
    *streams = {part_id(id, Part::streams, 0)};
  });
}

millrace_status millrace_add_grid(millrace_streams streams, millrace_decomposition cells, int ndims,
                                  const char* const* dimensions, millrace_grid* grid) {
  return guarded([&] {
    require(grid, "grid");
    OpenStreams& open = object_of(streams);
    open.grids.push_back(
        open.streams.grid(object_of(cells), strings_from(dimensions, dimensions_from(ndims))));
    grid->id = part_id(streams.attributes.id, Part::grid, open.grids.size() - 1);
  });
}

millrace_status millrace_add_field(millrace_streams streams, const char* name, millrace_grid grid,
                                   const millrace_field_options* options, millrace_field* field) {
  return guarded([&] {
    require(field, "field");
    store_field(
        streams,
        object_of(streams).streams.field(given(name, "name"), object_of(grid), field_options(options)),
        field);
  });
}

millrace_status millrace_add_static_field(millrace_streams streams, const char* name, millrace_grid grid,
                                          millrace_type type, const void* values, size_t count,
                                          const millrace_field_options* options, millrace_field* field) {
  return guarded([&] {
    Field added = object_of(streams).streams.static_field(
        given(name, "name"), object_of(grid), input_from(type, values, count), field_options(options));
    store_field(streams, std::move(added), field);
  });
}

millrace_status millrace_add_coordinate(millrace_streams streams, const char* name, int ndims,
                                        const char* const* dimensions, const int64_t* shape,
                                        millrace_type type, const void* values, size_t count,
                                        millrace_field* field) {
  return guarded([&] {
    const std::size_t rank = dimensions_from(ndims);
    Field added = object_of(streams).streams.coordinate(given(name, "name"), strings_from(dimensions, rank),
                                                        array_from(shape, rank, "shape"),
                                                        input_from(type, values, count));
    store_field(streams, std::move(added), field);
  });
}

millrace_status millrace_advance(millrace_streams streams, double seconds) {
  return guarded([&] { object_of(streams).streams.advance(seconds); });
}

millrace_status millrace_streams_time(millrace_streams streams, char** text) {
  return guarded([&] {
    require(text, "text");
    *text = allocated_text(object_of(streams).streams.time());
  });
}

millrace_status millrace_wanted(millrace_field field, bool* wanted) {
  return guarded([&] { *given(wanted, "wanted") = object_of(field).wanted(); });
}

millrace_status millrace_send(millrace_field field, millrace_type type, const void* values, size_t count) {
  return guarded([&] { object_of(field).send(input_from(type, values, count)); });
}

millrace_status millrace_checkpoint(millrace_streams streams, const char* path) {
  return guarded([&] { object_of(streams).streams.checkpoint(given(path, "path")); });
}

millrace_status millrace_close_streams(millrace_streams streams) {
  return guarded([&] {
    Streams& open = object_of(streams).streams;
    const Release release(streams.attributes.id);
    open.close();
  });
}

millrace_status millrace_abandon_streams(millrace_streams streams) {
  return guarded([&] {
    Streams& open = object_of(streams).streams;
    const Release release(streams.attributes.id);
    open.abandon();
  });
}
