#include "server/storage/values/slabs.hpp"

#include <algorithm>

#include "server/storage/values/written_ranges.hpp"

namespace millrace::server {

void for_each_extents(const proto::Schema& schema, proto::VariableId variable, const proto::Slab& slab,
                      std::byte* values, const std::function<void(std::span<const Extent>)>& visit) {
  constexpr std::uint64_t most_extents = 1U << 16;
  const proto::Shape shape = schema.shape(variable);
  const std::uint64_t record_elements = proto::element_count(schema.record_shape(variable));
  const std::size_t width = size_of(schema[variable].type);
  std::vector<Extent> extents;
  for_each_run(shape, slab, [&](proto::Range run) {
    while (!run.empty()) {
      if (extents.size() == most_extents) {
        visit(std::exchange(extents, {}));
      }
      const std::uint64_t first = run.begin % record_elements;
      const std::uint64_t count = std::min(run.size(), record_elements - first);
      extents.push_back({.variable = variable,
                         .record = run.begin / record_elements,
                         .first = first,
                         .count = count,
                         .data = values});
      values += count * width;
      run.begin += count;
    }
  });
  visit(extents);
}

}  // namespace millrace::server
