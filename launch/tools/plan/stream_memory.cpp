#include "launch/tools/plan/stream_memory.hpp"

#include <map>
#include <set>

#include "proto/base/range.hpp"

namespace millrace::launch {
namespace {

// The sizes are those of the arrays in clientlib/streams.
constexpr std::uint64_t held_bytes = 8;      // for a cell of a field that waits for its weight or its levels
constexpr std::uint64_t place_bytes = 4;     // for a cell of a grid with columns
constexpr std::uint64_t stencil_bytes = 16;  // for a cell on interpolated levels
constexpr std::uint64_t overlap_bytes = 24;  // for a layer of either kind, in a conservative remapping

std::uint64_t accumulator_bytes(proto::Operation operation, bool weighted) {
  return operation == proto::Operation::instant ? 8 : measures_spread(operation) ? 28 : weighted ? 20 : 12;
}

}  // namespace

std::uint64_t stream_memory(const std::vector<proto::StreamDefinition>& streams, std::uint64_t cells,
                            std::uint64_t levels) {
  std::uint64_t bytes = 0;
  std::set<std::string> searched;
  std::map<std::string, std::uint64_t> held;  // cells, by field and levels
  for (const proto::StreamDefinition& stream : streams) {
    for (const proto::StreamVariable& variable : stream.variables) {
      std::uint64_t stored = cells;
      std::string where;
      if (variable.levels) {
        const proto::Levels& own = stream.levels[*variable.levels];
        stored = proto::divide_up(cells, levels) * own.count();
        where = "/" + own.name + canonical_text(own);
        const bool is_conservative = own.method == proto::Levels::Method::conservative;
        const std::uint64_t of_search =
            is_conservative ? (cells + stored) * overlap_bytes : stored * stencil_bytes;
        bytes += searched.insert(where).second ? of_search + cells * place_bytes + stored * held_bytes : 0;
        held.insert({{variable.from, cells}, {own.by, cells}, {own.thickness, cells}});
      }
      const bool weighted = !variable.weight.empty();
      if (weighted) {
        held.insert({{variable.from + where, stored}, {variable.weight + where, stored}});
      }
      bytes += stored * accumulator_bytes(variable.first_operation(), weighted);
      bytes += variable.of ? stored * accumulator_bytes(variable.operation, true) : 0;
    }
  }
  held.erase("");
  for (const auto& [field, count] : held) {
    bytes += count * held_bytes;
  }
  return bytes;
}

}  // namespace millrace::launch
