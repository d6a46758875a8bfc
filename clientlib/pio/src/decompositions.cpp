// Making and freeing decompositions.
#include "decompositions.hpp"

#include <algorithm>

namespace millrace::pio {
namespace {

std::int64_t count_cells(const Extents& shape) {
  std::int64_t cells = 1;
  for (const std::int64_t length : shape) {
    require(length > 0, PIO_EINVAL, "every dimension of a decomposition needs a positive length");
    const bool overflows = __builtin_mul_overflow(cells, length, &cells);
    require(!overflows, PIO_EINVAL, "a decomposition has under 2^63 cells");
  }
  return cells;
}

// ParallelIO takes an entry past the last cell modulo the number of cells, which misplaces the value.
template <class Entry>
void check_entries(std::span<const Entry> entries, int origin, std::int64_t cells, int rank) {
  const std::int64_t last = cells - 1 + origin;
  const auto past = std::ranges::find_if(entries, [last](std::int64_t entry) { return entry > last; });
  if (past != entries.end()) {
    require(false, PIO_EINVAL, "the map of rank ", rank, " has the entry ", *past, " at position ",
            past - entries.begin() + origin, ", but the cells are numbered from ", origin, " to ", last);
  }
}

Rearranger rearranger_from(int number) {
  if (number == PIO_REARR_BOX) {
    return Rearranger::box;
  }
  return number == PIO_REARR_SUBSET ? Rearranger::subset : Rearranger::automatic;
}

int add_c_map(int iosysid, int type, int ndims, const int* shape, int length, const PIO_Offset* map,
              int origin, int rearranger, int* ioid) {
  return with_system(iosysid, [&](System& system) {
    require(
        ndims >= 0 && length >= 0 && shape != nullptr && ioid != nullptr && (map != nullptr || length == 0),
        PIO_EINVAL, "a decomposition needs a shape, a map and room for its id");
    *ioid = add_map(system, type, std::span(shape, ndims), std::span(map, length), origin, rearranger);
  });
}

}  // namespace

template <class Entry>
int add_map(System& system, int type, const Extents& shape, std::span<const Entry> entries, int origin,
            int rearranger) {
  Job& job = system.job();
  system.comm->together([&] {
    require(checked_type(type) != Type::string, PIO_EBADTYPE, "strings cannot be decomposed");
    check_entries(entries, origin, count_cells(shape), system.comm->rank());
  });
  int root_type = type;
  MPI_Bcast(&root_type, 1, MPI_INT, system.root, system.comm->get());
  const auto index_of = [origin](std::int64_t entry) { return entry < origin ? -1 : entry - origin; };
  const Rearranger route = rearranger_from(rearranger == 0 ? system.rearranger : rearranger);
  std::optional<RegisteredMap> map = job.reuse_map(*system.comm, shape, route, [&](const auto& indices) {
    return std::ranges::equal(entries, indices, {}, index_of);
  });
  if (!map) {
    std::vector<std::int64_t> indices(entries.size());
    std::ranges::transform(entries, indices.begin(), index_of);
    map = job.register_map(shape, std::move(indices), route);
  }
  return tables().maps.add({.system = &system,
                            .cells = std::move(*map),
                            .type = checked_type(type),
                            .root_type = checked_type(root_type)});
}

template int add_map(System&, int, const Extents&, std::span<const int>, int, int);
template int add_map(System&, int, const Extents&, std::span<const std::int64_t>, int, int);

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
    *ioid = add_map<std::int64_t>(system, type, std::span(shape, ndims), indices, 0, 0);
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
