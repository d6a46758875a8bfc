#include "server/storage/contents.hpp"

#include <algorithm>

#include "server/storage/fill.hpp"

namespace millrace::server {
namespace {

// A put that would take a variable past this many ranges has its surroundings filled first instead.
constexpr std::uint64_t most_ranges = 1024;

}  // namespace

Contents::Contents(const Team& team, Backend& backend, const proto::Schema& schema,
                   std::uint64_t scratch_bytes)
    : team_(team), backend_(backend), schema_(schema), scratch_bytes_(scratch_bytes) {
  note_defined();
  for (std::uint32_t i = 0; i < defined_variables_; ++i) {
    ledger_.note_stored(proto::VariableId{i}, defined_elements(proto::VariableId{i}));
  }
}

void Contents::note_defined() {
  defined_variables_ = schema_.variables().size();
  defined_lengths_.resize(schema_.dimensions().size());
  std::ranges::transform(schema_.dimensions(), defined_lengths_.begin(), &proto::Dimension::length);
}

proto::Range Contents::elements_of(const Ledger::Record& record) const {
  const std::uint64_t count = proto::element_count(schema_.record_shape(record.first));
  return {record.second * count, (record.second + 1) * count};
}

proto::Range Contents::defined_elements(proto::VariableId variable) const {
  std::uint64_t count = 1;
  for (const proto::DimensionId dimension : schema_[variable].dimensions) {
    count *= defined_lengths_[index_of(dimension)];
  }
  return {0, count};
}

void Contents::write(std::span<const proto::VariableId> variables, std::span<const Extent> mine) {
  for (const proto::VariableId variable : variables) {
    ledger_.note_writing(variable);
  }
  backend_.write(variables, mine);
}

void Contents::complete(const Ledger::Record& record) {
  ledger_.note_whole(record);
  ledger_.note_stored(record.first, elements_of(record));
}

void Contents::put(proto::VariableId variable, const proto::Slab& slab, std::string_view values) {
  if (backend_.fills_itself(variable)) {
    backend_.put(variable, slab, values);
    return;
  }
  const proto::Shape shape = schema_.shape(variable);
  const std::uint64_t room = most_ranges - std::min<std::uint64_t>(most_ranges, ledger_.ranges(variable));
  const auto runs = runs_of(shape, slab, room);
  if (!runs) {
    std::vector<Gap> gaps;
    add_gaps(variable, {0, hull_of(shape, slab).end}, gaps);
    fill(gaps);
  }
  backend_.put(variable, slab, values);
  for (const proto::Range& run : runs.value_or(std::vector<proto::Range>())) {
    ledger_.note_stored(variable, run);
  }
}

void Contents::add_gaps(proto::VariableId variable, proto::Range within, std::vector<Gap>& gaps) const {
  if (!schema_[variable].unsupported.empty() || backend_.fills_itself(variable)) {
    return;
  }
  const auto add = [&](proto::Range part) {
    std::ranges::copy(ledger_.gaps(variable, part), std::back_inserter(gaps));
  };
  const auto& torn = ledger_.torn();
  for (auto record = torn.lower_bound({variable, 0}); record != torn.end() && record->first == variable;
       ++record) {
    const proto::Range spared = elements_of(*record);
    add({within.begin, std::min(within.end, spared.begin)});
    within.begin = std::max(within.begin, spared.end);
  }
  add(within);
}

void Contents::fill(std::span<const Gap> gaps) {
  write_fill(team_, backend_, schema_, gaps, scratch_bytes_);
  for (const Gap& gap : gaps) {
    ledger_.note_stored(gap.variable, gap.elements);
  }
}

void Contents::fill_record(const Ledger::Record& record) {
  std::vector<Gap> gaps;
  add_gaps(record.first, elements_of(record), gaps);
  fill(gaps);
}

void Contents::fill_around(proto::VariableId variable, const proto::Slab& slab) {
  std::vector<Gap> gaps;
  add_gaps(variable, hull_of(schema_.shape(variable), slab), gaps);
  fill(gaps);
}

void Contents::fill_all() {
  std::vector<Gap> gaps;
  for (std::uint32_t i = 0; i < defined_variables_; ++i) {
    add_gaps(proto::VariableId{i}, defined_elements(proto::VariableId{i}), gaps);
  }
  const std::vector torn(ledger_.torn().begin(), ledger_.torn().end());
  for (const Ledger::Record& record : torn) {
    gaps.push_back({record.first, elements_of(record)});
  }
  fill(gaps);
  for (const Ledger::Record& record : torn) {
    ledger_.note_whole(record);
  }
}

}  // namespace millrace::server
