#include "clientlib/core/transfers.hpp"

namespace millrace::detail {

using proto::fail;

void check_usable(const FileState& file, const DecompositionState& map, const std::string& use) {
  if (map.job != file.job || map.freed) {
    fail(ErrorCode::invalid, "the decomposition for ", use,
         map.freed ? " has been freed" : " belongs to another connection");
  }
}

void check_transfer(const FileState& file, proto::VariableId id, const DecompositionState& map, Type type,
                    std::size_t count, std::optional<std::int64_t> record) {
  const proto::Variable& variable = file.schema[id];
  if (map.job != file.job || map.freed) {
    check_usable(file, map, "variable '" + variable.name + "'");
  }
  if (record && *record < 0) {
    fail(ErrorCode::bounds, "variable '", variable.name, "' has no record ", *record);
  }
  file.schema.check_decomposed(id, record, map.stored_shape());
  check_convertible(variable, type);
  if (count != map.local_size) {
    fail(ErrorCode::invalid, "the buffer for variable '", variable.name, "' has ", count,
         " elements, but the decomposition has ", map.local_size);
  }
}

proto::Transfer transfer_of(FileState& file, proto::VariableId id, const DecompositionState& map,
                            std::optional<std::uint64_t> record, std::optional<Type> read_as) {
  const proto::Variable& variable = file.schema[id];
  return {.file = file.id,
          .variable = id,
          .record = record,
          .decomposition = map.id,
          .type = variable.type,
          .read_as = read_as,
          .fill = read_as ? std::string() : proto::fill_value(variable),
          .name = variable.name,
          .owner = map.whole ? file.owners.of(file.schema, id, record.value_or(0)) : 0,
          .weights = map.weights};
}

client::StagedPiece piece_of(const proto::Transfer& call, client::Outbox::Stamp stamp,
                             const DecompositionState& map, const proto::Segment& segment,
                             proto::Arena::Buffer buffer) {
  const std::uint64_t offset = buffer ? map.job->messaging_thread().staging().arena().offset_of(buffer) : 0;
  return {.piece = {.position = {.call = stamp.call, .round = segment.round},
                    .fingerprint = stamp.fingerprint,
                    .segment = segment.index,
                    .bytes = static_cast<std::uint32_t>(bytes_of(segment, call)),
                    .offset = offset},
          .decomposition = call.decomposition,
          .owner = owner_of(call, map, segment),
          .reading = call.read_as.has_value(),
          .buffer = std::move(buffer)};
}

}  // namespace millrace::detail
