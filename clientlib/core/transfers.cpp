#include "clientlib/core/transfers.hpp"

namespace millrace::detail {

using proto::fail;

void check_usable(const FileState& file, const DecompositionState& map, const std::string& use) {
  if (map.job != file.job || map.freed) {
    fail(ErrorCode::invalid, "the decomposition for ", use,
         map.freed ? " has been freed" : " belongs to another connection");
  }
}

namespace {

void check_buffer(const FileState& file, proto::VariableId id, const DecompositionState& map, Type type,
                  std::size_t count) {
  const proto::Variable& variable = file.schema[id];
  if (map.job != file.job || map.freed) {
    check_usable(file, map, "variable '" + variable.name + "'");
  }
  check_convertible(variable, type);
  if (count != map.local_size) {
    fail(ErrorCode::invalid, "the buffer for variable '", variable.name, "' has ", count,
         " elements, but the decomposition has ", map.local_size);
  }
}

}  // namespace

void check_transfer(const FileState& file, proto::VariableId id, const DecompositionState& map, Type type,
                    std::size_t count, std::optional<std::int64_t> record) {
  if (record && *record < 0) {
    fail(ErrorCode::bounds, "variable '", file.schema[id].name, "' has no record ", *record);
  }
  file.schema.check_decomposed(id, record, map.stored_shape());
  check_buffer(file, id, map, type, count);
}

// The server checks the end of a read, because other ranks' puts may have added records.
proto::Slab checked_region(const FileState& file, proto::VariableId id, const DecompositionState& map,
                           Type type, std::size_t count, const Slab& given) {
  const std::size_t rank = file.schema[id].dimensions.size();
  proto::Slab region{
      .start = given.start.empty() ? proto::Shape(rank) : client::to_shape(given.start, "the start"),
      .count = given.count.empty() ? map.shape : client::to_shape(given.count, "the count"),
      .stride = given.stride.empty() ? proto::Shape(rank, 1) : client::to_shape(given.stride, "the stride")};
  if (given.count.empty() && region.count.size() < rank) {
    region.count.insert(region.count.begin(), rank - region.count.size(), 1);
  }
  file.schema.check_region(id, region, map.shape, true);
  check_buffer(file, id, map, type, count);
  return region;
}

wire::Transfer transfer_of(FileState& file, proto::VariableId id, const DecompositionState& map,
                           std::optional<std::uint64_t> record, std::optional<Type> read_as) {
  const proto::Variable& variable = file.schema[id];
  wire::Transfer call;
  call.set_file(index_of(file.id));
  call.set_variable(index_of(id));
  proto::set_record(call, record);
  call.set_decomposition(index_of(map.id));
  call.set_type(proto::index_of(variable.type));
  call.set_owner(map.whole ? file.owners.of(file.schema, id, record.value_or(0)) : 0);
  if (read_as) {
    call.set_read_as(proto::index_of(*read_as));
  }
  if (file.job->settings.rank == 0) {  // the server takes these from that rank alone
    call.set_name(variable.name);
    call.set_fill(read_as ? std::string() : proto::fill_value(variable));
  }
  if (map.weights) {
    call.set_weights(index_of(*map.weights));
  }
  return call;
}

wire::Transfer transfer_of(FileState& file, proto::VariableId id, const DecompositionState& map,
                           const proto::Slab& region, std::optional<Type> read_as) {
  const proto::Shape shape = file.schema.shape(id);
  const bool has_records = file.schema.has_records(id);
  const bool may_be_named = map.shares.elements() > 0 && !file.schema.has_inner_unlimited(id);
  if (may_be_named && !has_records && region.count == shape) {
    return transfer_of(file, id, map, std::nullopt, read_as);
  }
  if (may_be_named && region.count == proto::slab_at_index(shape, 0).count) {
    return transfer_of(file, id, map, region.start.front(), read_as);
  }
  wire::Transfer call = transfer_of(file, id, map, std::nullopt, read_as);
  to_wire(region, call.mutable_slab());
  return call;
}

bool is_worth_a_transfer(const FileState& file, std::uint64_t bytes, bool is_collective) {
  return bytes >= least_staged_bytes && (is_collective || file.job->settings.size == 1);
}

Decomposition held_by_first_rank(const std::shared_ptr<JobState>& job, std::uint64_t cells) {
  constexpr std::size_t most_kept = 8;
  std::deque<std::pair<std::uint64_t, Decomposition>>& kept = job->held_by_first_rank;
  if (const auto found = std::ranges::find(kept, cells, [](const auto& each) { return each.first; });
      found != kept.end()) {
    return found->second;
  }
  if (kept.size() == most_kept) {
    kept.front().second.free();
    kept.pop_front();
  }
  const auto length = static_cast<std::int64_t>(cells);
  return kept
      .emplace_back(cells,
                    derived_decomposition(job, {length},
                                          Box{.start = {0}, .count = {job->settings.rank == 0 ? length : 0}}))
      .second;
}

client::StagedPiece piece_of(const wire::Transfer& call, client::Outbox::Stamp stamp,
                             const DecompositionState& map, const proto::Segment& segment,
                             proto::Arena::Buffer buffer) {
  const auto offset = map.job->membership().staging().arena().offset_of(buffer);
  return {.piece = {.position = {.call = stamp.call, .round = segment.round},
                    .fingerprint = stamp.fingerprint,
                    .segment = segment.index,
                    .bytes = static_cast<std::uint32_t>(bytes_of(segment, call)),
                    .offset = offset.value_or(0)},
          .decomposition = map.id,
          .owner = owner_of(call, map, segment),
          .reading = call.has_read_as(),
          .buffer = std::move(buffer),
          .in_staging = offset.has_value()};
}

}  // namespace millrace::detail
