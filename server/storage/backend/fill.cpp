#include "server/storage/backend/fill.hpp"

#include <algorithm>
#include <memory>
#include <queue>
#include <set>
#include <tuple>

#include "proto/base/errors.hpp"
#include "proto/model/elements.hpp"

namespace millrace::server {
namespace {

constexpr std::uint64_t least_turn = 1U << 20;  // bytes that one aggregator takes before the next
constexpr std::uint64_t least_buffer = 4096;
constexpr std::uint64_t useful_buffer = 16U << 20;
constexpr std::uint64_t least_run_bytes = 256;  // a run counts as at least this, to bound their number

// The part of one gap that is still to be filled.
class Cursor {
 public:
  Cursor(const Gap& gap, const Layout& layout, const proto::Schema& schema)
      : gap_(gap),
        layout_(layout),
        element_bytes_(size_of(schema[gap.variable].type)),
        record_elements_(proto::element_count(schema.record_shape(gap.variable))) {}

  bool done() const { return gap_.elements.empty(); }

  bool operator>(const Cursor& other) const {
    return std::tuple(layout_.space, address()) > std::tuple(other.layout_.space, other.address());
  }

  std::uint32_t writer(std::uint32_t aggregators) const {
    if (layout_.targets > 1 && !layout_.only_writer) {
      return writer_of_stripe(address() / layout_.unit, layout_.targets, aggregators);
    }
    const std::uint64_t turns =
        layout_.space + address() / layout_.period + address() % layout_.period / turn();
    return layout_.only_writer.value_or(static_cast<std::uint32_t>(turns % aggregators));
  }

  // The next run that has one writer and lies in one record. It ends at a boundary of the layout's units
  // if a unit fits into `most_bytes`.
  ValueRun take(std::uint64_t most_bytes) {
    const std::uint64_t phase = address() % layout_.period;
    std::uint64_t bytes = std::min(turn() - phase % turn(), layout_.period - phase);
    if (bytes > most_bytes) {
      bytes = most_bytes < layout_.unit ? most_bytes : most_bytes - (phase + most_bytes) % layout_.unit;
    }
    const std::uint64_t count =
        std::min({proto::divide_up(bytes, element_bytes_), gap_.elements.size(), record_elements_ - first()});
    const ValueRun value_run{.variable = gap_.variable, .record = record(), .first = first(), .count = count};
    gap_.elements.begin += count;
    return value_run;
  }

 private:
  std::uint64_t record() const { return gap_.elements.begin / record_elements_; }
  std::uint64_t first() const { return gap_.elements.begin % record_elements_; }
  std::uint64_t turn() const {
    return layout_.targets > 1 ? layout_.unit : proto::divide_up(least_turn, layout_.unit) * layout_.unit;
  }
  std::uint64_t address() const {
    return layout_.origin + record() * layout_.record_stride + first() * element_bytes_;
  }

  Gap gap_;
  Layout layout_;
  std::uint64_t element_bytes_;
  std::uint64_t record_elements_;
};

// Gathers runs until some aggregator's buffer is full, and then writes them.
class FillBuffer {
 public:
  FillBuffer(const AggregatorGroup& group, FormatBackend& backend, const proto::Schema& schema,
             std::uint64_t capacity)
      : group_(group), backend_(backend), schema_(schema), capacity_(capacity), used_bytes_(group.size()) {}

  void add(ValueRun value_run, std::uint32_t writer) {
    const proto::Variable& variable = schema_[value_run.variable];
    const std::uint64_t bytes = value_run.count * size_of(variable.type);
    const std::uint64_t counted_bytes = std::max(least_run_bytes, proto::divide_up(bytes, 8) * 8);
    if (used_bytes_[writer] + counted_bytes > capacity_) {
      write();
    }
    if (writer == group_.rank()) {
      if (!buffer_) {
        buffer_ = std::make_unique_for_overwrite<std::byte[]>(capacity_);
      }
      value_run.data = buffer_.get() + used_bytes_[writer];
      proto::fill_with({value_run.data, bytes}, proto::fill_value(variable));
      mine_.push_back(value_run);
    }
    used_bytes_[writer] += counted_bytes;
    variables_.insert(value_run.variable);
  }

  void write() {
    backend_.write(std::vector(variables_.begin(), variables_.end()), mine_);
    variables_.clear();
    mine_.clear();
    std::ranges::fill(used_bytes_, 0);
  }

 private:
  const AggregatorGroup& group_;
  FormatBackend& backend_;
  const proto::Schema& schema_;
  std::uint64_t capacity_;
  std::vector<std::uint64_t> used_bytes_;  // of each aggregator's buffer
  std::set<proto::VariableId> variables_;
  std::vector<ValueRun> mine_;
  std::unique_ptr<std::byte[]> buffer_;
};

}  // namespace

void write_fill(const AggregatorGroup& group, FormatBackend& backend, const proto::Schema& schema,
                std::span<const Gap> gaps, std::uint64_t scratch_bytes) {
  // Gaps are filled in the order of addresses, so that the records of many small variables join into large
  // writes.
  std::priority_queue<Cursor, std::vector<Cursor>, std::greater<>> cursors;
  for (const Gap& gap : gaps) {
    if (!gap.elements.empty()) {
      cursors.emplace(gap, backend.layout(gap.variable), schema);
    }
  }
  if (cursors.empty()) {
    return;
  }
  const std::uint64_t capacity = std::clamp(scratch_bytes / 2, least_buffer, useful_buffer) / 8 * 8;
  FillBuffer buffer(group, backend, schema, capacity);
  while (!cursors.empty()) {
    Cursor cursor = cursors.top();
    cursors.pop();
    const std::uint32_t writer = cursor.writer(group.size());
    buffer.add(cursor.take(capacity), writer);
    if (!cursor.done()) {
      cursors.push(cursor);
    }
  }
  buffer.write();
}

}  // namespace millrace::server
