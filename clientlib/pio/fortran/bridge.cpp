#include "bridge.hpp"

#include <algorithm>
#include <cstdlib>

#include "../src/decompositions.hpp"
#include "../src/systems.hpp"
#include "../src/transfers.hpp"

using namespace millrace;
using namespace millrace::pio;

static_assert(sizeof(PIO_Offset) == sizeof(long long) && sizeof(long) == sizeof(long long),
              "the Fortran modules take both for pio_offset_kind");

namespace {

bool is_text(const buffer_t& values) {
  return values.xtype == PIO_CHAR;
}

// An array without elements may have no address.
Memory memory_of(const buffer_t& values) {
  static double nowhere;
  return {.data = values.first != nullptr ? values.first : &nowhere,
          .type = static_cast<Type>(values.xtype),
          .room = values.count * values.length};
}

// The blanks at the end of each string become NULs.
std::string as_c_text(const buffer_t& values) {
  std::string text;
  for (std::size_t s = 0; s < values.count; ++s) {
    const std::string_view padded(static_cast<const char*>(values.first) + s * values.length, values.length);
    text += padded.substr(0, padded.find_last_not_of(' ') + 1);
    text.resize((s + 1) * values.length);
  }
  return text;
}

// Runs `read`. Text then has blanks from the first NUL of each string on.
void read_into(const buffer_t& values, const std::function<void(const Memory&)>& read) {
  if (!is_text(values)) {
    read(memory_of(values));
    return;
  }
  char* const first = static_cast<char*>(values.first);
  std::string text(values.count * values.length, '\0');
  std::fill_n(first, text.size(), ' ');
  read({.data = text.data(), .type = Type::text, .room = text.size()});
  for (std::size_t at = 0; at < text.size(); at += values.length) {
    text.copy(first + at, strnlen(&text[at], values.length), at);
  }
}

// No start (-1) means the whole variable, and no count means one number or one string. Entries beyond the
// variable's rank are ignored, and missing ones are 1.
Slab slab_from(const Variable& variable, int starts, const int* start, int counts, const int* count,
               const buffer_t& values) {
  require(counts >= 0 || values.count == 1, PIO_EINVAL, "an array for variable '", variable.name(),
          "' needs a count as well as a start");
  Slab slab;
  for (int d = static_cast<int>(variable.dimensions().size()) - 1; d >= 0 && starts >= 0; --d) {
    slab.start.push_back(d < starts ? start[d] - 1 : 0);
    slab.count.push_back(d < counts ? count[d] : d == 0 && counts < 0 ? static_cast<int>(values.length) : 1);
  }
  return slab;
}

}  // namespace

void millrace_pio_report(int status) {
  if (status != PIO_NOERR) {
    complain();
  }
}

void millrace_pio_abort() {
  MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
  std::_Exit(EXIT_FAILURE);  // MPICH asks its launcher to end this process, and returns
}

int millrace_pio_init(MPI_Fint comm, int num_iotasks, int stride, int base, int rearranger, int* iosysid) {
  return PIOc_Init_Intracomm(MPI_Comm_f2c(comm), num_iotasks, stride, base, rearranger, iosysid);
}

int millrace_pio_init_async(MPI_Fint world, int io_count, int* io_ranks, int count, int* sizes, int column,
                            int* ranks, MPI_Fint* io_comm, MPI_Fint* comms, int rearranger, int* iosysids) {
  std::vector<int*> lists(count);
  for (int c = 0; c < count; ++c) {
    lists[c] = ranks + std::ptrdiff_t{c} * column;
  }
  MPI_Comm io = MPI_COMM_NULL;
  std::vector<MPI_Comm> components(count, MPI_COMM_NULL);
  const int status = PIOc_init_async(MPI_Comm_f2c(world), io_count, io_ranks, count, sizes, lists.data(), &io,
                                     components.data(), rearranger, iosysids);
  // ROMS expects its I/O tasks never to return, and goes on to use the compute communicator on them.
  if (status == PIO_NOERR && io != MPI_COMM_NULL) {
    exit_at_null_communicator();
  }
  *io_comm = MPI_Comm_c2f(io);
  std::ranges::transform(components, comms, [](MPI_Comm comm) { return MPI_Comm_c2f(comm); });
  return status;
}

int millrace_pio_init_from_comms(MPI_Fint world, int count, const MPI_Fint* comms, MPI_Fint io_comm,
                                 int rearranger, int* iosysids) {
  std::vector<MPI_Comm> components(count);
  std::transform(comms, comms + count, components.begin(), [](MPI_Fint comm) { return MPI_Comm_f2c(comm); });
  return PIOc_init_async_from_comms(MPI_Comm_f2c(world), count, components.data(), MPI_Comm_f2c(io_comm),
                                    rearranger, iosysids);
}

