// Distributed arrays.
#include <algorithm>
#include <numeric>

#include "clientlib/core/internal.hpp"
#include "transfers.hpp"

namespace millrace::pio {
namespace {

using detail::Internal;

std::int64_t product(std::span<const std::int64_t> lengths) {
  return std::accumulate(lengths.begin(), lengths.end(), std::int64_t{1}, std::multiplies());
}

// Where a decomposed array lies in a variable: it is one whole record, or else it is `part`.
struct Placement {
  std::optional<std::int64_t> record;
  std::optional<Slab> part;
};

// A frame moves along the slowest dimension, which need not be unlimited, and a decomposition may be smaller
// than its variable or span several records.
Placement place(const PioFile& file, FileVariable& variable, int ioid, const Map& map) {
  const std::int64_t frame = std::max(variable.frame, 0);
  if (variable.record_map == ioid) {
    return {.record = variable.record_dimension ? std::optional(frame) : std::nullopt};
  }
  const Extents shape = variable.handle.shape();
  const Extents& held = map.cells.shape;
  const bool has_records = variable.handle.has_records();
  if (product(held) == product(std::span(shape).subspan(has_records ? 1 : 0))) {
    const std::vector<Dimension> dimensions = variable.handle.dimensions();
    if (std::ranges::none_of(std::span(dimensions).subspan(has_records ? 1 : 0), &Dimension::is_unlimited)) {
      variable.record_map = ioid;
      variable.record_dimension = has_records ? std::optional<int>(dimensions.front().id()) : std::nullopt;
    }
    return {.record = has_records ? std::optional(frame) : std::nullopt};
  }
  Slab part{.start = std::vector(shape.size(), 0), .count = held};
  const bool is_frame = !shape.empty() && product(held) == product(std::span(shape).subspan(1));
  if (is_frame) {
    part.count = shape;
    part.count[0] = 1;
  } else if (held.size() + 1 == shape.size()) {
    part.count.insert(part.count.begin(), 1);
  }
  require(part.count.size() == shape.size() && !shape.empty(), PIO_EINVAL, file.path, ": a decomposition of ",
          product(held), " cells in ", held.size(), " dimensions does not fit variable '",
          variable.handle.name(), "'");
  part.start[0] = is_frame || has_records || held.size() < shape.size() ? frame : 0;
  return {.part = std::move(part)};
}

std::int64_t count_records(PioFile& file, const FileVariable& variable) {
  return variable.record_dimension ? file.dimension(*variable.record_dimension).length()
                                   : variable.handle.shape().front();
}

// Converts the elements that the map does not skip, and returns how many of them did not fit.
std::size_t convert_held(const Map& map, const Input& from, const Output& to) {
  const std::vector<std::int64_t>& indices = map.cells.indices;
  const auto is_held = [](std::int64_t index) { return index >= 0; };
  std::size_t out_of_range = 0;
  for (auto end = indices.begin(); end != indices.end();) {
    const auto begin = std::find_if(end, indices.end(), is_held);
    end = std::find_if_not(begin, indices.end(), is_held);
    const auto first = static_cast<std::size_t>(begin - indices.begin());
    const auto count = static_cast<std::size_t>(end - begin);
    out_of_range += Internal::convert(
        {from.type, static_cast<const char*>(from.data) + first * size_of(from.type), count},
        {to.type, static_cast<char*>(to.data) + first * size_of(to.type), count}, {});
  }
  return out_of_range;
}

// `stored` has the variable's type.
void read_stored(PioFile& file, FileVariable& variable, int ioid, const Map& map, const Output& stored) {
  if (const Placement placement = place(file, variable, ioid, map); placement.part) {
    variable.handle.read(map.cells.handle, stored, *placement.part);
  } else {
    require(!placement.record || *placement.record < count_records(file, variable), PIO_EINVALCOORDS,
            file.path, ": variable '", variable.handle.name(), "' has no record ", variable.frame);
    variable.handle.read(map.cells.handle, stored, placement.record);
  }
}

Type checked_buffer(const PioFile& file, const Variable& variable, const Map& map, Memory memory) {
  const std::size_t needed = map.cells.indices.size();
  require(memory.room >= needed && (memory.data != nullptr || needed == 0), PIO_EINVAL, file.path,
          ": the array for variable '", variable.name(), "' has ", memory.data == nullptr ? 0 : memory.room,
          " elements, but the decomposition has ", needed);
  memory.type = memory.type.value_or(map.type);
  return type_in_memory(file, memory, variable.type(), variable.name());
}

int with_frame(int ncid, int varid, PIO_Offset frame,
               const std::function<void(PioFile&, FileVariable&)>& body) {
  return with_variable(ncid, varid, [&](PioFile& file, FileVariable& variable) {
    require(frame >= -1 && frame <= INT32_MAX, PIO_EINVALCOORDS, "variable '", variable.handle.name(),
            "' has no frame ", frame);
    variable.frame = static_cast<int>(frame);
    body(file, variable);
  });
}

int put_vard(int ncid, int varid, int ioid, PIO_Offset frame, const Memory& from) {
  return with_frame(ncid, varid, frame, [&](PioFile& file, FileVariable& variable) {
    file.system->check_closes();
    write_array(file, variable, ioid, from, nullptr);
  });
}

int get_vard(int ncid, int varid, int ioid, PIO_Offset frame, const Memory& to) {
  return with_frame(ncid, varid, frame, [&](PioFile& file, FileVariable& variable) {
    file.system->check_closes();
    read_array(file, variable, ioid, to);
  });
}

}  // namespace

void write_array(PioFile& file, FileVariable& variable, int ioid, const Memory& from, const void* fill) {
  file.require_writable();
  const Map& map = map_of(*file.system, ioid);
  Variable& handle = variable.handle;
  require(!map.read_only, PIO_EPERM, "decomposition ", ioid, " was made for reading only");
  const Input values(checked_buffer(file, handle, map, from), from.data, map.cells.indices.size());
  if (fill != nullptr && variable.fills.value_or(false) && values.type == handle.type()) {
    require(handle.fill_value() == Value(Input(values.type, fill, 1)), PIO_EINVAL, file.path,
            ": the fill value that was given is not that of variable '", handle.name(), "'");
  }
  require(variable.frame >= 0 || !handle.has_records() || handle.shape().size() == map.cells.shape.size(),
          PIO_EINVAL, file.path, ": variable '", handle.name(), "' has records, and no frame was set");

  if (const Placement placement = place(file, variable, ioid, map); placement.part) {
    handle.write(map.cells.handle, values, *placement.part);
  } else {
    handle.write(map.cells.handle, values, placement.record);
  }
}

// All ranks read in the variable's type, and each converts its own values, because the ranks' buffers may
// differ in type.
void read_array(PioFile& file, FileVariable& variable, int ioid, const Memory& to) {
  const Map& map = map_of(*file.system, ioid);
  const Output values(checked_buffer(file, variable.handle, map, to), to.data, map.cells.indices.size());
  const Type type = variable.handle.type();
  std::size_t out_of_range = 0;
  if (values.type == type) {
    read_stored(file, variable, ioid, map, values);
  } else {
    std::string stored(values.count * size_of(type), '\0');
    read_stored(file, variable, ioid, map, {type, stored.data(), values.count});
    out_of_range = convert_held(map, {type, stored.data(), values.count}, values);
  }
  const auto check_range = [&] {
    if (out_of_range > 0) {
      require(false, PIO_ERANGE, file.path, ": on rank ", file.system->comm->rank(), ", ", out_of_range,
              " of the values of variable '", variable.handle.name(),
              "' did not fit the array's type, and became the fill value");
    }
  };
  // The ranks wait for each other only if the decomposition's type makes that failure possible.
  if (Internal::always_fits(type, map.root_type)) {
    check_range();
  } else {
    file.system->comm->together(check_range);
  }
}

}  // namespace millrace::pio

