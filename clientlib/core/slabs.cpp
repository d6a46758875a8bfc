#include "clientlib/core/slabs.hpp"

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

}  // namespace millrace::detail