int millrace_pio_decompose(int iosysid, int type, int ndims, const int* lengths, int held, const int* map,
                           int* ioid, int rearranger) {
  return with_system(iosysid, [&](System& system) {
    Extents shape(std::span(lengths, ndims));
    std::ranges::reverse(shape);
    *ioid = add_map(system, type, shape, std::span(map, held), 1, rearranger);
  });
}

int millrace_pio_write_map(const char* path, int ndims, const int* lengths, PIO_Offset held, PIO_Offset* map,
                           MPI_Fint comm) {
  return PIOc_writemap(path, ndims, lengths, held, map, MPI_Comm_f2c(comm));
}

int millrace_pio_read_map(const char* path, int* ndims, int** lengths, PIO_Offset* held, PIO_Offset** map,
                          MPI_Fint comm) {
  return PIOc_readmap(path, ndims, lengths, held, map, MPI_Comm_f2c(comm));
}

int millrace_pio_put_att(int ncid, int varid, const char* name, const buffer_t* values) {
  return using_file(ncid, [&](PioFile& file) {
    if (!is_text(*values)) {
      put_attribute(file, varid - 1, name, values->xtype, static_cast<PIO_Offset>(values->count),
                    memory_of(*values));
      return;
    }
    std::string text = as_c_text(*values);
    if (values->count == 1) {
      text.resize(text.find_last_not_of('\0') + 1);
    }
    put_attribute(file, varid - 1, name, PIO_CHAR, std::ssize(text), memory_at(text.data()));
  });
}

int millrace_pio_get_att(int ncid, int varid, const char* name, const buffer_t* values) {
  return with_file(ncid, [&](PioFile& file) {
    read_into(*values, [&](const Memory& to) { get_attribute(file, varid - 1, name, to); });
  });
}

int millrace_pio_get_fill(int ncid, int varid, int* no_fill, const buffer_t* value) {
  return with_variable(ncid, varid - 1, [&](PioFile& file, FileVariable& variable) {
    get_fill_value(file, variable, no_fill, memory_of(*value));
  });
}

int millrace_pio_put(int ncid, int varid, int starts, const int* start, int counts, const int* count,
                     const buffer_t* values) {
  return using_variable(ncid, varid - 1, [&](PioFile& file, FileVariable& variable) {
    const auto slab = [&] { return slab_from(variable.handle, starts, start, counts, count, *values); };
    // ParallelIO keeps the blanks of one string that is put by its index.
    if (is_text(*values) && counts >= 0) {
      std::string text = as_c_text(*values);
      put_slab(file, variable.handle, slab, {.data = text.data(), .type = Type::text, .room = text.size()});
    } else {
      put_slab(file, variable.handle, slab, memory_of(*values));
    }
  });
}

int millrace_pio_get(int ncid, int varid, int starts, const int* start, int counts, const int* count,
                     const buffer_t* values) {
  return using_variable(ncid, varid - 1, [&](PioFile& file, FileVariable& variable) {
    const Slab slab = slab_from(variable.handle, starts, start, counts, count, *values);
    read_into(*values, [&](const Memory& to) { get_slab(file, variable.handle, slab, to); });
  });
}

int millrace_pio_copy(int from_ncid, int from_varid, int to_ncid, int to_varid) {
  return using_variable(to_ncid, to_varid - 1, [&](PioFile& file, FileVariable& target) {
    PioFile* source_file = tables().files.find(from_ncid);
    require(source_file != nullptr, PIO_EBADID, "there is no open file ", from_ncid);
    const Variable& source = source_file->variable(from_varid - 1).handle;
    require(source.type() != Type::string, PIO_EBADTYPE, "variable '", source.name(), "' holds strings");
    std::string bytes(source.count() * size_of(source.type()), '\0');
    const Memory values{.data = bytes.data(), .type = source.type(), .room = source.count()};
    get_slab(*source_file, source, {}, values);
    const bool alike = source.shape().size() == target.handle.shape().size();
    put_slab(
        file, target.handle, [&] { return Slab{.count = alike ? source.shape() : Extents()}; }, values);
  });
}

int millrace_pio_write(int ncid, int varid, int ioid, const buffer_t* values, const void* fill) {
  return using_variable(ncid, varid - 1, [&](PioFile& file, FileVariable& variable) {
    write_array(file, variable, ioid, memory_of(*values), fill);
  });
}

int millrace_pio_read(int ncid, int varid, int ioid, const buffer_t* values) {
  return using_variable(ncid, varid - 1, [&](PioFile& file, FileVariable& variable) {
    const Memory to = memory_of(*values);
    std::fill_n(static_cast<char*>(values->first), to.room * size_of(*to.type), '\0');
    read_array(file, variable, ioid, to);
  });
}