using namespace millrace;
using namespace millrace::pio;

int PIOc_setframe(int ncid, int varid, int frame) {
  return with_frame(ncid, varid, std::max(frame, -1), [](PioFile&, FileVariable&) {});
}

int PIOc_advanceframe(int ncid, int varid) {
  return with_variable(ncid, varid, [](PioFile&, FileVariable& variable) { ++variable.frame; });
}

int PIOc_write_darray(int ncid, int varid, int ioid, PIO_Offset length, void* values, void* fill) {
  return using_variable(ncid, varid, [&](PioFile& file, FileVariable& variable) {
    write_array(file, variable, ioid,
                {.data = values,
                 .type = std::nullopt,
                 .room = static_cast<std::size_t>(std::max<PIO_Offset>(length, 0))},
                fill);
  });
}

// Whatever its declared type, `fills` points to the values themselves, one for each variable.
int PIOc_write_darray_multi(int ncid, const int* varids, int ioid, int nvars, PIO_Offset length, void* values,
                            const int* frames, void** fills, bool) {
  return using_file(ncid, [&](PioFile& file) {
    require(nvars > 0 && varids != nullptr && length >= 0, PIO_EINVAL,
            "the list of variables is empty, or the length negative");
    file.require_writable();
    const Map& map = map_of(*file.system, ioid);
    for (const int varid : std::span(varids, nvars)) {
      require(file.variable(varid).handle.shape().size() == file.variable(*varids).handle.shape().size(),
              PIO_EVARDIMMISMATCH, file.path,
              ": variables that are written together must have as many dimensions");
    }
    const std::size_t width = size_of(map.type);
    for (int v = 0; v < nvars; ++v) {
      FileVariable variable = file.variable(varids[v]);
      variable.frame = frames == nullptr ? variable.frame : frames[v];
      char* array = static_cast<char*>(values) + v * map.cells.indices.size() * width;
      const char* fill = fills == nullptr ? nullptr : reinterpret_cast<const char*>(fills) + v * width;
      write_array(file, variable, ioid,
                  {.data = array, .type = std::nullopt, .room = static_cast<std::size_t>(length)}, fill);
    }
  });
}

// The length is ignored, as it is by ParallelIO, because programs pass anything for it.
int PIOc_read_darray(int ncid, int varid, int ioid, PIO_Offset, void* values) {
  return using_variable(ncid, varid, [&](PioFile& file, FileVariable& variable) {
    read_array(file, variable, ioid, memory_at(values));
  });
}

#define DEFINE_VARD(suffix, T)                                                                  \
  int PIOc_put_vard##suffix(int ncid, int varid, int ioid, PIO_Offset frame, const T* values) { \
    return put_vard(ncid, varid, ioid, frame, memory_at(values));                               \
  }                                                                                             \
  int PIOc_get_vard##suffix(int ncid, int varid, int ioid, PIO_Offset frame, T* values) {       \
    return get_vard(ncid, varid, ioid, frame, memory_at(values));                               \
  }
MILLRACE_PIO_ELEMENTS(DEFINE_VARD)
