#include "job.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <thread>
#include <utility>

#include "clientlib/core/internal.hpp"

namespace millrace::pio {
namespace {

using detail::Internal;

// Freed maps are kept for reuse, up to both limits. Every rank must keep the same maps, so a map's size
// counts as its mean over the ranks.
constexpr std::size_t most_freed_maps = 32;
constexpr std::int64_t most_freed_cells_per_rank = 1 << 22;

CloseMode close_mode_from_environment() {
  const char* given = std::getenv("MILLRACE_PIO_CLOSE");
  const std::string setting = given == nullptr || *given == '\0' ? "wait" : given;
  require(setting == "wait" || setting == "async" || setting == "detach", PIO_EINVAL,
          "MILLRACE_PIO_CLOSE is '", setting, "'; it must be wait, async or detach");
  return setting == "wait" ? CloseMode::wait : setting == "async" ? CloseMode::async : CloseMode::detach;
}

// The root and rank 0 change places.
int rank_in_job(const Communicator& comm, int root) {
  const int rank = comm.rank();
  return rank == root ? 0 : rank == 0 ? root : rank;
}

std::string shared_job_name(const Communicator& comm) {
  return comm.compute_on(0, [] { return "pio-" + fresh_job_id(); });
}

std::int64_t cells_per_rank(const RegisteredMap& map, int ranks) {
  return std::accumulate(map.shape.begin(), map.shape.end(), std::int64_t{1}, std::multiplies()) / ranks;
}

// Whether the number is the same on every rank.
bool all_agree_on(const Communicator& comm, std::uint64_t number) {
  std::array bits{number, ~number};
  MPI_Allreduce(MPI_IN_PLACE, bits.data(), 2, MPI_UINT64_T, MPI_BAND, comm.get());
  return bits[0] == ~bits[1];
}

// Gives every rank the failure of the lowest rank that has one.
std::optional<Failure> shared_failure(const Communicator& comm, const std::optional<Failure>& own) {
  int lowest = own ? comm.rank() : comm.size();
  MPI_Allreduce(MPI_IN_PLACE, &lowest, 1, MPI_INT, MPI_MIN, comm.get());
  try {
    if (lowest < comm.size()) {
      comm.on(lowest, [&] { throw Failure(*own); });
    }
    return std::nullopt;
  } catch (const Failure& failure) {
    return failure;
  }
}

}  // namespace

Job::Job(const Communicator& comm, int root)
    : close_mode_(close_mode_from_environment()),
      name_(shared_job_name(comm)),
      connection_(connect({.job = name_, .rank = rank_in_job(comm, root), .size = comm.size()})) {}

std::optional<RegisteredMap> Job::reuse_map(
    const Communicator& comm, const Extents& shape, Rearranger rearranger,
    const std::function<bool(const std::vector<std::int64_t>&)>& are_wanted) {
  std::uint32_t matches = 0;  // a bit for each freed map
  for (std::size_t m = 0; m < freed_maps_.size(); ++m) {
    const RegisteredMap& freed = freed_maps_[m];
    if (freed.shape == shape && freed.rearranger == rearranger && are_wanted(freed.indices)) {
      matches |= 1U << m;
    }
  }
  MPI_Allreduce(MPI_IN_PLACE, &matches, 1, MPI_UINT32_T, MPI_BAND, comm.get());
  if (matches == 0) {
    return std::nullopt;
  }
  const auto match = freed_maps_.begin() + std::countr_zero(matches);
  RegisteredMap reused = std::move(*match);
  freed_maps_.erase(match);
  return reused;
}

RegisteredMap Job::register_map(const Extents& shape, std::vector<std::int64_t> indices,
                                Rearranger rearranger) {
  Decomposition handle = Internal::pio_decomposition(connection_, shape, indices, rearranger);
  return {
      .shape = shape, .indices = std::move(indices), .rearranger = rearranger, .handle = std::move(handle)};
}

void Job::free_map(RegisteredMap map) {
  const int ranks = connection_.size();
  std::int64_t cells = cells_per_rank(map, ranks);
  if (cells > most_freed_cells_per_rank) {
    map.handle.free();
    return;
  }
  for (const RegisteredMap& freed : freed_maps_) {
    cells += cells_per_rank(freed, ranks);
  }
  freed_maps_.push_back(std::move(map));
  while (freed_maps_.size() > most_freed_maps || cells > most_freed_cells_per_rank) {
    Decomposition oldest = freed_maps_.front().handle;
    cells -= cells_per_rank(freed_maps_.front(), ranks);
    freed_maps_.pop_front();
    oldest.free();
  }
}

void Job::close(File& file) {
  if (close_mode_ == CloseMode::wait) {
    file.close();
    return;
  }
  std::erase_if(closings_, [](const Closing& closing) { return closing.pending.ready(); });
  closings_.push_back({.path = file.path(), .pending = file.close_async()});
}

// Polls, because Pending::wait() would mark a failure as seen.
void Job::wait_for_close_of(const std::filesystem::path& path) const {
  using namespace std::chrono_literals;
  for (const Closing& closing : closings_) {
    while (closing.path.filename() == path.filename() && !closing.pending.ready()) {
      std::this_thread::sleep_for(1ms);
    }
  }
}

void Job::report_detached_closes() {
  const std::optional<Failure> failure = std::exchange(earlier_failure_, std::nullopt);
  if (failure) {
    throw Failure(*failure);
  }
  if (close_mode_ == CloseMode::detach) {
    Internal::wait_for_all(connection_);
  }
}

std::unique_ptr<Job> PausedJob::resume_or_connect(const Communicator& comm, int root) {
  const bool fits = job_ && !unreported_ && job_->connection_.size() == comm.size() &&
                    job_->connection_.rank() == rank_in_job(comm, root) &&
                    job_->close_mode_ == close_mode_from_environment();
  const bool agreed = all_agree_on(comm, fits ? std::hash<std::string>()(job_->name_) : 0);
  if (agreed && fits) {
    int resumed = Internal::resume(job_->connection_) ? 1 : 0;
    MPI_Allreduce(MPI_IN_PLACE, &resumed, 1, MPI_INT, MPI_MIN, comm.get());
    if (resumed == 1) {
      return std::move(job_);
    }
  }
  leave();
  std::unique_ptr<Job> job;
  std::optional<Failure> refusal;
  try {
    job = std::make_unique<Job>(comm, root);
  } catch (const Error&) {
    refusal = current_failure();
  }
  const std::optional<Failure> failure = shared_failure(comm, refusal);
  if (failure) {
    throw Failure(*failure);
  }
  job->earlier_failure_ = shared_failure(comm, std::exchange(unreported_, std::nullopt));
  return job;
}

void PausedJob::pause(std::unique_ptr<Job> job, bool waits) {
  Internal::pause(job->connection_);
  if (waits) {
    Internal::wait_for_all(job->connection_);
    job->report_detached_closes();
  }
  leave();
  job_ = std::move(job);
}

void PausedJob::leave() {
  const std::unique_ptr<Job> job = std::move(job_);
  if (job) {
    unreported_ = unreported_ ? unreported_ : job->earlier_failure_;
    try {
      Internal::wait_for_all(job->connection_);
    } catch (const Error&) {
      unreported_ = unreported_.value_or(current_failure());
    }
  }
}

void PausedJob::end() {
  leave();
  const std::optional<Failure> failure = std::exchange(unreported_, std::nullopt);
  if (failure) {
    throw Failure(*failure);
  }
}

}  // namespace millrace::pio
