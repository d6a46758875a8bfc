// Starting and ending I/O systems, and their settings.
#include <algorithm>
#include <thread>
#include <utility>

#include "tables.hpp"

namespace millrace::pio {
namespace {

bool closes_wait() {
  const char* given = std::getenv("MILLRACE_PIO_CLOSE");
  const std::string setting = given == nullptr || *given == '\0' ? "wait" : given;
  require(setting == "wait" || setting == "async", PIO_EINVAL, "MILLRACE_PIO_CLOSE is '", setting,
          "'; it must be wait or async");
  return setting == "wait";
}

// The id is gone even if the job has failed.
void finish(int iosysid) {
  Tables& all = tables();
  auto node = all.systems.entries.extract(iosysid);
  System& system = node.mapped();
  const auto is_its = [&](const auto& entry) { return entry.second.system == &system; };
  std::erase_if(all.files.entries, is_its);
  std::erase_if(all.maps.entries, is_its);
  if (system.release_io_tasks) {
    system.release_io_tasks();
  }
  if (system.connection) {
    system.connection->finish();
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
      if (PIOc_free_iosystem(tables().systems.entries.begin()->first) != PIO_NOERR) {
        complain();
      }
    }
    return MPI_SUCCESS;
  };
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, finish_all, &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
}

// Collective over `comm`.
void join(System& system, MPI_Comm comm) {
  system.closes_wait = closes_wait();
  system.comm = std::make_unique<Communicator>(comm);
  const int rank = system.comm->rank();
  ConnectOptions options{.job = "pio-" + fresh_job_id(), .size = system.comm->size()};
  system.comm->broadcast(0, options.job);
  // The root and rank 0 change places, because a job stores the values of its rank 0.
  options.rank = rank == system.root ? 0 : rank == 0 ? system.root : rank;
  system.connection = connect(options);
}

int enter(System system) {
  finish_with_mpi();
  system.handling = tables().default_handling;
  return tables().systems.add(std::move(system));
}

// A blocking receive would spin on a core that the server can use.
void sleep_until_released(const Communicator& world, std::size_t components) {
  using namespace std::chrono_literals;
  while (components > 0) {
    int arrived = 0;
    MPI_Iprobe(MPI_ANY_SOURCE, 0, world.get(), &arrived, MPI_STATUS_IGNORE);
    if (arrived == 0) {
      std::this_thread::sleep_for(20ms);
      continue;
    }
    MPI_Recv(nullptr, 0, MPI_BYTE, MPI_ANY_SOURCE, 0, world.get(), MPI_STATUS_IGNORE);
    --components;
  }
}

bool leads(MPI_Comm component) {
  int rank = -1;
  if (component != MPI_COMM_NULL) {
    MPI_Comm_rank(component, &rank);
  }
  return rank == 0;
}

// Collective over `world`. Returns, on the I/O tasks, only when every component has finished.
std::vector<int> start_components(MPI_Comm world, const std::vector<MPI_Comm>& components, bool is_io_task,
                                  int rearranger) {
  const auto everyone = std::make_shared<Communicator>(world);
  const bool computes = std::ranges::any_of(components, [](MPI_Comm comm) { return comm != MPI_COMM_NULL; });
  enum Role : char { other, io_task, both };
  const Role mine = !is_io_task ? other : computes ? both : io_task;
  std::vector<Role> roles(everyone->size());
  MPI_Allgather(&mine, 1, MPI_CHAR, roles.data(), 1, MPI_CHAR, everyone->get());
  std::vector<int> io_tasks;
  for (int rank = 0; rank < std::ssize(roles); ++rank) {
    require(roles[rank] != both, PIO_EINVAL, "rank ", rank, " is both an I/O task and in a component");
    if (roles[rank] == io_task) {
      io_tasks.push_back(rank);
    }
  }
  int led = static_cast<int>(std::ranges::count_if(components, leads));
  MPI_Allreduce(MPI_IN_PLACE, &led, 1, MPI_INT, MPI_SUM, everyone->get());

  std::vector<int> ids;
  for (MPI_Comm component : components) {
    ids.push_back(enter({.rearranger = rearranger, .io_tasks = static_cast<int>(io_tasks.size())}));
    if (leads(component)) {
      tables().systems.find(ids.back())->release_io_tasks = [everyone, io_tasks] {
        for (const int task : io_tasks) {
          MPI_Send(nullptr, 0, MPI_BYTE, task, 0, everyone->get());
        }
      };
    }
  }
  // Joining comes last: a component that finds no server still releases the I/O tasks at MPI_Finalize.
  for (std::size_t c = 0; c < components.size(); ++c) {
    if (components[c] != MPI_COMM_NULL) {
      join(*tables().systems.find(ids[c]), components[c]);
    }
  }
  if (is_io_task) {
    sleep_until_released(*everyone, led);
  }
  return ids;
}

// Collective over `world`. The members are `ranks`, or else the `count` ranks from `first` on.
MPI_Comm split_off(MPI_Comm world, const int* ranks, int first, int count) {
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(world, &rank);
  MPI_Comm_size(world, &size);
  require(count >= 1, PIO_EINVAL, "a component, like the set of I/O tasks, needs at least one rank");
  int place = -1;
  for (int i = 0; i < count; ++i) {
    const int member = ranks != nullptr ? ranks[i] : first + i;
    require(member >= 0 && member < size, PIO_EINVAL, "there is no rank ", member, " among ", size);
    place = member == rank ? i : place;
  }
  MPI_Comm part = MPI_COMM_NULL;
  MPI_Comm_split(world, place < 0 ? MPI_UNDEFINED : 0, place, &part);
  return part;
}

void hand_over(MPI_Comm comm, MPI_Comm* slot) {
  if (slot != nullptr) {
    *slot = comm;
  } else if (comm != MPI_COMM_NULL) {
    MPI_Comm_free(&comm);
  }
}

void check_async(int component_count, int rearranger, const void* components, const int* iosysids) {
  require(component_count >= 1 && components != nullptr && iosysids != nullptr, PIO_EINVAL,
          "asynchronous I/O needs at least one component, and room for its id");
  require(rearranger == PIO_REARR_BOX || rearranger == PIO_REARR_SUBSET, PIO_EINVAL, rearranger,
          " is not a rearranger");
}

void require_netcdf4(int iotype) {
  require(iotype == PIO_IOTYPE_NETCDF4C || iotype == PIO_IOTYPE_NETCDF4P, PIO_ENOTNC4,
          "only netCDF-4 has a chunk cache");
}

}  // namespace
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
    *iosysid = enter(std::move(system));
  });
}

