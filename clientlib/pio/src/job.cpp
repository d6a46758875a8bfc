#include "job.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "clientlib/core/internal.hpp"
#include "clientlib/guard/background.hpp"
#include "clientlib/guard/c_library.hpp"

namespace millrace::pio {
namespace {

using detail::Background;
using detail::Internal;

// Freed maps are kept for reuse, up to both limits. Every rank must keep the same maps, so a map's size
// counts as its mean over the ranks.
constexpr std::size_t most_freed_maps = 32;
constexpr std::int64_t most_freed_cells_per_rank = 1 << 22;

// Whether the number is the same on every rank.
bool all_agree_on(const Communicator& comm, std::uint64_t number) {
  std::array bits{number, ~number};
  MPI_Allreduce(MPI_IN_PLACE, bits.data(), 2, MPI_UINT64_T, MPI_BAND, comm.get());
  return bits[0] == ~bits[1];
}

// The first executable of a launch learns of the others only from Open MPI.
bool launch_has_several_executables() {
  int* number = nullptr;
  int is_known = 0;
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, static_cast<void*>(&number), &is_known);
  const char* const count = std::getenv("OMPI_NUM_APP_CTX");
  return (is_known != 0 && *number > 0) || (count != nullptr && std::string_view(count) != "1");
}

proto::Closing safe_closing(const Communicator& comm, bool is_one_launch) {
  static const bool is_guarded = client::guard_receives_calls();
  int processes = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &processes);
  if (!is_guarded) {
    return proto::Closing::unguarded;
  }
  if (std::max(processes, comm.size()) > 1 && !is_one_launch) {
    return proto::Closing::unknown_launch;
  }
  return comm.size() < processes && launch_has_several_executables() ? proto::Closing::several_executables
                                                                     : proto::Closing::background;
}

// The closes wait if they must on any rank.
proto::Closing agreed_closing(const Communicator& comm) {
  const std::optional<std::uint64_t> launch = Background::launch();
  const bool is_one_launch = all_agree_on(comm, launch.value_or(0)) && launch;
  int closing = 0;
  comm.together([&] {
    const proto::Closing setting = Background::setting();
    closing = static_cast<int>(setting == proto::Closing::wait ? setting : safe_closing(comm, is_one_launch));
  });
  MPI_Allreduce(MPI_IN_PLACE, &closing, 1, MPI_INT, MPI_MAX, comm.get());
  return static_cast<proto::Closing>(closing);
}

int rank_in_job(const Communicator& comm, int root) {
  return swap_root_with_first(comm.rank(), root);
}

std::string shared_job_name(const Communicator& comm) {
  return comm.compute_on(0, [] { return "pio-" + fresh_job_id(); });
}

std::int64_t cells_per_rank(const RegisteredMap& map, int ranks) {
  return std::accumulate(map.shape.begin(), map.shape.end(), std::int64_t{1}, std::multiplies()) / ranks;
}

}  // namespace

// The status is never the cause's own: a model would take ENOENT for the answer to its present call.
void require_closes_succeeded() {
  if (const Error* failure = Background::failure()) {
    require(false, PIO_EIO, "earlier output has failed: ", failure->what());
  }
}

Job::Job(const Communicator& comm, int root, proto::Closing closing)
    : closing_(closing),
      name_(shared_job_name(comm)),
      root_(root),
      connection_(Background::connect({.job = name_, .rank = rank_in_job(comm, root), .size = comm.size()},
                                      closing)) {
  MPI_Comm_group(comm.get(), &ranks_);
}

Job::~Job() {
  MPI_Group_free(&ranks_);
  try {
    Internal::wait_for_all(connection_);
  } catch (const Error&) {
    // No file is open, so nothing is lost but a background close, whose failure Background keeps.
  }
}

bool Job::can_serve(const Communicator& comm, int root) {
  MPI_Group ranks = MPI_GROUP_NULL;
  int likeness = MPI_UNEQUAL;
  MPI_Comm_group(comm.get(), &ranks);
  MPI_Group_compare(ranks, ranks_, &likeness);
  MPI_Group_free(&ranks);
  return likeness == MPI_IDENT && root == root_ && !Internal::failure_of(connection_);
}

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
  constexpr std::uint64_t most_warm_bytes = 4U << 20;  // models make large maps that they hardly use
  Decomposition handle = Internal::decomposition(
      connection_, shape, indices,
      {.rearranger = rearranger, .overlaps = true, .most_warm_bytes = most_warm_bytes});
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

// Whether a close is pending is read first, because it stops being so only after its failure is known.
std::uint32_t Job::agree(const Communicator& comm, std::uint32_t flags) {
  const std::uint32_t is_pending = Background::is_pending() ? 1 : 0;
  std::array<std::uint32_t, 3> all{flags, is_pending, Background::failure() != nullptr ? 1U : 0U};
  MPI_Allreduce(MPI_IN_PLACE, all.data(), all.size(), MPI_UINT32_T, MPI_BOR, comm.get());
  const auto [any_flags, any_pending, any_failed] = all;
  has_unchecked_closes_ = any_pending != 0 || any_failed != 0;
  if (any_failed != 0) {
    comm.together(require_closes_succeeded);
  }
  return any_flags;
}

void Job::check_closes(const Communicator& comm) {
  if (has_unchecked_closes_) {
    agree(comm);
  }
}

std::shared_ptr<Job> Jobs::find_or_join(const Communicator& comm, int root) {
  std::erase_if(jobs_, [](const auto& each) { return each.expired(); });
  const auto found = std::find_if(jobs_.rbegin(), jobs_.rend(),
                                  [&](const auto& each) { return each.lock()->can_serve(comm, root); });
  std::shared_ptr<Job> job = found == jobs_.rend() ? nullptr : found->lock();
  const bool agreed = all_agree_on(comm, job ? std::hash<std::string>()(job->name()) : 0);
  if (agreed && job) {
    job->note_background_close();  // another system may have made one meanwhile
    return job;
  }
  job.reset();
  kept_.reset();
  const proto::Closing closing = agreed_closing(comm);
  comm.together([&] { job = std::make_shared<Job>(comm, root, closing); });
  jobs_.push_back(job);
  return job;
}

}  // namespace millrace::pio
