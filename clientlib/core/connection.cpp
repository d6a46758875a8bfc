#include "clientlib/core/internal.hpp"
#include "clientlib/core/states.hpp"
#include "proto/base/limits.hpp"

namespace millrace {
namespace {

using detail::BlockedTimer;
using detail::JobState;
using detail::MapOptions;
using proto::fail;

template <class Map>
std::shared_ptr<detail::DecompositionState> cut_map(const std::shared_ptr<JobState>& job,
                                                    const Extents& extents, Map map,
                                                    const MapOptions& options, bool may_be_whole = true) {
  detail::check_known(options.rearranger, Rearranger::automatic, Rearranger::subset, "rearranger");
  client::Membership& membership = job->membership();
  try {
    const proto::Shape shape = client::to_shape(extents, "the shape");
    if (shape.size() > proto::limits::variable_dimensions) {
      fail(ErrorCode::invalid, shape.size(), " dimensions are beyond the limit of ",
           proto::limits::variable_dimensions);
    }
    const wire::JobLimits& job_limits = membership.job_limits();
    const Rearranger rearranger = options.rearranger == Rearranger::automatic
                                      ? proto::enum_of<Rearranger>(job_limits.rearranger())
                                      : options.rearranger;
    const std::uint64_t round_elements = proto::round_elements(job_limits, rearranger);
    const bool whole = may_be_whole && rearranger != Rearranger::subset &&
                       proto::travels_whole(proto::element_count(shape), job->settings.size, round_elements);
    const proto::Shares shares(shape, whole ? 1 : job->aggregators, round_elements);
    client::LocalCells local_cells = client::local_cells_of(shape, map);
    return std::make_shared<detail::DecompositionState>(detail::DecompositionState{
        .job = job,
        .shape = shape,
        .shares = shares,
        .local_size = local_cells.local_size,
        .segments =
            client::cut(std::move(local_cells.stretches), shares, membership.staging().piece_elements()),
        .whole = whole});
  } catch (const Error& error) {
    throw proto::within(proto::concat("rank ", job->settings.rank, ", decomposition"), error);
  }
}

std::map<std::uint32_t, std::uint64_t> elements_by_owner(const detail::DecompositionState& map) {
  const std::uint32_t turns = map.whole ? proto::owners_of_whole_records(map.job->aggregators) : 1;
  std::map<std::uint32_t, std::uint64_t> elements;
  for (const client::LocalSegment& each : map.segments) {
    for (std::uint32_t turn = 0; turn < turns; ++turn) {
      elements[each.segment.owner + turn] += proto::divide_up(each.local.size(), turns);
    }
  }
  return elements;
}

void send_map(const std::shared_ptr<detail::DecompositionState>& state, const MapOptions& options) {
  JobState& job = *state->job;
  std::vector<proto::Segment> segments;
  for (const client::LocalSegment& each : state->segments) {
    segments.push_back(each.segment);
  }
  job.membership().staging().prepare(elements_by_owner(*state), options.most_warm_bytes);
  wire::Decompose call;
  wire::to_wire(state->shape, call.mutable_shape());
  call.set_rearranger(proto::index_of(options.rearranger));
  call.set_whole(state->whole);
  call.set_lowest_rank_wins(options.overlaps);
  job.membership().post(client::Membership::Urgency::now, [&](client::Outbox& outbox) {
    state->id = proto::DecompositionId{outbox.decompose(call, segments, job.aggregators).call};
  });
}

Decomposition register_decomposition(const std::shared_ptr<detail::DecompositionState>& state,
                                     const MapOptions& options) {
  send_map(state, options);
  JobState& job = *state->job;
  Decomposition decomposition(state);
  if (const auto& directory = job.settings.save_decompositions; !directory.empty()) {
    std::error_code ignored;
    std::filesystem::create_directories(directory, ignored);
    // Other jobs and earlier runs save to the same directory, so the name ends in an id. Rank 0's is used.
    decomposition.save(directory / proto::concat("decomposition-", job.decompositions++, "-",
                                                 proto::describe(state->shape), "-", job.settings.size,
                                                 "ranks-", fresh_job_id(), ".nc"));
  }
  return decomposition;
}

JobState& checked_job(const std::shared_ptr<JobState>& job) {
  if (!job) {
    fail(ErrorCode::invalid, "this connection has been moved from");
  }
  return *job;
}

}  // namespace

Connection& Connection::operator=(Connection&& other) noexcept {
  if (job_ && this != &other) {
    job_->leave(false);
  }
  job_ = std::move(other.job_);
  return *this;
}

Connection::~Connection() {
  if (job_) {
    job_->leave(false);
  }
}

int Connection::rank() const {
  return static_cast<int>(checked_job(job_).settings.rank);
}

int Connection::size() const {
  return static_cast<int>(checked_job(job_).settings.size);
}

int Connection::aggregators() const {
  return static_cast<int>(checked_job(job_).aggregators);
}

Statistics Connection::statistics() const {
  return checked_job(job_).statistics;
}

Decomposition Connection::decomposition(const Extents& shape, std::span<const std::int64_t> indices,
                                        const DecompositionOptions& options) {
  return detail::Internal::decomposition(*this, shape, indices, {.rearranger = options.rearranger});
}

Decomposition Connection::decomposition(const Extents& shape, const Box& box,
                                        const DecompositionOptions& options) {
  return decomposition(shape, std::span(&box, 1), options);
}

Decomposition Connection::decomposition(const Extents& shape, std::span<const Box> boxes,
                                        const DecompositionOptions& options) {
  return detail::Internal::decomposition(*this, shape, boxes, {.rearranger = options.rearranger});
}

File Connection::create(const std::filesystem::path& path, const CreateOptions& options) {
  const BlockedTimer blocked(checked_job(job_), client::CallKind::create);
  return detail::create_file(job_, path, options);
}

File Connection::open(const std::filesystem::path& path, const OpenOptions& options) {
  const BlockedTimer blocked(checked_job(job_), client::CallKind::open);
  return detail::open_file(job_, path, options);
}

void Connection::finish() {
  const BlockedTimer blocked(checked_job(job_), client::CallKind::finish);
  if (job_->active()) {
    job_->finish();
  }
}

Decomposition detail::Internal::decomposition(Connection& connection, const Extents& shape,
                                              std::span<const std::int64_t> indices,
                                              const MapOptions& options) {
  const BlockedTimer blocked(checked_job(connection.job_), client::CallKind::decomposition);
  return register_decomposition(cut_map(connection.job_, shape, indices, options), options);
}

Decomposition detail::Internal::decomposition(Connection& connection, const Extents& shape,
                                              std::span<const Box> boxes, const MapOptions& options) {
  const BlockedTimer blocked(checked_job(connection.job_), client::CallKind::decomposition);
  return register_decomposition(cut_map(connection.job_, shape, boxes, options), options);
}

void detail::Internal::await_puts(Connection& connection) {
  const BlockedTimer blocked(checked_job(connection.job_), client::CallKind::put);
  connection.job_->membership().wait(
      [](const client::Outbox& outbox) { return !outbox.pieces().has_accesses(); });
}

Decomposition detail::Internal::undivided(Connection& connection, std::uint64_t cells) {
  const BlockedTimer blocked(checked_job(connection.job_), client::CallKind::decomposition);
  const Box all{.start = {0}, .count = {cells}};
  const auto state = cut_map(connection.job_, all.count, std::span(&all, 1), {});
  send_map(state, {.most_warm_bytes = 0});
  return Decomposition(state);
}

Decomposition detail::derived_decomposition(const std::shared_ptr<JobState>& job, const proto::Shape& shape,
                                            std::span<const std::int64_t> indices,
                                            std::optional<proto::WeightsId> weights,
                                            const proto::Shape& regridded_shape) {
  const auto state = cut_map(job, shape, indices, {}, !weights);
  state->weights = weights;
  state->regridded_shape = regridded_shape;
  send_map(state, {});
  return Decomposition(state);
}

Decomposition detail::derived_decomposition(const std::shared_ptr<JobState>& job, const Extents& shape,
                                            const Box& box) {
  const auto state = cut_map(job, shape, std::span(&box, 1), {});
  send_map(state, {});
  return Decomposition(state);
}

const std::shared_ptr<JobState>& detail::Internal::state_of(Connection& connection) {
  checked_job(connection.job_);
  return connection.job_;
}

std::optional<Error> detail::Internal::failure_of(Connection& connection) {
  std::optional<Error> failure;
  checked_job(connection.job_).membership().with_outbox([&](const client::Outbox& outbox) {
    failure = outbox.failure();
  });
  return failure;
}

void detail::Internal::wait_for_all(Connection& connection) {
  const BlockedTimer blocked(checked_job(connection.job_), client::CallKind::finish);
  connection.job_->wait_for_all_results();
}

Connection connect(const ConnectOptions& options) {
  return Connection(std::make_shared<JobState>(client::settings_from(options)));
}

Connection connect() {
  return connect(from_launcher());
}

}  // namespace millrace
