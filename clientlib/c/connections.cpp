// Connections, decompositions, and the opening and closing of files.
#include "clientlib/c/barrier.hpp"
#include "clientlib/c/handles.hpp"

using namespace millrace;
using namespace millrace::c;

namespace {

ConnectOptions connect_options(const millrace_connect_options* options) {
  const auto known = options_from(options);
  ConnectOptions result{.job = or_empty(known.job),
                        .rank = known.rank,
                        .size = known.size,
                        .contact = or_empty(known.contact),
                        .save_decompositions = or_empty(known.save_decompositions)};
  if (known.staging != 0) {
    result.staging = known.staging;
  }
  if (known.transport != 0) {
    result.transport = static_cast<Transport>(
        position_of(known.transport, MILLRACE_TRANSPORT_AUTOMATIC, MILLRACE_TRANSPORT_SHM, "transport"));
  }
  if (known.timeout_ms != 0) {
    result.timeout = std::chrono::milliseconds(known.timeout_ms);
  }
  if (known.while_waiting != nullptr) {
    result.while_waiting = [known] {
      if (known.while_waiting(known.context)) {
        throw Interruption();
      }
    };
  }
  return result;
}

template <class Map>
void decompose(millrace_connection io, int ndims, const int64_t* shape, Map map,
               const millrace_decomposition_options* options, millrace_decomposition* cells) {
  require(cells, "cells");
  const auto rearranger =
      static_cast<Rearranger>(position_of(options_from(options).rearranger, MILLRACE_REARRANGER_AUTOMATIC,
                                          MILLRACE_REARRANGER_SUBSET, "rearranger"));
  const Extents extents = array_from(shape, dimensions_from(ndims), "shape");
  cells->id = add_handle(object_of(io).decomposition(extents, map, {rearranger}), io.id);
}

template <class Signed>
std::make_unsigned_t<Signed> not_negative(Signed value, const char* what) {
  if (value < 0) {
    fail(ErrorCode::invalid, what, " is the negative number ", value);
  }
  return static_cast<std::make_unsigned_t<Signed>>(value);
}

CreateOptions create_options(const millrace_create_options* options) {
  const auto known = options_from(options);
  CreateOptions result{.clobber = !known.no_clobber,
                       .publish_at_sync = known.publish_at_sync,
                       .stripe_size = not_negative(known.stripe_size, "stripe_size"),
                       .stripe_count = known.stripe_count == -1
                                           ? UINT32_MAX
                                           : not_negative(known.stripe_count, "stripe_count"),
                       .hints = pairs_from(known.hints, "hint")};
  if (known.format != 0) {
    result.format =
        static_cast<Format>(position_of(known.format, MILLRACE_CDF1, MILLRACE_NETCDF4_CLASSIC, "format"));
  }
  if (known.header_reserve != 0) {
    result.header_reserve = static_cast<std::uint64_t>(std::max<int64_t>(known.header_reserve, 0));
  }
  return result;
}

OpenOptions open_options(const millrace_open_options* options) {
  const auto known = options_from(options);
  return {
      .mode = static_cast<Mode>(position_of(known.mode, MILLRACE_MODE_READ, MILLRACE_MODE_APPEND, "mode")),
      .stripe_size = not_negative(known.stripe_size, "stripe_size"),
      .hints = pairs_from(known.hints, "hint"),
      .read_ahead = known.read_ahead};
}

void store_pending(Pending started, millrace_file file, millrace_pending* pending) {
  if (pending != nullptr) {
    pending->id = add_handle(std::move(started), file.attributes.id);
  }
}

}  // namespace

millrace_status millrace_connect(const millrace_connect_options* options, millrace_connection* io) {
  return guarded([&] {
    require(io, "io");
    ConnectOptions chosen = connect_options(options);
    if (chosen.size == 0 && chosen.rank == 0) {
      chosen.size = 1;
      chosen = from_launcher(chosen);
    }
    io->id = add_handle(connect(chosen));
  });
}

millrace_status millrace_fresh_job_id(char id[MILLRACE_JOB_ID_SIZE]) {
  return guarded([&] {
    require(id, "id");
    std::fill_n(id, MILLRACE_JOB_ID_SIZE, '\0');
    fresh_job_id().copy(id, MILLRACE_JOB_ID_SIZE - 1);
  });
}

millrace_status millrace_connect_as(const char* id, int rank, int size,
                                    const millrace_connect_options* options, millrace_connection* io) {
  return guarded([&] {
    require(io, "io");
    if (*given(id, "id") == '\0') {
      fail(ErrorCode::invalid, "the job's id is empty");
    }
    ConnectOptions chosen = connect_options(options);
    chosen.job += (chosen.job.empty() ? "" : "-") + std::string(id);
    chosen.rank = rank;
    chosen.size = size;
    io->id = add_handle(connect(chosen));
  });
}

