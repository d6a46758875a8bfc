// Decomposition files, as text and as netCDF.
#include <algorithm>
#include <fstream>
#include <optional>

#include "clientlib/maps/netcdf_map.hpp"
#include "clientlib/maps/text_map.hpp"
#include "decompositions.hpp"

namespace millrace::pio {
namespace {

using Entries = std::vector<std::int64_t>;

void send(const Communicator& comm, const Entries& entries, int rank) {
  MPI_Send(entries.data(), static_cast<int>(entries.size()), MPI_INT64_T, rank, 0, comm.get());
}

Entries receive(const Communicator& comm, int rank) {
  MPI_Status status;
  int count = 0;
  MPI_Probe(rank, 0, comm.get(), &status);
  MPI_Get_count(&status, MPI_INT64_T, &count);
  Entries entries(count);
  MPI_Recv(entries.data(), count, MPI_INT64_T, rank, 0, comm.get(), MPI_STATUS_IGNORE);
  return entries;
}

// Rank 0 holds one rank's map at a time.
void write_text(const char* path, const Entries& shape, const Entries& map, MPI_Comm given) {
  require(path != nullptr, PIO_EINVAL, "the path is a null pointer");
  const Communicator comm(given);
  if (comm.rank() != 0) {
    send(comm, map, 0);
  }
  comm.on(0, [&] {
    std::ofstream out(path);
    out.imbue(std::locale::classic());
    maps::write_text_map_heading(out, comm.size(), shape);
    for (int rank = 0; rank < comm.size(); ++rank) {
      Entries received;
      if (rank != 0) {
        received = receive(comm, rank);
      }
      maps::write_text_map_rank(out, rank, rank == 0 ? map : received);
    }
    out.close();
    require(out.good(), PIO_EIO, "cannot write '", path, "'");
  });
}

Failure damaged_text(const char* path, const Error& cause) {
  return {PIO_EINVAL,
          proto::concat("the decomposition in '", path, "' is cut short or damaged: ", cause.what())};
}

// Returns the number of ranks that the file is for.
std::int64_t read_heading(maps::TextMapReader& reader, const char* path, Entries& shape) {
  std::int64_t ranks = 0;
  try {
    ranks = reader.read_rank_count();
    shape = reader.read_lengths();
  } catch (const Error& error) {
    if (ranks >= 1) {
      throw damaged_text(path, error);
    }
  }
  require(ranks >= 1, PIO_EINVAL, "'", path, "' is not a decomposition of version ", maps::text_map_version);
  return ranks;
}

template <class T>
T* allocate_copy(const Entries& entries) {
  T* copy = static_cast<T*>(std::calloc(entries.size() + 1, sizeof(T)));
  require(copy != nullptr, PIO_ENOMEM, "there is no room for a map of ", entries.size());
  std::ranges::copy(entries, copy);
  return copy;
}

std::string text_attribute(const File& file, const char* name) {
  std::string text = file.has_attribute(name) ? file.attribute(name).text() : "";
  return text.substr(0, text.find('\0'));
}

}  // namespace
}  // namespace millrace::pio

using namespace millrace;
using namespace millrace::pio;

int PIOc_writemap(const char* path, int ndims, const int* shape, PIO_Offset length, PIO_Offset* map,
                  MPI_Comm comm) {
  return guarded([&] {
    require(ndims >= 0 && length >= 0 && shape != nullptr && (map != nullptr || length == 0), PIO_EINVAL,
            "a decomposition needs a shape and a map");
    write_text(path, {shape, shape + ndims}, {map, map + length}, comm);
  });
}

int PIOc_write_decomp(const char* path, int iosysid, int ioid, MPI_Comm comm) {
  return with_system(iosysid, [&](System& system) {
    const Map& map = map_of(system, ioid);
    const Extents& shape = map.cells.shape;
    Entries entries;
    for (const std::int64_t index : map.cells.indices) {
      entries.push_back(index + 1);
    }
    write_text(path, {shape.begin(), shape.end()}, entries, comm);
  });
}

