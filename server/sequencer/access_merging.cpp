#include "server/sequencer/access_merging.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

namespace millrace::server {
namespace {

// Widens the bounds to hold the slab. Returns false for an empty or malformed slab, which must reach storage
// unmerged.
bool widen(std::optional<proto::Slab>& bounds, const proto::Slab& slab) {
  const std::size_t rank = slab.start.size();
  if (!bounds) {
    bounds = {.start = slab.start, .count = proto::Shape(rank), .stride = proto::Shape(rank, 1)};
  }
  if (bounds->start.size() != rank || slab.count.size() != rank || slab.stride.size() != rank) {
    return false;
  }
  constexpr std::uint64_t longest = 1ULL << 62;
  for (std::size_t d = 0; d < rank; ++d) {
    if (slab.count[d] == 0 || slab.stride[d] == 0 || slab.start[d] > longest ||
        slab.count[d] > longest / slab.stride[d]) {
      return false;
    }
    const std::uint64_t end = std::max(bounds->start[d] + bounds->count[d],
                                       slab.start[d] + (slab.count[d] - 1) * slab.stride[d] + 1);
    bounds->start[d] = std::min(bounds->start[d], slab.start[d]);
    bounds->count[d] = end - bounds->start[d];
  }
  return true;
}

// The accesses of one kind to one variable between two calls.
struct AccessGroup {
  std::set<std::uint32_t> ranks;  // stops growing once it exceeds most_unmerged_ranks
  std::optional<proto::Slab> bounds;
  bool regular = true;
  std::optional<std::size_t> place;  // of the merged access, among the results
};

auto group_of(const wire::Access& access) {
  return std::tuple(access.after(), access.kind(), access.file(), access.variable());
}

wire::Access outline_of(const wire::Access& access) {
  wire::Access outline;
  outline.set_kind(access.kind());
  outline.set_file(access.file());
  outline.set_variable(access.variable());
  *outline.mutable_slab() = access.slab();
  proto::set_error(outline, proto::error_of(access));
  outline.set_at_home(access.at_home());
  outline.set_bytes(access.bytes());
  outline.set_rank(access.rank());
  outline.set_home(access.home());
  outline.set_after(access.after());
  outline.set_merged(access.merged());
  return outline;
}

}  // namespace

std::vector<wire::Access> merge_accesses(std::vector<wire::Access> accesses) {
  // A rank waits for its get, so no later access of that rank is here, and gets can be sorted after all puts.
  std::ranges::stable_sort(accesses, {}, [](const wire::Access& each) {
    return std::pair(each.after(), each.kind() == wire::Access::GET);
  });
  std::map<decltype(group_of(accesses.front())), AccessGroup> groups;
  for (const wire::Access& access : accesses) {
    AccessGroup& group = groups[group_of(access)];
    group.regular = group.regular && !access.at_home() && widen(group.bounds, from_wire(access.slab()));
    if (group.ranks.size() <= most_unmerged_ranks) {
      group.ranks.insert(access.rank());
    }
  }
  std::vector<wire::Access> results;
  for (wire::Access& access : accesses) {
    AccessGroup& group = groups.at(group_of(access));
    if (!group.regular || group.ranks.size() <= most_unmerged_ranks) {
      results.push_back(std::move(access));
      continue;
    }
    if (!group.place) {
      group.place = results.size();
      wire::Access& merged = results.emplace_back(outline_of(access));
      to_wire(*group.bounds, merged.mutable_slab());
      merged.set_merged(true);
    }
    *results[*group.place].add_parts() = std::move(access);
  }
  return results;
}

wire::Step without_values(const wire::Step& step) {
  wire::Step bare;
  *bare.mutable_limit() = step.limit();
  proto::set_error(bare, proto::error_of(step));
  if (step.has_failed_close()) {
    *bare.mutable_failed_close() = step.failed_close();
  }
  for (const wire::Access& access : step.accesses()) {
    *bare.add_accesses() = outline_of(access);
  }
  return bare;
}

}  // namespace millrace::server