int PIOc_init_async(MPI_Comm world, int num_io_procs, int* io_procs, int component_count,
                    int* component_sizes, int** component_procs, MPI_Comm* io_comm, MPI_Comm* comp_comms,
                    int rearranger, int* iosysids) {
  return guarded([&] {
    check_async(component_count, rearranger, component_sizes, iosysids);
    MPI_Comm io = split_off(world, io_procs, 0, num_io_procs);
    std::vector<MPI_Comm> components;
    for (int c = 0, first = num_io_procs; c < component_count; first += component_sizes[c++]) {
      const int* ranks = component_procs != nullptr ? component_procs[c] : nullptr;
      components.push_back(split_off(world, ranks, first, component_sizes[c]));
    }
    std::ranges::copy(start_components(world, components, io != MPI_COMM_NULL, rearranger), iosysids);
    hand_over(io, io_comm);
    for (int c = 0; c < component_count; ++c) {
      hand_over(components[c], comp_comms != nullptr ? &comp_comms[c] : nullptr);
    }
  });
}

int PIOc_init_async_from_comms(MPI_Comm world, int component_count, MPI_Comm* comp_comms, MPI_Comm io_comm,
                               int rearranger, int* iosysids) {
  return guarded([&] {
    check_async(component_count, rearranger, comp_comms, iosysids);
    const std::vector<MPI_Comm> components(comp_comms, comp_comms + component_count);
    std::ranges::copy(start_components(world, components, io_comm != MPI_COMM_NULL, rearranger), iosysids);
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
  answer(active, system != nullptr && system->connection);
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
  return iotype >= PIO_IOTYPE_PNETCDF && iotype <= PIO_IOTYPE_NETCDF4P ? 1 : 0;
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
  return bytes > 0 ? std::exchange(limit, bytes) : limit;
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
    system.cache = {bytes, slots, preemption};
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
