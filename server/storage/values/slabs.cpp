#include "server/storage/values/slabs.hpp"

#include <algorithm>
#include <utility>

#include "proto/model/region.hpp"

namespace millrace::server {

void for_each_value_runs(const proto::Schema& schema, proto::VariableId variable, const proto::Slab& slab,
                         std::byte* values, const std::function<void(std::span<const ValueRun>)>& visit) {
  constexpr std::uint64_t most_value_runs = 1U << 16;
  const std::uint64_t record_elements = proto::element_count(schema.record_shape(variable));
  const std::size_t width = size_of(schema[variable].type);
  std::vector<ValueRun> value_runs;
  proto::Region(schema.shape(variable), slab).for_each_run([&](proto::Range run) {
    while (!run.empty()) {
      if (value_runs.size() == most_value_runs) {
        visit(std::exchange(value_runs, {}));
      }
      const std::uint64_t first = run.begin % record_elements;
      const std::uint64_t count = std::min(run.size(), record_elements - first);
      value_runs.push_back({.variable = variable,
                            .record = run.begin / record_elements,
                            .first = first,
                            .count = count,
                            .data = values});
      values += count * width;
      run.begin += count;
    }
  });
  visit(value_runs);
}

}  // namespace millrace::server