millrace_status millrace_inquire_connection(millrace_connection io, millrace_connection_info* info) {
  return guarded([&] {
    const Connection& connection = object_of(io);
    const Statistics statistics = connection.statistics();
    deliver({.rank = connection.rank(),
             .size = connection.size(),
             .aggregators = connection.aggregators(),
             .blocked_seconds = statistics.blocked.count(),
             .bytes_written = statistics.bytes_written,
             .bytes_read = statistics.bytes_read},
            info);
  });
}

millrace_status millrace_finish(millrace_connection io) {
  return guarded([&] {
    Connection& connection = object_of(io);
    const Release release(io.id);
    connection.finish();
  });
}

millrace_status millrace_disconnect(millrace_connection io) {
  return guarded([&] {
    object_of(io);
    const Release release(io.id);
  });
}

millrace_status millrace_decompose(millrace_connection io, int ndims, const int64_t* shape,
                                   const int64_t* indices, size_t count,
                                   const millrace_decomposition_options* options,
                                   millrace_decomposition* cells) {
  return guarded([&] { decompose(io, ndims, shape, array_from(indices, count, "indices"), options, cells); });
}

millrace_status millrace_decompose_boxes(millrace_connection io, int ndims, const int64_t* shape,
                                         const millrace_box* boxes, size_t count,
                                         const millrace_decomposition_options* options,
                                         millrace_decomposition* cells) {
  return guarded([&] {
    std::vector<Box> list;
    for (const millrace_box& box : array_from(boxes, count, "boxes")) {
      list.push_back({.start = extents_from(box.start, ndims),
                      .count = extents_from(box.count, ndims),
                      .halo = extents_from(box.halo, ndims),
                      .halo_after = extents_from(box.halo_after, ndims)});
    }
    decompose(io, ndims, shape, std::span<const Box>(list), options, cells);
  });
}

millrace_status millrace_inquire_decomposition(millrace_decomposition cells,
                                               millrace_decomposition_info* info) {
  return guarded([&] {
    const Decomposition& decomposition = object_of(cells);
    const Extents shape = decomposition.shape();
    millrace_decomposition_info known{.local_size = decomposition.local_size(),
                                      .ndims = static_cast<int>(shape.size())};
    copy_extents(shape, known.shape);
    deliver(known, info);
  });
}

millrace_status millrace_save_decomposition(millrace_decomposition cells, const char* path) {
  return guarded([&] { object_of(cells).save(given(path, "path")); });
}

millrace_status millrace_free_decomposition(millrace_decomposition cells) {
  return guarded([&] {
    Decomposition& decomposition = object_of(cells);
    const Release release(cells.id);
    decomposition.free();
  });
}

millrace_status millrace_create(millrace_connection io, const char* path,
                                const millrace_create_options* options, millrace_file* file) {
  return guarded([&] {
    require(file, "file");
    *file = {
        add_handle(FileEntry(object_of(io).create(given(path, "path"), create_options(options))), io.id)};
  });
}

millrace_status millrace_open(millrace_connection io, const char* path, const millrace_open_options* options,
                              millrace_file* file) {
  return guarded([&] {
    require(file, "file");
    *file = {add_handle(FileEntry(object_of(io).open(given(path, "path"), open_options(options))), io.id)};
  });
}

millrace_status millrace_inquire_file(millrace_file file, millrace_file_info* info) {
  return guarded([&] {
    FileEntry& open = file_of(file.attributes.id);
    deliver({.path = open.keep(open.file.path()),
             .format = MILLRACE_CDF1 + static_cast<int>(open.file.format()),
             .groups = open.refresh_groups().size(),
             .dimensions = open.dimensions.size(),
             .variables = open.variables.size()},
            info);
  });
}

millrace_status millrace_check(millrace_file file) {
  return guarded([&] { object_of(file).check(); });
}

millrace_status millrace_sync(millrace_file file) {
  return guarded([&] { object_of(file).sync(); });
}

millrace_status millrace_close(millrace_file file) {
  return guarded([&] {
    File& open = object_of(file);
    const Release release(file.attributes.id);
    open.close();
  });
}

millrace_status millrace_sync_async(millrace_file file, millrace_pending* pending) {
  return guarded([&] { store_pending(object_of(file).sync_async(), file, pending); });
}

millrace_status millrace_close_async(millrace_file file, millrace_pending* pending) {
  return guarded([&] {
    File& open = object_of(file);
    const Release release(file.attributes.id);
    store_pending(open.close_async(), file, pending);
  });
}

millrace_status millrace_ready(millrace_pending pending, bool* ready) {
  return guarded([&] { *given(ready, "ready") = object_of(pending).ready(); });
}

millrace_status millrace_wait(millrace_pending pending) {
  return guarded([&] {
    Pending& outcome = object_of(pending);
    const Release release(pending.id);
    outcome.wait();
  });
}

millrace_status millrace_abandon(millrace_file file) {
  return guarded([&] {
    File& open = object_of(file);
    const Release release(file.attributes.id);
    open.abandon();
  });
}
