// Distributed arrays.
#include <algorithm>
#include <numeric>

#include "transfers.hpp"

namespace millrace::pio {
namespace {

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
Placement place(const OpenFile& file, FileVariable& variable, int ioid, const Map& map) {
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
  Slab part{std::vector(shape.size(), 0), held};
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

std::int64_t count_records(OpenFile& file, const FileVariable& variable) {
  return variable.record_dimension ? file.dimension(*variable.record_dimension).length()
                                   : variable.handle.shape().front();
}

// The server writes and reads whole records, so a part passes through the root, which holds it whole.
class Relay {
 public:
  Relay(const System& system, const Map& map, Type type) : system_(system), width_(size_of(type)) {
    const auto mine = static_cast<std::int64_t>(map.cells.indices.size());
    std::int64_t total = 0;
    MPI_Allreduce(&mine, &total, 1, MPI_INT64_T, MPI_SUM, comm());
    require(total <= INT32_MAX, PIO_ENOTBUILT, "a decomposition of ", total,
            " elements must cover its variable, or one record along an unlimited dimension");
    held_ = static_cast<int>(mine);
    counts_.resize(system.is_root() ? system.comm->size() : 0);
    MPI_Gather(&held_, 1, MPI_INT, counts_.data(), 1, MPI_INT, system.root, comm());
    std::exclusive_scan(counts_.begin(), counts_.end(), std::back_inserter(offsets_), 0);
    indices_.resize(system.is_root() ? total : 0);
    MPI_Gatherv(map.cells.indices.data(), held_, MPI_INT64_T, indices_.data(), counts_.data(),
                offsets_.data(), MPI_INT64_T, system.root, comm());
    MPI_Type_contiguous(static_cast<int>(width_), MPI_BYTE, &element_);
    MPI_Type_commit(&element_);
  }
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  ~Relay() { MPI_Type_free(&element_); }

  // In both, `whole` counts on the root only.
  void gather(const void* local, std::string& whole) const {
    std::string packed(indices_.size() * width_, '\0');
    MPI_Gatherv(local, held_, element_, packed.data(), counts_.data(), offsets_.data(), element_,
                system_.root, comm());
    // Backwards, so that the lowest rank wins a cell that several hold.
    for (std::size_t i = indices_.size(); i-- > 0;) {
      if (indices_[i] >= 0) {
        std::copy_n(&packed[i * width_], width_, &whole[indices_[i] * width_]);
      }
    }
  }

  void scatter(const std::string& whole, const Map& map, void* local) const {
    std::string packed(indices_.size() * width_, '\0');
    for (std::size_t i = 0; i < indices_.size(); ++i) {
      if (indices_[i] >= 0) {
        std::copy_n(&whole[indices_[i] * width_], width_, &packed[i * width_]);
      }
    }
    std::string mine(held_ * width_, '\0');
    MPI_Scatterv(packed.data(), counts_.data(), offsets_.data(), element_, mine.data(), held_, element_,
                 system_.root, comm());
    for (std::size_t i = 0; i < map.cells.indices.size(); ++i) {
      if (map.cells.indices[i] >= 0) {
        std::copy_n(&mine[i * width_], width_, static_cast<char*>(local) + i * width_);
      }
    }
  }

  // Of cells that no rank holds, on the root.
  std::vector<bool> holes(std::size_t cells) const {
    std::vector<bool> is_hole(cells, true);
    for (const std::int64_t index : indices_) {
      if (index >= 0) {
        is_hole[index] = false;
      }
    }
    return is_hole;
  }

 private:
  MPI_Comm comm() const { return system_.comm->get(); }

  const System& system_;
  std::size_t width_;
  int held_ = 0;
  MPI_Datatype element_ = MPI_DATATYPE_NULL;
  std::vector<int> counts_;
  std::vector<int> offsets_;
  std::vector<std::int64_t> indices_;
};

void write_part(const System& system, Variable& variable, const Map& map, const Slab& part,
                const Input& values) {
  const Relay relay(system, map, values.type);
  const std::size_t cells = system.is_root() ? product(part.count) : 0;
  std::string whole(cells * size_of(values.type), '\0');
  relay.gather(values.data, whole);

  // The fill value need not fit the buffer's type, so the holes are filled after converting.
  const Type type = variable.type();
  std::string stored(cells * size_of(type), '\0');
  system.comm->on(system.root, [&] {
    Value(Input(values.type, whole.data(), cells)).copy_to({type, stored.data(), cells});
  });
  const std::string fill = variable.fill_value().bytes();
  const std::vector<bool> is_hole = relay.holes(cells);
  for (std::size_t cell = 0; cell < cells; ++cell) {
    if (is_hole[cell]) {
      fill.copy(&stored[cell * fill.size()], fill.size());
    }
  }
  variable.put_all({type, stored.data(), cells}, part);
}

void read_part(const System& system, const Variable& variable, const Map& map, const Slab& part,
               const Output& values) {
  const Relay relay(system, map, values.type);
  std::string whole;
  system.comm->on(system.root, [&] {
    const std::size_t cells = variable.count(part);
    whole.resize(cells * size_of(values.type));
    variable.get({values.type, whole.data(), cells}, part);
  });
  relay.scatter(whole, map, values.data);
}

Type checked_buffer(const OpenFile& file, const Variable& variable, const Map& map, Memory memory) {
  const std::size_t needed = map.cells.indices.size();
  require(memory.room >= needed && (memory.data != nullptr || needed == 0), PIO_EINVAL, file.path,
          ": the array for variable '", variable.name(), "' has ", memory.data == nullptr ? 0 : memory.room,
          " elements, but the decomposition has ", needed);
  memory.type = memory.type.value_or(map.type);
  return type_in_memory(file, memory, variable.type(), variable.name());
}

// ParallelIO takes an entry past the last cell modulo the number of cells, and programs have such maps.
void wrap_around(std::vector<std::int64_t>& indices, const Extents& shape) {
  std::int64_t cells = 1;
  for (const std::int64_t length : shape) {
    require(!__builtin_mul_overflow(cells, length, &cells), PIO_EINVAL,
            "a decomposition has under 2^63 cells");
  }
  for (std::int64_t& index : indices) {
    if (index >= cells) {
      index %= cells;
    }
  }
}

int add_c_map(int iosysid, int type, int ndims, const int* shape, int length, const PIO_Offset* map,
              int origin, int rearranger, int* ioid) {
  return with_system(iosysid, [&](System& system) {
    require(
        ndims >= 0 && length >= 0 && shape != nullptr && ioid != nullptr && (map != nullptr || length == 0),
        PIO_EINVAL, "a decomposition needs a shape, a map and room for its id");
    std::vector<std::int64_t> indices(length);
    std::transform(map, map + length, indices.begin(),
                   [&](PIO_Offset index) { return index < origin ? -1 : index - origin; });
    *ioid = add_map(system, type, std::span(shape, ndims), std::move(indices), rearranger);
  });
}

int with_frame(int ncid, int varid, PIO_Offset frame,
               const std::function<void(OpenFile&, FileVariable&)>& body) {
  return with_variable(ncid, varid, [&](OpenFile& file, FileVariable& variable) {
    require(frame >= -1 && frame <= INT32_MAX, PIO_EINVALCOORDS, "variable '", variable.handle.name(),
            "' has no frame ", frame);
    variable.frame = static_cast<int>(frame);
    body(file, variable);
  });
}

int put_vard(int ncid, int varid, int ioid, PIO_Offset frame, const Memory& from) {
  return with_frame(ncid, varid, frame, [&](OpenFile& file, FileVariable& variable) {
    write_array(file, variable, ioid, from, nullptr);
  });
}

int get_vard(int ncid, int varid, int ioid, PIO_Offset frame, const Memory& to) {
  return with_frame(ncid, varid, frame,
                    [&](OpenFile& file, FileVariable& variable) { read_array(file, variable, ioid, to); });
}

}  // namespace

int add_map(System& system, int type, const Extents& shape, std::vector<std::int64_t> indices,
            int rearranger) {
  require(checked_type(type) != Type::string, PIO_EBADTYPE, "strings cannot be decomposed");
  require(std::ranges::all_of(shape, [](std::int64_t length) { return length > 0; }), PIO_EINVAL,
          "every dimension of a decomposition needs a positive length");
  wrap_around(indices, shape);
  rearranger = rearranger == 0 ? system.rearranger : rearranger;
  const Rearranger route = rearranger == PIO_REARR_BOX      ? Rearranger::box
                           : rearranger == PIO_REARR_SUBSET ? Rearranger::subset
                                                            : Rearranger::automatic;
  Job& job = system.job();
  RegisteredMap cells = job.register_map(*system.comm, shape, std::move(indices), route);
  return tables().maps.add({.system = &system, .cells = std::move(cells), .type = checked_type(type)});
}

void write_array(OpenFile& file, FileVariable& variable, int ioid, const Memory& from, const void* fill) {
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
    write_part(*file.system, handle, map, *placement.part, values);
  } else {
    handle.write(map.cells.handle, values, placement.record);
  }
}

void read_array(OpenFile& file, FileVariable& variable, int ioid, const Memory& to) {
  const Map& map = map_of(*file.system, ioid);
  const Output values(checked_buffer(file, variable.handle, map, to), to.data, map.cells.indices.size());
  if (const Placement placement = place(file, variable, ioid, map); placement.part) {
    read_part(*file.system, variable.handle, map, *placement.part, values);
  } else {
    require(!placement.record || *placement.record < count_records(file, variable), PIO_EINVALCOORDS,
            file.path, ": variable '", variable.handle.name(), "' has no record ", variable.frame);
    variable.handle.read(map.cells.handle, values, placement.record);
  }
}

}  // namespace millrace::pio

