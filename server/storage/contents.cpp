#include "server/storage/contents.hpp"

#include <algorithm>

#include "server/storage/fill.hpp"
#include "server/storage/sieve.hpp"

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

void Contents::note_shared() {
  written_by_all_.clear();
  put_by_first_.clear();
}

bool Contents::is_unshared(proto::VariableId variable, proto::Range elements) const {
  return written_by_all_.overlaps(variable, elements) || put_by_first_.overlaps(variable, elements);
}

void Contents::share_if(bool needed) {
  if (needed && backend_.needs_sharing()) {
    backend_.share_writes();
    note_shared();
  }
}

void Contents::expect(const Ledger::Record& record) {
  share_if(is_unshared(record.first, elements_of(record)));
  ledger_.expect(record);
}

void Contents::write(std::span<const proto::VariableId> variables, std::span<const Extent> mine) {
  for (const proto::VariableId variable : variables) {
    ledger_.note_writing(variable);
  }
  backend_.write(variables, mine);
}

void Contents::complete(const Ledger::Record& record) {
  ledger_.note_whole(record);
  const proto::Range elements = elements_of(record);
  ledger_.note_stored(record.first, elements);
  written_by_all_.note(record.first, elements);
}

// The elements that the backend may move for the slabs, as one range.
proto::Range Contents::reach_of(proto::VariableId variable, const Slabs& slabs) const {
  const proto::Range hull = hull_of(schema_.shape(variable), slabs.bounds);
  const bool one_run = !slabs.merged && hull.size() == proto::element_count(slabs.bounds.count);
  return one_run ? hull : Sieve::reach(schema_, variable, hull);
}

// Only aggregator 0 knows the parts of merged puts, so all that lies between them is filled first.
void Contents::put(proto::VariableId variable, Slabs slabs) {
  const proto::Shape shape = schema_.shape(variable);
  const std::uint64_t room = most_ranges - std::min<std::uint64_t>(most_ranges, ledger_.ranges(variable));
  const bool tracked = !backend_.fills_itself(variable) && !slabs.merged;
  const auto runs = tracked ? runs_of(shape, slabs.bounds, room) : std::nullopt;
  const proto::Range hull = runs ? hull_of(shape, slabs.bounds) : reach_of(variable, slabs);
  if (!runs) {
    fill_within(variable, {slabs.merged && room > 0 ? hull.begin : 0, hull.end});
  }
  share_if(written_by_all_.overlaps(variable, hull));
  slabs.among_stored = !runs;
  backend_.put(variable, slabs);
  put_by_first_.note(variable, hull);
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

// A gap can hold older fill values, or parts of a torn record.
void Contents::fill(std::span<const Gap> gaps) {
  share_if(std::ranges::any_of(
      gaps, [&](const Gap& gap) { return written_by_all_.overlaps(gap.variable, gap.elements); }));
  write_fill(team_, backend_, schema_, gaps, scratch_bytes_);
  for (const Gap& gap : gaps) {
    ledger_.note_stored(gap.variable, gap.elements);
    written_by_all_.note(gap.variable, gap.elements);
  }
}

void Contents::fill_within(proto::VariableId variable, proto::Range elements) {
  std::vector<Gap> gaps;
  add_gaps(variable, elements, gaps);
  fill(gaps);
}

void Contents::prepare_read(const Ledger::Record& record) {
  fill_within(record.first, elements_of(record));
  share_if(is_unshared(record.first, elements_of(record)));
}

void Contents::prepare_get(proto::VariableId variable, const Slabs& slabs) {
  const proto::Range hull = reach_of(variable, slabs);
  fill_within(variable, hull);
  share_if(written_by_all_.overlaps(variable, hull));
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
  share_if(!torn.empty());
  fill(gaps);
  for (const Ledger::Record& record : torn) {
    ledger_.note_whole(record);
  }
}

}  // namespace millrace::server
