// Starting and ending I/O systems, and their settings.
#include <algorithm>

#include <utility>

#include "clientlib/core/internal.hpp"
#include "closing.hpp"
#include "proto/base/first_failure.hpp"
#include "systems.hpp"

namespace millrace::pio {
namespace {

template <class Entry>
std::vector<Entry> take_entries_of(const System& system, Table<Entry>& table) {
  std::vector<Entry> taken;
  for (auto next = table.entries.begin(); next != table.entries.end();) {
    const auto entry = next++;
    if (entry->second.system == &system) {
      taken.push_back(std::move(table.entries.extract(entry).mapped()));
    }
  }
  return taken;
}

// Ends an I/O system. Its id becomes invalid even if the job has failed.
void finish(int iosysid) {
  Tables& all = tables();
  auto node = all.systems.entries.extract(iosysid);
  System& system = node.mapped();
  std::vector<PioFile> files = take_entries_of(system, all.files);
  std::vector<Map> maps = take_entries_of(system, all.maps);
  if (system.release_io_tasks) {
    system.release_io_tasks();
  }
  if (!system.joined) {
    return;
  }
  proto::FirstFailure failure;
  for (Map& map : maps) {
    failure.guard([&] { system.joined->free_map(std::move(map.cells)); });
  }
  for (PioFile& file : files) {
    failure.guard([&] { file.writable ? close(file) : file.handle.abandon(); });
  }
  failure.guard([&] { system.check_closes(); });
  const std::optional<Error> of_job = detail::Internal::failure_of(system.joined->connection());
  all.jobs.keep(std::move(system.joined));
  failure.rethrow();
  if (of_job) {
    throw Error(*of_job);
  }
}

// Many models never end their I/O systems. MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF.
void finish_with_mpi() {
  static int key = MPI_KEYVAL_INVALID;
  if (key != MPI_KEYVAL_INVALID) {
    return;
  }
  const auto finish_all = [](MPI_Comm, int, void*, void*) {
    while (!tables().systems.entries.empty()) {
      const int status = PIOc_free_iosystem(tables().systems.entries.begin()->first);
      if (status != PIO_NOERR) {
        complain();
      }
    }
    tables().jobs.keep(nullptr);
    or_abort(require_closes_succeeded);  // no call is left that could return a status
    return MPI_SUCCESS;
  };
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, finish_all, &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
}

void require_netcdf4(int iotype) {
  require(is_stored_as_netcdf4(iotype), PIO_ENOTNC4, "only netCDF-4 has a chunk cache");
}

}  // namespace

void join(System& system, MPI_Comm comm) {
  system.comm = std::make_unique<Communicator>(comm);
  system.joined = tables().jobs.find_or_join(*system.comm, system.root);
}

int add_system(System system) {
  finish_with_mpi();
  system.handling = tables().default_handling;
  return tables().systems.add(std::move(system));
}

}  // namespace millrace::pio

using namespace millrace::pio;

int PIOc_Init_Intracomm(MPI_Comm comm, int num_iotasks, int stride, int base, int rearranger, int* iosysid) {
  return guarded([&] {
    require(comm != MPI_COMM_NULL && iosysid != nullptr, PIO_EINVAL, "the communicator or the id is null");
    int rank = 0;
    int size = 0;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    require(num_iotasks >= 1 && stride >= 0 && base >= 0 && std::int64_t{num_iotasks} * stride <= size,
            PIO_EINVAL, num_iotasks, " I/O tasks at stride ", stride, " from rank ", base, " do not fit ",
            size, " ranks");
    System system{.rearranger = rearranger, .io_tasks = num_iotasks, .root = base % size};
    for (int task = num_iotasks - 1; task >= 0; --task) {
      system.io_rank = (system.root + task * stride) % size == rank ? task : system.io_rank;
    }
    join(system, comm);
    *iosysid = add_system(std::move(system));
  });
}

int PIOc_free_iosystem(int iosysid) {
  return with_system(iosysid, [&](System&) { finish(iosysid); });
}

int PIOc_finalize(int iosysid) {
  return PIOc_free_iosystem(iosysid);
}

int PIOc_iosystem_is_active(int iosysid, bool* active) {
  const System* system = tables().systems.find(iosysid);
  answer(active, system != nullptr && system->joined != nullptr);
  return PIO_NOERR;
}

int PIOc_get_numiotasks(int iosysid, int* count) {
  return with_system(iosysid, [&](System& system) { answer(count, system.io_tasks); });
}

int PIOc_iam_iotask(int iosysid, bool* is_io_task) {
  return with_system(iosysid, [&](System& system) { answer(is_io_task, system.io_rank >= 0); });
}

int PIOc_iotask_rank(int iosysid, int* rank) {
  return with_system(iosysid, [&](System& system) { answer(rank, system.io_rank); });
}

int PIOc_iotype_available(int iotype) {
  return iotype >= PIO_IOTYPE_PNETCDF && iotype <= PIO_IOTYPE_HDF5C ? 1 : 0;
}

int PIOc_set_hint(int iosysid, const char* hint, const char* value) {
  return with_system(iosysid, [&](System& system) {
    require(hint != nullptr && value != nullptr, PIO_EINVAL, "a hint needs a name and a value");
    system.hints[hint] = value;
  });
}

int PIOc_set_rearr_opts(int iosysid, int comm_type, int direction, bool, bool, int pending_out, bool, bool,
                        int pending_in) {
  return with_system(iosysid, [&](System&) {
    require((comm_type == PIO_REARR_COMM_P2P || comm_type == PIO_REARR_COMM_COLL) && direction >= 0 &&
                direction <= PIO_REARR_COMM_FC_2D_DISABLE &&
                std::min(pending_out, pending_in) >= PIO_REARR_COMM_UNLIMITED_PEND_REQ,
            PIO_EINVAL, "an option of the rearranger is out of range");
  });
}

int PIOc_set_blocksize(int) {
  return PIO_NOERR;
}

PIO_Offset PIOc_set_buffer_size_limit(PIO_Offset bytes) {
  static PIO_Offset limit = 128 << 20;
  const PIO_Offset former = limit;
  if (bytes > 0) {
    limit = bytes;
  }
  return former;
}

int PIOc_set_log_level(int) {
  return PIO_NOERR;
}

int PIOc_set_global_log_level(int iosysid, int) {
  return with_system(iosysid, [](System&) {});
}

int PIOc_set_chunk_cache(int iosysid, int iotype, PIO_Offset bytes, PIO_Offset slots, float preemption) {
  return with_system(iosysid, [&](System& system) {
    require_netcdf4(iotype);
    system.cache = {.bytes = bytes, .slots = slots, .preemption = preemption};
  });
}

int PIOc_get_chunk_cache(int iosysid, int iotype, PIO_Offset* bytes, PIO_Offset* slots, float* preemption) {
  return with_system(iosysid, [&](System& system) {
    require_netcdf4(iotype);
    answer(bytes, system.cache.bytes);
    answer(slots, system.cache.slots);
    answer(preemption, system.cache.preemption);
  });
}
