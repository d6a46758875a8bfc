#include "server/storage/fill/filled_values.hpp"

#include <algorithm>

#include "server/storage/fill/fill.hpp"
#include "server/storage/values/sieve.hpp"

namespace millrace::server {
namespace {

// A put or a region that would take a variable past this many ranges has its surroundings filled first
// instead.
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

std::uint64_t FilledValues::room_for_ranges(proto::VariableId variable) const {
  return most_ranges - std::min<std::uint64_t>(most_ranges, written_.ranges(variable));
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

// Whole records are never filled first, however many ranges they make.
void FilledValues::expect(std::span<const Part> parts) {
  for (const auto& [variable, region] : parts) {
    const std::uint64_t room = room_for_ranges(variable);
    if (region.runs() <= room ||
        (region.runs() == 1 && region.size() >= proto::element_count(schema_.record_shape(variable)))) {
      region.for_each_run([&, id = variable](proto::Range run) { written_.expect(id, run); });
    } else {
      fill_within(variable, {.begin = room > 0 ? region.hull().begin : 0, .end = region.hull().end});
    }
  }
  flush_to_peers_if(std::ranges::any_of(
      parts, [&](const Part& part) { return is_unflushed(part.variable, part.region.hull()); }));
}

void FilledValues::write(std::span<const proto::VariableId> variables, std::span<const ValueRun> mine) {
  for (const proto::VariableId variable : variables) {
    written_.note_writing(variable);
  }
  backend_.write(variables, mine);
}

void FilledValues::complete(proto::VariableId variable, proto::Range hull) {
  written_.note_whole(variable, hull);
  written_by_all_.note(variable, hull);
}

// The elements that the backend may move for the slabs, as one range.
proto::Range FilledValues::reach_of(proto::VariableId variable, const Slabs& slabs) const {
  const proto::Range hull = proto::Region(schema_.shape(variable), slabs.bounds).hull();
  const bool one_run = !slabs.merged && hull.size() == proto::element_count(slabs.bounds.count);
  return one_run ? hull : Sieve::reach(schema_, variable, hull);
}

// Only aggregator 0 knows the parts of merged puts, so all that lies between them is filled first.
void FilledValues::put(proto::VariableId variable, Slabs slabs) {
  const proto::Region region(schema_.shape(variable), slabs.bounds);
  const std::uint64_t room = room_for_ranges(variable);
  const bool tracked = !backend_.fills_itself(variable) && !slabs.merged && region.runs() <= room;
  const proto::Range hull = tracked ? region.hull() : reach_of(variable, slabs);
  if (!tracked) {
    fill_within(variable, {.begin = slabs.merged && room > 0 ? hull.begin : 0, .end = hull.end});
  }
  flush_to_peers_if(written_by_all_.overlaps(variable, hull));
  slabs.among_stored = !tracked;
  backend_.put(variable, slabs);
  put_by_first_.note(variable, hull);
  if (tracked) {
    region.for_each_run([&](proto::Range run) { written_.note_stored(variable, run); });
  }
}

void FilledValues::add_gaps(proto::VariableId variable, proto::Range within, std::vector<Gap>& gaps) const {
  if (schema_[variable].unsupported.empty() && !backend_.fills_itself(variable)) {
    std::ranges::copy(written_.gaps(variable, within), std::back_inserter(gaps));
  }
}

// A gap can hold older fill values or parts of a torn range, which must be flushed before they are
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

void FilledValues::prepare_read(proto::VariableId variable, proto::Range hull) {
  fill_within(variable, hull);
  flush_to_peers_if(is_unflushed(variable, hull));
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
  const std::vector<Gap> torn = written_.torn();
  std::ranges::copy(torn, std::back_inserter(gaps));
  flush_to_peers_if(!torn.empty());
  fill(gaps);
  for (const auto& [variable, elements] : torn) {
    written_.note_whole(variable, elements);
  }
}

}  // namespace millrace::server
