#include "server/storage/fill/filled_values.hpp"

#include <algorithm>

#include "server/storage/fill/fill.hpp"
#include "server/storage/values/sieve.hpp"

namespace millrace::server {
namespace {

// A put that would take a variable past this many ranges has its surroundings filled first instead.
constexpr std::uint64_t most_ranges = 1024;

}  // namespace

FilledValues::FilledValues(const AggregatorGroup& group, Backend& backend, const proto::Schema& schema,
                           std::uint64_t scratch_bytes)
    : group_(group), backend_(backend), schema_(schema), scratch_bytes_(scratch_bytes) {
  note_defined();
  for (std::uint32_t i = 0; i < defined_variables_; ++i) {
    written_.note_stored(proto::VariableId{i}, defined_elements(proto::VariableId{i}));
  }
}

void FilledValues::note_defined() {
  defined_variables_ = schema_.variables().size();
  defined_lengths_.resize(schema_.dimensions().size());
  std::ranges::transform(schema_.dimensions(), defined_lengths_.begin(), &proto::Dimension::length);
}

proto::Range FilledValues::elements_of(const WrittenRanges::Record& record) const {
  const std::uint64_t count = proto::element_count(schema_.record_shape(record.first));
  return {.begin = record.second * count, .end = (record.second + 1) * count};
}

proto::Range FilledValues::defined_elements(proto::VariableId variable) const {
  std::uint64_t count = 1;
  for (const proto::DimensionId dimension : schema_[variable].dimensions) {
    count *= defined_lengths_[index_of(dimension)];
  }
  return {.begin = 0, .end = count};
}

void FilledValues::note_flushed_to_peers() {
  written_by_all_.clear();
  put_by_first_.clear();
}

bool FilledValues::is_unflushed(proto::VariableId variable, proto::Range elements) const {
  return written_by_all_.overlaps(variable, elements) || put_by_first_.overlaps(variable, elements);
}

void FilledValues::flush_to_peers_if(bool needed) {
  if (needed && backend_.has_separate_caches()) {
    backend_.flush_to_peers();
    note_flushed_to_peers();
  }
}

void FilledValues::expect(const WrittenRanges::Record& record) {
  flush_to_peers_if(is_unflushed(record.first, elements_of(record)));
  written_.expect(record);
}

void FilledValues::write(std::span<const proto::VariableId> variables, std::span<const Extent> mine) {
  for (const proto::VariableId variable : variables) {
    written_.note_writing(variable);
  }
  backend_.write(variables, mine);
}

void FilledValues::complete(const WrittenRanges::Record& record) {
  written_.note_whole(record);
  const proto::Range elements = elements_of(record);
  written_.note_stored(record.first, elements);
  written_by_all_.note(record.first, elements);
}

// The elements that the backend may move for the slabs, as one range.
proto::Range FilledValues::reach_of(proto::VariableId variable, const Slabs& slabs) const {
  const proto::Range hull = hull_of(schema_.shape(variable), slabs.bounds);
  const bool one_run = !slabs.merged && hull.size() == proto::element_count(slabs.bounds.count);
  return one_run ? hull : Sieve::reach(schema_, variable, hull);
}

// Only aggregator 0 knows the parts of merged puts, so all that lies between them is filled first.
void FilledValues::put(proto::VariableId variable, Slabs slabs) {
  const proto::Shape shape = schema_.shape(variable);
  const std::uint64_t room = most_ranges - std::min<std::uint64_t>(most_ranges, written_.ranges(variable));
  const bool tracked = !backend_.fills_itself(variable) && !slabs.merged;
  const auto runs = tracked ? runs_of(shape, slabs.bounds, room) : std::nullopt;
  const proto::Range hull = runs ? hull_of(shape, slabs.bounds) : reach_of(variable, slabs);
  if (!runs) {
    fill_within(variable, {.begin = slabs.merged && room > 0 ? hull.begin : 0, .end = hull.end});
  }
  flush_to_peers_if(written_by_all_.overlaps(variable, hull));
  slabs.among_stored = !runs;
  backend_.put(variable, slabs);
  put_by_first_.note(variable, hull);
  for (const proto::Range& run : runs.value_or(std::vector<proto::Range>())) {
    written_.note_stored(variable, run);
  }
}

void FilledValues::add_gaps(proto::VariableId variable, proto::Range within, std::vector<Gap>& gaps) const {
  if (!schema_[variable].unsupported.empty() || backend_.fills_itself(variable)) {
    return;
  }
  const auto add = [&](proto::Range part) {
    std::ranges::copy(written_.gaps(variable, part), std::back_inserter(gaps));
  };
  const auto& torn = written_.torn();
  for (auto record = torn.lower_bound({variable, 0}); record != torn.end() && record->first == variable;
       ++record) {
    const proto::Range skipped = elements_of(*record);
    add({.begin = within.begin, .end = std::min(within.end, skipped.begin)});
    within.begin = std::max(within.begin, skipped.end);
  }
  add(within);
}

// A gap can hold older fill values or parts of a torn record, which must be flushed before they are
// overwritten.
void FilledValues::fill(std::span<const Gap> gaps) {
  flush_to_peers_if(std::ranges::any_of(
      gaps, [&](const Gap& gap) { return written_by_all_.overlaps(gap.variable, gap.elements); }));
  write_fill(group_, backend_, schema_, gaps, scratch_bytes_);
  for (const Gap& gap : gaps) {
    written_.note_stored(gap.variable, gap.elements);
    written_by_all_.note(gap.variable, gap.elements);
  }
}

void FilledValues::fill_within(proto::VariableId variable, proto::Range elements) {
  std::vector<Gap> gaps;
  add_gaps(variable, elements, gaps);
  fill(gaps);
}

void FilledValues::prepare_read(const WrittenRanges::Record& record) {
  fill_within(record.first, elements_of(record));
  flush_to_peers_if(is_unflushed(record.first, elements_of(record)));
}

void FilledValues::prepare_get(proto::VariableId variable, const Slabs& slabs) {
  const proto::Range hull = reach_of(variable, slabs);
  fill_within(variable, hull);
  flush_to_peers_if(written_by_all_.overlaps(variable, hull));
}

void FilledValues::fill_all() {
  std::vector<Gap> gaps;
  for (std::uint32_t i = 0; i < defined_variables_; ++i) {
    add_gaps(proto::VariableId{i}, defined_elements(proto::VariableId{i}), gaps);
  }
  const std::vector torn(written_.torn().begin(), written_.torn().end());
  for (const WrittenRanges::Record& record : torn) {
    gaps.push_back({.variable = record.first, .elements = elements_of(record)});
  }
  flush_to_peers_if(!torn.empty());
  fill(gaps);
  for (const WrittenRanges::Record& record : torn) {
    written_.note_whole(record);
  }
}

}  // namespace millrace::server