using namespace millrace;
using namespace millrace::pio;

int PIOc_init_decomp(int iosysid, int type, int ndims, const int* shape, int length, const PIO_Offset* map,
                     int* ioid, int rearranger, const PIO_Offset*, const PIO_Offset*) {
  return add_c_map(iosysid, type, ndims, shape, length, map, 0, rearranger, ioid);
}

int PIOc_InitDecomp(int iosysid, int type, int ndims, const int* shape, int length, const PIO_Offset* map,
                    int* ioid, const int* rearranger, const PIO_Offset*, const PIO_Offset*) {
  return add_c_map(iosysid, type, ndims, shape, length, map, 1, rearranger == nullptr ? 0 : *rearranger,
                   ioid);
}

int PIOc_InitDecomp_ReadOnly(int iosysid, int type, int ndims, const int* shape, int length,
                             const PIO_Offset* map, int* ioid, const int* rearranger,
                             const PIO_Offset* iostart, const PIO_Offset* iocount) {
  const int status =
      PIOc_InitDecomp(iosysid, type, ndims, shape, length, map, ioid, rearranger, iostart, iocount);
  if (status == PIO_NOERR) {
    tables().maps.find(*ioid)->read_only = true;
  }
  return status;
}

int PIOc_InitDecomp_bc(int iosysid, int type, int ndims, const int* shape, const long* start,
                       const long* count, int* ioid) {
  return with_system(iosysid, [&](System& system) {
    require(ndims >= 0 && shape != nullptr && start != nullptr && count != nullptr && ioid != nullptr,
            PIO_EINVAL, "a decomposition needs a shape, a start, a count and room for its id");
    std::vector<std::int64_t> indices{0};
    for (int d = 0; d < ndims; ++d) {
      require(start[d] >= 0 && count[d] >= 0 && start[d] <= shape[d] && count[d] <= shape[d] - start[d],
              PIO_EINVAL, "start ", start[d], " and count ", count[d], " do not fit a dimension of length ",
              shape[d]);
      std::vector<std::int64_t> finer;
      for (const std::int64_t outer : indices) {
        for (long i = 0; i < count[d]; ++i) {
          finer.push_back(outer * shape[d] + start[d] + i);
        }
      }
      indices = std::move(finer);
    }
    *ioid = add_map(system, type, std::span(shape, ndims), std::move(indices), 0);
  });
}