int PIOc_readmap(const char* path, int* ndims, int** shape, PIO_Offset* length, PIO_Offset** map,
                 MPI_Comm given) {
  return guarded([&] {
    require(path != nullptr && ndims != nullptr && shape != nullptr && length != nullptr && map != nullptr,
            PIO_EINVAL, "the path or a place for the result is a null pointer");
    const Communicator comm(given);
    std::ifstream in;
    maps::TextMapReader reader(in, maps::TextMapReader::Syntax::lenient);
    Entries lengths;
    Entries mine;
    std::int64_t ranks = 0;
    comm.on(0, [&] {
      in.imbue(std::locale::classic());
      in.open(path);
      require(in.good(), PIO_EINVAL, "cannot read '", path, "'");
      ranks = read_heading(reader, path, lengths);
      require(ranks <= comm.size(), PIO_EINVAL, "'", path, "' is for ", ranks, " ranks, and there are ",
              comm.size());
    });
    if (comm.rank() != 0) {
      lengths = receive(comm, 0);
      mine = receive(comm, 0);
    }
    comm.on(0, [&] {
      // Every rank is waiting for its map, so damage is reported only after all have had one.
      std::optional<Failure> damage;
      for (int rank = 0; rank < comm.size(); ++rank) {
        Entries entries;
        try {
          if (rank < ranks && !damage) {
            entries = reader.read_rank(rank);
          }
        } catch (const Error& error) {
          damage = error.code() == ErrorCode::not_found
                       ? Failure(PIO_EINVAL, proto::concat("'", path, "' lacks the map of rank ", rank))
                       : damaged_text(path, error);
        }
        if (rank == 0) {
          mine = std::move(entries);
        } else {
          send(comm, lengths, rank);
          send(comm, entries, rank);
        }
      }
      if (damage) {
        throw Failure(*damage);
      }
    });
    answer(ndims, lengths.size());
    answer(length, mine.size());
    *shape = allocate_copy<int>(lengths);
    *map = allocate_copy<PIO_Offset>(mine);
  });
}

int PIOc_write_nc_decomp(int iosysid, const char* path, int mode, int ioid, char* title, char* history,
                         int fortran_order) {
  return with_system(iosysid, [&](System& system) {
    require(path != nullptr, PIO_EINVAL, "the path is a null pointer");
    const std::string_view notes[] = {checked_name(title == nullptr ? "" : title),
                                      checked_name(history == nullptr ? "" : history)};
    const Map& map = map_of(system, ioid);
    const int held = static_cast<int>(map.cells.indices.size());
    int longest = 0;
    MPI_Allreduce(&held, &longest, 1, MPI_INT, MPI_MAX, system.comm->get());

    File file = system.job().connection().create(
        path, {.format = Format::cdf2, .clobber = (mode & PIO_NOCLOBBER) == 0});
    file.set_attribute(DECOMP_VERSION_ATT_NAME, "Millrace");
    file.set_attribute(DECOMP_SOURCE_ATT_NAME, "Millrace");
    file.set_attribute(DECOMP_TITLE_ATT_NAME, notes[0]);
    file.set_attribute(DECOMP_HISTORY_ATT_NAME, notes[1]);
    maps::NetcdfMapWriter writer(file, map.cells.shape, system.comm->size());
    writer.add_table(longest, fortran_order != 0);
    writer.write_rank(system.comm->rank(), map.cells.indices);
    file.close();
  });
}

int PIOc_read_nc_decomp(int iosysid, const char* path, int* ioid, MPI_Comm, int type, char* title,
                        char* history, int* fortran_order) {
  return with_system(iosysid, [&](System& system) {
    require(path != nullptr && ioid != nullptr, PIO_EINVAL, "the path or the id is a null pointer");
    File file = system.job().connection().open(path);
    try {
      const maps::NetcdfMapReader reader(file);
      require(std::ssize(reader.lengths) == system.comm->size(), PIO_EINVAL, "'", path, "' is for ",
              reader.lengths.size(), " ranks, and there are ", system.comm->size());
      const Entries indices = reader.read_rank(system.comm->rank());
      answer_name(title, text_attribute(file, DECOMP_TITLE_ATT_NAME));
      answer_name(history, text_attribute(file, DECOMP_HISTORY_ATT_NAME));
      answer(fortran_order, reader.fortran_order);
      *ioid = add_map<std::int64_t>(system, type, reader.shape, indices, 0, 0);
    } catch (const std::exception&) {
      file.abandon();
      throw;
    }
    file.close();
  });
}
