// The public handles of streams.
#include "millrace/streams.hpp"

#include "clientlib/core/internal.hpp"
#include "clientlib/core/states.hpp"
#include "clientlib/streams/streams_state.hpp"

namespace millrace {
namespace {

detail::StreamsState& checked_streams(const std::shared_ptr<detail::StreamsState>& state) {
  if (!state) {
    proto::fail(ErrorCode::invalid, "these streams have been moved from");
  }
  return *state;
}

void check_own_grid(const std::shared_ptr<detail::StreamsState>& state,
                    const std::shared_ptr<detail::StreamsState>& of_grid, std::string_view field) {
  if (of_grid != state) {
    proto::fail(ErrorCode::invalid, "the grid of field '", field, "' belongs to other streams");
  }
}

}  // namespace

Streams Connection::streams(const std::filesystem::path& path, const StreamsOptions& options) {
  const std::shared_ptr<detail::JobState>& job = detail::Internal::state_of(*this);
  const detail::BlockedTimer blocked(*job, client::CallKind::streams);
  const auto state = std::make_shared<detail::StreamsState>(job, path, options);
  job->before_finish.emplace_back([state] { state->close(); });
  return Streams(state);
}

void Field::set_attribute(std::string_view name, const Value& value) {
  streams_->model_to_define().set_attribute(id_, name, value);
}

bool Field::wanted() const {
  return streams_->wanted(id_);
}

void Field::send(Input values) {
  streams_->send(id_, values);
}

Streams::Streams(std::shared_ptr<detail::StreamsState> state)
    : state_(std::move(state)), exceptions_at_birth_(std::uncaught_exceptions()) {}

Streams::~Streams() {
  if (state_ && std::uncaught_exceptions() > exceptions_at_birth_) {
    state_->abandon();
  }
}

Grid Streams::grid(const Decomposition& decomposition, const std::vector<std::string>& dimensions) {
  client::ModelVariables& model = checked_streams(state_).model_to_define();
  const detail::DecompositionState& map = detail::Internal::state_of(decomposition);
  if (map.job != state_->context().job || map.freed) {
    proto::fail(ErrorCode::invalid, "the decomposition of a grid ",
                map.freed ? "has been freed" : "belongs to another connection");
  }
  return {state_, model.add_grid(decomposition, dimensions)};
}

Field Streams::field(std::string_view name, const Grid& grid, const FieldOptions& options) {
  client::ModelVariables& model = checked_streams(state_).model_to_define();
  check_own_grid(state_, grid.streams_, name);
  return {state_, state_->note_variable(model.add_field(name, grid.id_, options.fill_value, std::nullopt))};
}

Field Streams::static_field(std::string_view name, const Grid& grid, Input values,
                            const FieldOptions& options) {
  client::ModelVariables& model = checked_streams(state_).model_to_define();
  check_own_grid(state_, grid.streams_, name);
  return {state_, state_->note_variable(model.add_field(name, grid.id_, options.fill_value, values))};
}

Field Streams::coordinate(std::string_view name, const std::vector<std::string>& dimensions,
                          const Extents& shape, Input values) {
  client::ModelVariables& model = checked_streams(state_).model_to_define();
  return {state_, state_->note_variable(model.add_coordinate(name, dimensions, shape, values))};
}

void Streams::set_attribute(std::string_view name, const Value& value) {
  checked_streams(state_).model_to_define().set_global_attribute(name, value);
}

void Streams::advance(double seconds) {
  checked_streams(state_).advance(seconds);
}

std::string Streams::time() const {
  const client::StreamContext& context = checked_streams(state_).context();
  return context.calendar.format(context.now.time);
}

void Streams::checkpoint(const std::filesystem::path& path) {
  checked_streams(state_).checkpoint(path);
}

void Streams::close() {
  checked_streams(state_).close();
}

void Streams::abandon() {
  checked_streams(state_).abandon();
}

}  // namespace millrace
