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

std::int64_t count_records(OpenFile& file, const FileVariable& variable) {
  return variable.record_dimension ? file.dimension(*variable.record_dimension).length()
                                   : variable.handle.shape().front();
}

// Gathers an array on the root, or scatters it from there. The server's decomposed writes and reads cover
// whole records, so an array that is not one record goes through the root as a put or a get.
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

  // In gather() and scatter(), `whole` is used on the root only.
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

  // On the root: for each cell, whether no rank holds it.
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

int PIOc_setframe(int ncid, int varid, int frame) {
  return with_frame(ncid, varid, std::max(frame, -1), [](OpenFile&, FileVariable&) {});
}

int PIOc_advanceframe(int ncid, int varid) {
  return with_variable(ncid, varid, [](OpenFile&, FileVariable& variable) { ++variable.frame; });
}

int PIOc_write_darray(int ncid, int varid, int ioid, PIO_Offset length, void* values, void* fill) {
  return with_variable(ncid, varid, [&](OpenFile& file, FileVariable& variable) {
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
      write_array(file, variable, ioid,
                  {.data = array, .type = std::nullopt, .room = static_cast<std::size_t>(length)}, fill);
    }
  });
}

// The length is ignored, as it is by ParallelIO, because programs pass anything for it.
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
