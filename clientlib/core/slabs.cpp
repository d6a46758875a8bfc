#include "clientlib/core/slabs.hpp"

#include "clientlib/core/transfers.hpp"
#include "proto/model/region.hpp"

namespace millrace::detail {

using proto::fail;
using proto::VariableId;

proto::Slab resolve(const proto::Schema& schema, VariableId id, const Slab& given,
                    std::optional<std::uint64_t> supplied) {
  const proto::Shape shape = schema.shape(id);
  proto::Slab slab{
      .start = given.start.empty() ? proto::Shape(shape.size()) : client::to_shape(given.start, "the start"),
      .count = given.count.empty() ? proto::Shape(shape.size()) : client::to_shape(given.count, "the count"),
      .stride = given.stride.empty() ? proto::Shape(shape.size(), 1)
                                     : client::to_shape(given.stride, "the stride")};
  schema.check_slab(id, slab, supplied.has_value());
  if (!given.count.empty()) {
    return slab;
  }
  for (std::size_t d = 0; d < shape.size(); ++d) {
    slab.count[d] = proto::divide_up(shape[d] - std::min(shape[d], slab.start[d]), slab.stride[d]);
  }
  if (supplied && schema.has_records(id)) {
    const std::uint64_t per_record = proto::element_count(std::span(slab.count).subspan(1));
    slab.count[0] = per_record == 0 ? 0 : proto::divide_up(*supplied, per_record);
    schema.check_slab(id, slab, true);
  }
  return slab;
}

void check_count(const proto::Variable& variable, const proto::Slab& slab, std::uint64_t count,
                 bool may_be_short) {
  const std::uint64_t needed = proto::element_count(slab.count);
  if (count > needed || (count < needed && !may_be_short)) {
    fail(ErrorCode::invalid, "the buffer for variable '", variable.name, "' has ", count,
         " elements, but the slab is ", proto::describe(slab.count));
  }
}

std::uint64_t elements_at_home(const FileState& file, VariableId id, const proto::Slab& slab,
                               std::uint64_t socket_bytes) {
  constexpr std::uint64_t least_part_bytes = 64U << 10;
  constexpr std::uint64_t most_part_bytes = 8U << 20;
  constexpr std::uint64_t least_run_bytes = 4U << 10;  // shorter runs are better sieved, by aggregator 0
  JobState& job = *file.job;
  const Type type = file.schema[id].type;
  const std::uint64_t total = proto::element_count(slab.count) * size_of(type);
  if (type == Type::text || total < least_staged_bytes ||
      total / least_run_bytes < proto::Region(file.schema.shape(id), slab).runs()) {
    return 0;
  }
  std::uint64_t bytes =
      std::min<std::uint64_t>(most_part_bytes, job.membership().staging().arena().capacity() / 8);
  job.membership().with_outbox([&](const client::Outbox& outbox) {
    bytes = outbox.pieces().shares_with_home() ? bytes : std::min(bytes, socket_bytes);
  });
  return bytes < least_part_bytes ? 0 : bytes / size_of(type);
}

}  // namespace millrace::detail
