// Decomposition files, as text and as netCDF.
#include <algorithm>
#include <fstream>
#include <iostream>
#include <optional>

#include "decompositions.hpp"
#include "proto/model/text_map.hpp"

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
    proto::write_text_map_heading(out, comm.size(), shape);
    for (int rank = 0; rank < comm.size(); ++rank) {
      Entries received;
      if (rank != 0) {
        received = receive(comm, rank);
      }
      proto::write_text_map_rank(out, rank, rank == 0 ? map : received);
    }
    out.close();
    require(out.good(), PIO_EIO, "cannot write '", path, "'");
  });
}

Failure damaged_text(const char* path) {
  return {PIO_EINVAL, proto::concat("the decomposition in '", path, "' is cut short or damaged")};
}

// Returns the number of ranks that the file is for.
std::int64_t read_heading(proto::TextMapReader& reader, const char* path, Entries& shape) {
  std::int64_t ranks = 0;
  try {
    ranks = reader.read_rank_count();
    shape = reader.read_lengths();
  } catch (const Error&) {
    if (ranks >= 1) {
      throw damaged_text(path);
    }
  }
  require(ranks >= 1, PIO_EINVAL, "'", path, "' is not a decomposition of version ", proto::text_map_version);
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
    proto::TextMapReader reader(in, proto::TextMapReader::Syntax::lenient);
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
            if (reader.may_be_cut()) {
              std::cerr << "millrace-pio: '" << path
                        << "' does not end with a new line, so its last number may be cut short\n";
            }
          }
        } catch (const Error& error) {
          damage = error.code() == ErrorCode::not_found
                       ? Failure(PIO_EINVAL, proto::concat("'", path, "' lacks the map of rank ", rank))
                       : damaged_text(path);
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
    const Extents& shape = map.cells.shape;
    const int held = static_cast<int>(map.cells.indices.size());
    int longest = 0;
    MPI_Allreduce(&held, &longest, 1, MPI_INT, MPI_MAX, system.comm->get());

    File file = system.job().connection().create(
        path, {.format = Format::cdf2, .clobber = (mode & PIO_NOCLOBBER) == 0});
    file.set_attribute(DECOMP_VERSION_ATT_NAME, "Millrace");
    file.set_attribute(DECOMP_SOURCE_ATT_NAME, "Millrace");
    file.set_attribute(DECOMP_TITLE_ATT_NAME, notes[0]);
    file.set_attribute(DECOMP_HISTORY_ATT_NAME, notes[1]);
    file.set_attribute(DECOMP_MAX_MAPLEN_ATT_NAME, longest);
    file.set_attribute(DECOMP_ORDER_ATT_NAME,
                       fortran_order != 0 ? DECOMP_FORTRAN_ORDER_STR : DECOMP_C_ORDER_STR);
    const Dimension dims = file.add_dimension(DECOMP_DIM_DIM, std::ssize(shape));
    const Dimension task = file.add_dimension(DECOMP_TASK_DIM_NAME, system.comm->size());
    const Dimension element = file.add_dimension(DECOMP_MAPELEM_DIM_NAME, std::max(longest, 1));
    Variable global_size = file.add_variable<int>(DECOMP_GLOBAL_SIZE_VAR_NAME, {dims});
    Variable maplen = file.add_variable<int>(DECOMP_MAPLEN_VAR_NAME, {task});
    Variable entries = file.add_variable<int>(DECOMP_MAP_VAR_NAME, {task, element});
    global_size.put_all(shape);
    maplen.put(held, {.start = {system.comm->rank()}, .count = {1}});
    entries.put(map.cells.indices, {.start = {system.comm->rank(), 0}, .count = {1, held}});
    file.close();
  });
}

int PIOc_read_nc_decomp(int iosysid, const char* path, int* ioid, MPI_Comm, int type, char* title,
                        char* history, int* fortran_order) {
  return with_system(iosysid, [&](System& system) {
    require(path != nullptr && ioid != nullptr, PIO_EINVAL, "the path or the id is a null pointer");
    File file = system.job().connection().open(path);
    try {
      const auto lengths = file.variable(DECOMP_MAPLEN_VAR_NAME).get_all<int>();
      require(std::ssize(lengths) == system.comm->size(), PIO_EINVAL, "'", path, "' is for ", lengths.size(),
              " ranks, and there are ", system.comm->size());
      const int rank = system.comm->rank();
      const auto shape = file.variable(DECOMP_GLOBAL_SIZE_VAR_NAME).get_all<std::int64_t>();
      const auto indices = file.variable(DECOMP_MAP_VAR_NAME)
                               .get<std::int64_t>({.start = {rank, 0}, .count = {1, lengths[rank]}});
      answer_name(title, text_attribute(file, DECOMP_TITLE_ATT_NAME));
      answer_name(history, text_attribute(file, DECOMP_HISTORY_ATT_NAME));
      answer(fortran_order, text_attribute(file, DECOMP_ORDER_ATT_NAME) == DECOMP_FORTRAN_ORDER_STR);
      *ioid = add_map<std::int64_t>(system, type, shape, indices, 0, 0);
    } catch (const std::exception&) {
      file.abandon();
      throw;
    }
    file.close();
  });
}
