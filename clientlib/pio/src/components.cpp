// The asynchronous forms of init: components that compute, and ranks that are set aside as I/O tasks.
#include <algorithm>
#include <array>
#include <iostream>
#include <thread>

#include "systems.hpp"

namespace millrace::pio {
namespace {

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

bool is_rank_zero_of(MPI_Comm component) {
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
  int component_count = static_cast<int>(std::ranges::count_if(components, is_rank_zero_of));
  MPI_Allreduce(MPI_IN_PLACE, &component_count, 1, MPI_INT, MPI_SUM, everyone->get());

  std::vector<int> ids;
  for (MPI_Comm component : components) {
    ids.push_back(add_system({.rearranger = rearranger, .io_tasks = static_cast<int>(io_tasks.size())}));
    if (is_rank_zero_of(component)) {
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
    sleep_until_released(*everyone, component_count);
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
  require(rearranger >= PIO_REARR_BOX && rearranger <= PIO_REARR_CONTIG, PIO_EINVAL, rearranger,
          " is not a rearranger");
}

void end_io_task(MPI_Comm*, int* code, ...) {
  int kind = MPI_ERR_UNKNOWN;
  MPI_Error_class(*code, &kind);
  if (kind == MPI_ERR_COMM) {
    std::cerr
        << "millrace-pio: an I/O task ends here: every component has finalized, and it belongs to none\n";
    MPI_Finalize();
    std::exit(EXIT_SUCCESS);
  }
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(*code, text.data(), &length);
  or_abort([&] { require(false, PIO_EIO, "MPI failed on an I/O task: ", text.data()); });
}

}  // namespace

// MPI 3 raises the error for a null communicator on MPI_COMM_WORLD, and MPI 4 on MPI_COMM_SELF. An error
// handler that the model has set is left in place.
void exit_at_null_communicator() {
  MPI_Errhandler ours = MPI_ERRHANDLER_NULL;
  MPI_Comm_create_errhandler(end_io_task, &ours);
  for (MPI_Comm comm : {MPI_COMM_WORLD, MPI_COMM_SELF}) {
    MPI_Errhandler present = MPI_ERRHANDLER_NULL;
    MPI_Comm_get_errhandler(comm, &present);
    if (present == MPI_ERRORS_ARE_FATAL) {
      MPI_Comm_set_errhandler(comm, ours);
    }
    MPI_Errhandler_free(&present);
  }
  MPI_Errhandler_free(&ours);
}

}  // namespace millrace::pio

using namespace millrace::pio;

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
