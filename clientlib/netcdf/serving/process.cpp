#include "clientlib/netcdf/serving/process.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <fstream>
#include <utility>

#include "clientlib/guard/background.hpp"
#include "clientlib/guard/c_library.hpp"
#include "clientlib/netcdf/serving/reasons.hpp"

namespace millrace::netcdf {
namespace {

namespace fs = std::filesystem;

thread_local int calls_entered = 0;

struct JobOfRanks {
  JobOfRanks(RealCalls mpi, MpiHandle comm) : ranks(mpi, comm) {}

  Ranks ranks;
  std::optional<Job> job;
};

struct Process {
  // Another thread may have had the mutex at the fork.
  Process() {
    pthread_atfork(nullptr, nullptr, [] { std::construct_at(&the().mutex); });
  }
  static Process& the() {
    static Process& only = *new Process;
    return only;
  }

  Guarding guard() const {
    return guarding ? *guarding : Guarding{.receives_calls = client::guard_receives_calls()};
  }

  pid_t id = getpid();
  std::recursive_mutex mutex;
  std::optional<Guarding> guarding;
  std::optional<Job> job;
  bool has_tried_to_connect = false;
  std::deque<JobOfRanks> shared;
};

Job& connected(std::optional<Job>& job) {
  if (!job) {
    throw Unserved{.reason = reason::no_server};
  }
  return *job;
}

// A new file takes the place of the old one, which such a descriptor would go on showing.
// Storage is asked only about a descriptor with that name, because it may be slow.
bool has_descriptor_for(const fs::path& path) {
  std::error_code ignored;
  return std::any_of(fs::directory_iterator("/proc/self/fd", ignored), {}, [&](const fs::path& link) {
    return fs::read_symlink(link, ignored).filename() == path.filename() &&
           fs::equivalent(link, path, ignored);
  });
}

}  // namespace

OneCall::OneCall() : lock_(Process::the().mutex) {
  ++calls_entered;
}

OneCall::OneCall(std::try_to_lock_t) : lock_(Process::the().mutex, std::try_to_lock) {
  ++calls_entered;
}

OneCall::~OneCall() {
  --calls_entered;
}

bool OneCall::is_outermost() const {
  return lock_.owns_lock() && calls_entered == 1;
}

void note_guarding(Guarding guarding) {
  Process::the().guarding = guarding;
}

bool is_forked() {
  return Process::the().id != getpid();
}

Job& job_of_this_process() {
  Process& process = Process::the();
  if (is_forked()) {
    throw Unserved{.reason = reason::forked};
  }
  const bool had_tried = std::exchange(process.has_tried_to_connect, true);
  if (!had_tried) {
    process.job.emplace(process.guard(), nullptr);
  }
  return connected(process.job);
}

// All ranks of a communicator have come here with it or with one like it, or none has.
Job& job_of(RealCalls mpi, MpiHandle comm) {
  Process& process = Process::the();
  const auto known = std::ranges::find_if(
      process.shared, [&](const JobOfRanks& each) { return each.ranks.are_those_of(comm); });
  if (known != process.shared.end()) {
    return connected(known->job);
  }
  JobOfRanks& added = process.shared.emplace_back(mpi, comm);
  return added.job.emplace(process.guard(), &added.ranks);
}

bool is_hdf5_file(const fs::path& path) {
  std::string start(4, '\0');
  std::ifstream(path).read(start.data(), std::ssize(start));
  return start.ends_with("HDF");
}

void note_left(std::string_view library, const Opening& opening, std::string_view reason) {
  int rank = 0;
  if (opening.is_parallel) {
    RealCalls{opening.library}.call("MPI_Comm_rank", opening.comm, &rank);
  }
  if (rank == 0) {
    note_unserved(library, reason);
  }
}

void check_path(Job& job, const fs::path& path, bool is_new, bool clobber) {
  const bool is_first = job.is_first_rank();
  std::vector<Tally> doubts{
      {.largest = is_first && is_new && !detail::Background::looks_creatable(path, clobber) ? 1U : 0U,
       .sum = is_first && has_descriptor_for(path) ? 1U : 0U}};
  job.combine(doubts);
  require(doubts.front().largest == 0, NC_EPERM);
  if (doubts.front().sum != 0) {
    throw Unserved{.reason = reason::open_twice};
  }
}

}  // namespace millrace::netcdf