int PIOc_get_local_array_size(int ioid) {
  const Map* map = tables().maps.find(ioid);
  const int status =
      guarded([&] { require(map != nullptr, PIO_EBADID, "there is no decomposition ", ioid); });
  return map == nullptr ? status : static_cast<int>(map->cells.indices.size());
}

int PIOc_freedecomp(int iosysid, int ioid) {
  return with_system(iosysid, [&](System& system) {
    RegisteredMap cells = std::move(map_of(system, ioid).cells);
    tables().maps.entries.erase(ioid);
    system.job().free_map(std::move(cells));
  });
}

int PIOc_setframe(int ncid, int varid, int frame) {
  return with_frame(ncid, varid, std::max(frame, -1), [](OpenFile&, FileVariable&) {});
}

int PIOc_advanceframe(int ncid, int varid) {
  return with_variable(ncid, varid, [](OpenFile&, FileVariable& variable) { ++variable.frame; });
}

int PIOc_write_darray(int ncid, int varid, int ioid, PIO_Offset length, void* values, void* fill) {
  return with_variable(ncid, varid, [&](OpenFile& file, FileVariable& variable) {
    write_array(file, variable, ioid,
                {values, std::nullopt, static_cast<std::size_t>(std::max<PIO_Offset>(length, 0))}, fill);
  });
}

// Whatever its declared type, `fills` points to the values themselves, one for each variable.
int PIOc_write_darray_multi(int ncid, const int* varids, int ioid, int nvars, PIO_Offset length, void* values,
                            const int* frames, void** fills, bool) {
  return with_file(ncid, [&](OpenFile& file) {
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
      write_array(file, variable, ioid, {array, std::nullopt, static_cast<std::size_t>(length)}, fill);
    }
  });
}

// ParallelIO pays no heed to the length either, so programs pass anything.
int PIOc_read_darray(int ncid, int varid, int ioid, PIO_Offset, void* values) {
  return with_variable(ncid, varid, [&](OpenFile& file, FileVariable& variable) {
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
