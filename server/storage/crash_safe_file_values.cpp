// How a CrashSafeFile is written and read. Whatever was never written gets fill values, as late as possible.
// Values that one aggregator wrote are flushed before another reads or overwrites them.

#include <algorithm>

#include "server/storage/backend/fill.hpp"
#include "server/storage/storage.hpp"
#include "server/storage/values/sieve.hpp"

namespace millrace::server {

proto::Region Target::region(const proto::Schema& schema) const {
  if (slab) {
    return {schema.shape(variable), *slab};
  }
  const std::uint64_t elements = proto::element_count(shape);
  return proto::Region({.begin = record.value_or(0) * elements, .end = (record.value_or(0) + 1) * elements});
}

void CrashSafeFile::flush_to_peers() {
  backend_->flush_to_peers();
  unflushed_.clear_elements();
}

void CrashSafeFile::flush_before_use(proto::VariableId variable, proto::Range elements, By user) {
  if (unflushed_.has_other_writer(variable, elements, user)) {
    flush_to_peers();
  }
}

std::vector<Gap> CrashSafeFile::gaps_in(proto::VariableId variable, proto::Range elements) const {
  const bool needs_fill = schema_[variable].unsupported.empty() && !backend_->fills_itself(variable);
  return needs_fill ? written_.gaps(variable, elements) : std::vector<Gap>();
}

// A gap can hold older fill values or parts of a torn range, which must be flushed before they are
// overwritten. It holds nothing that was put, so aggregator 0's own writes do not count.
void CrashSafeFile::fill(std::span<const Gap> gaps) {
  for (const Gap& gap : gaps) {
    flush_before_use(gap.variable, gap.elements, By::first_aggregator);
  }
  write_fill(group_, *backend_, schema_, gaps, storage_.scratch_bytes_);
  for (const Gap& gap : gaps) {
    written_.note_stored(gap.variable, gap.elements);
    unflushed_.note_elements(gap.variable, gap.elements, By::any_aggregator);
  }
}

void CrashSafeFile::fill_all() {
  std::vector<Gap> gaps;
  for (std::uint32_t i = 0; i < written_.defined_variables(); ++i) {
    const proto::VariableId variable{i};
    std::ranges::copy(gaps_in(variable, written_.defined_elements(variable)), std::back_inserter(gaps));
  }
  const std::vector<Gap> torn = written_.torn();
  std::ranges::copy(torn, std::back_inserter(gaps));
  if (!torn.empty()) {
    flush_to_peers();
  }
  fill(gaps);
  for (const auto& [variable, elements] : torn) {
    written_.note_whole(variable, elements);
  }
}

// Whole records are never filled first, however many ranges they make.
void CrashSafeFile::expect(proto::VariableId variable, const proto::Region& region) {
  const std::uint64_t room = written_.room(variable);
  if (region.runs() <= room ||
      (region.runs() == 1 && region.size() >= proto::element_count(schema_.record_shape(variable)))) {
    region.for_each_run([&](proto::Range run) { written_.expect(variable, run); });
  } else {
    fill(gaps_in(variable, {.begin = room > 0 ? region.hull().begin : 0, .end = region.hull().end}));
  }
}

void CrashSafeFile::prepare_write(std::span<const Target> targets) {
  check_writable();
  run_check([&] {
    for (const Target& target : targets) {
      target.slab ? schema_.check_region(target.variable, *target.slab, target.shape, true)
                  : schema_.check_decomposed(target.variable, target.record, target.shape);
    }
  });
  run_change([&] {
    for (const Target& target : targets) {
      target.slab ? schema_.note_put(target.variable, *target.slab)
                  : schema_.note_write(target.variable, target.record, target.shape);
    }
    apply_definitions();
    for (const Target& target : targets) {
      expect(target.variable, target.region(schema_));
    }
    for (const Target& target : targets) {
      flush_before_use(target.variable, target.region(schema_).hull(), By::any_aggregator);
    }
  });
}

void CrashSafeFile::write(std::span<const proto::VariableId> variables, std::span<const ValueRun> mine) {
  check_writable();
  run_change([&] {
    ensure_open();
    for (const proto::VariableId variable : variables) {
      written_.note_writing(variable);
    }
    backend_->write(variables, mine);
  });
}

void CrashSafeFile::complete(const Target& target) {
  check_writable();
  const proto::Range hull = target.region(schema_).hull();
  written_.note_whole(target.variable, hull);
  unflushed_.note_elements(target.variable, hull, By::any_aggregator);
}

void CrashSafeFile::prepare_read(const Target& target) {
  check_usable();
  run_check([&] {
    target.slab ? schema_.check_region(target.variable, *target.slab, target.shape, false)
                : schema_.check_read(target.variable, target.record, target.shape);
  });
  if (!unsynced_) {
    ensure_open();
    return;
  }
  run_change([&] {
    apply_definitions();
    const proto::Range hull = target.region(schema_).hull();
    fill(gaps_in(target.variable, hull));
    flush_before_use(target.variable, hull, By::any_aggregator);
  });
}

void CrashSafeFile::read(std::span<const proto::VariableId> variables, std::span<const ValueRun> mine) {
  check_usable();
  ensure_open();
  backend_->read(variables, mine);
}

// Every aggregator has checked the bounds, and the parts lie within them. Only aggregator 0 knows the parts.
void CrashSafeFile::check_parts(proto::VariableId variable, const Slabs& slabs) const {
  if (slabs.merged) {
    group_.together([&] {
      for (const Slabs::Part& part : slabs.parts) {
        schema_.check_slab(variable, part.slab, true);
      }
    });
  }
}

// The elements that the backend may move for the slabs, as one range.
proto::Range CrashSafeFile::reach_of(proto::VariableId variable, const Slabs& slabs) const {
  const proto::Range hull = proto::Region(schema_.shape(variable), slabs.bounds).hull();
  const bool one_run = !slabs.merged && hull.size() == proto::element_count(slabs.bounds.count);
  return one_run ? hull : Sieve::reach(schema_, variable, hull);
}

// Only aggregator 0 knows the parts of merged puts, so all that lies between them is filled first.
void CrashSafeFile::put_slabs(proto::VariableId variable, Slabs slabs) {
  check_writable();
  run_check([&] {
    check_parts(variable, slabs);
    schema_.note_put(variable, slabs.bounds);
  });
  if (proto::element_count(slabs.bounds.count) == 0) {
    return;
  }
  run_change([&] {
    apply_definitions();
    const proto::Region region(schema_.shape(variable), slabs.bounds);
    const std::uint64_t room = written_.room(variable);
    const bool tracked = !backend_->fills_itself(variable) && !slabs.merged && region.runs() <= room;
    const proto::Range hull = tracked ? region.hull() : reach_of(variable, slabs);
    if (!tracked) {
      fill(gaps_in(variable, {.begin = slabs.merged && room > 0 ? hull.begin : 0, .end = hull.end}));
    }
    flush_before_use(variable, hull, By::first_aggregator);
    slabs.among_stored = !tracked;
    backend_->put(variable, slabs);
    unflushed_.note_elements(variable, hull, By::first_aggregator);
    if (tracked) {
      region.for_each_run([&](proto::Range run) { written_.note_stored(variable, run); });
    }
  });
}

std::vector<std::string> CrashSafeFile::get_slabs(proto::VariableId variable, const Slabs& slabs) {
  check_usable();
  run_check([&] {
    schema_.check_slab(variable, slabs.bounds, false);
    check_parts(variable, slabs);
  });
  if (proto::element_count(slabs.bounds.count) == 0) {
    return {};
  }
  if (unsynced_) {
    run_change([&] {
      apply_definitions();
      const proto::Range reach = reach_of(variable, slabs);
      fill(gaps_in(variable, reach));
      flush_before_use(variable, reach, By::first_aggregator);
    });
  }
  ensure_open();
  return backend_->get(variable, slabs);
}

}  // namespace millrace::server
