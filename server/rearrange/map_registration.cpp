#include "server/rearrange/map_registration.hpp"

#include <map>
#include <set>

#include "proto/base/errors.hpp"
#include "proto/resident/spans.hpp"
#include "proto/wire/codec.hpp"
#include "server/system/log.hpp"

namespace millrace::server {
namespace {

using namespace proto;

using ByPeer = std::vector<std::vector<Segment>>;

ByPeer by_owner(std::vector<Segment> segments, const Shares& shares) {
  ByPeer sorted(shares.aggregators());
  std::set<std::pair<std::uint32_t, std::uint32_t>> seen;
  for (Segment& segment : segments) {
    const bool is_new = seen.emplace(segment.rank, segment.index).second;
    if (segment.owner >= shares.aggregators() || segment.round >= shares.rounds() ||
        segment.cells.end() > shares.block(segment.owner, segment.round).size() || !is_new) {
      fail(ErrorCode::connection, "rank ", segment.rank, " sent a map that does not fit its shape");
    }
    sorted[segment.owner].push_back(std::move(segment));
  }
  return sorted;
}

// Sends each segment to its owner. If records travel whole, every aggregator that may own one gets them all.
ByPeer send_to_owners(const AggregatorGroup& group, const ByPeer& to_owners, bool whole) {
  std::vector<std::string> outgoing;
  for (const std::vector<Segment>& segments : to_owners) {
    outgoing.push_back(encode(segments));
  }
  if (whole) {
    outgoing.resize(owners_of_whole_records(group.size()), std::string(outgoing.front()));
    outgoing.resize(group.size());
  }
  ByPeer from_homes;
  const std::vector<std::string> incoming = group.all_to_all(outgoing);
  group.together([&] {
    for (const std::string& bytes : incoming) {
      from_homes.push_back(decode_map(bytes));
    }
  });
  return from_homes;
}

std::uint64_t count_ranks(const ByPeer& segments) {
  std::set<std::uint32_t> ranks;
  for (const std::vector<Segment>& of_peer : segments) {
    for (const Segment& segment : of_peer) {
      ranks.insert(segment.rank);
    }
  }
  return ranks.size();
}

// The greatest sum of `measure` over one rank's cells.
std::uint64_t most_of_a_rank(const std::vector<Segment>& segments,
                             std::uint64_t (*measure)(const Selection&)) {
  std::map<std::uint32_t, std::uint64_t> by_rank;
  std::uint64_t most = 0;
  for (const Segment& segment : segments) {
    by_rank[segment.rank] += measure(segment.cells);
    most = std::max(most, by_rank[segment.rank]);
  }
  return most;
}

Traffic measure(const AggregatorGroup& group, const Route::MapSegments& found, bool home_is_near) {
  std::array<std::uint64_t, 3> most{count_ranks(found.from_homes), count_ranks(found.to_owners),
                                    home_is_near ? 0U : 1U};
  std::array<std::uint64_t, 2> total{};
  for (std::uint32_t owner = 0; owner < group.size(); ++owner) {
    for (const Segment& segment : found.to_owners[owner]) {
      total[0] += segment.cells.size();
      total[1] += owner == group.rank() ? 0 : segment.cells.size();
    }
  }
  group.maximum(most);
  group.sum(total);
  return {.most_senders = most[0],
          .most_own_ranks = most[1],
          .elements = total[0],
          .elements_away = total[1],
          .homes_are_near = most[2] == 0};
}

Route::Kind choose_kind(const AggregatorGroup& group, const wire::Decompose& call,
                        const Route::MapSegments& found, bool home_is_near) {
  if (call.whole()) {
    return Route::Kind::whole;
  }
  const bool subset = enum_of<Rearranger>(call.rearranger()) == Rearranger::automatic
                          ? prefers_subset(measure(group, found, home_is_near))
                          : enum_of<Rearranger>(call.rearranger()) == Rearranger::subset;
  return subset ? Route::Kind::subset : Route::Kind::box;
}

}  // namespace

// Box moves each byte once. Subset is for when that takes too many connections, or would send most bytes
// over TCP that could reach their home through shared memory and go on by MPI.
bool prefers_subset(const Traffic& traffic) {
  return (traffic.most_senders > most_direct_senders && traffic.most_senders > 2 * traffic.most_own_ranks) ||
         (traffic.homes_are_near && traffic.elements_away > traffic.elements / 2);
}

RegisteredRoute register_map(const AggregatorGroup& group, const wire::Decompose& call,
                             const wire::JobLimits& job_limits, std::vector<Segment> segments,
                             bool home_is_near) {
  const Shape shape = wire::from_wire(call.shape());
  const Shares shares(shape, call.whole() ? 1 : group.size(),
                      round_elements(job_limits, enum_of<Rearranger>(call.rearranger())));
  if (call.whole() && shares.rounds() > 1) {
    fail(ErrorCode::connection, "an array of ", describe(shape), " is too large to travel whole");
  }
  const std::uint64_t most_elements =
      most_of_a_rank(segments, [](const Selection& cells) { return cells.size(); });
  const std::uint64_t most_span_cost = most_of_a_rank(segments, span_cost);
  Route::MapSegments found{.lowest_rank_wins = call.lowest_rank_wins()};
  group.together([&] { found.to_owners = by_owner(std::move(segments), shares); });
  found.from_homes = send_to_owners(group, found.to_owners, call.whole());
  const Route::Kind kind = choose_kind(group, call, found, home_is_near);

  const auto route = std::make_shared<Route>(shape, shares, group.rank(), std::move(found), kind);
  std::array<std::uint64_t, 2> peak = route->peak_elements();
  std::array most{peak[0], peak[1], most_elements, most_span_cost};
  group.maximum(most);
  peak = {most[0], most[1]};
  if (route->subset() && peak[0] * sizeof(double) > job_limits.reserved_bytes()) {
    const bool has_room_to_relay = shares.round_elements() <= job_limits.round_elements();
    if (group.rank() == 0 && has_room_to_relay) {
      log_warning(concat("the decomposition of ", describe(shape), " uses the box rearranger: with subset, ",
                         "one aggregator's ranks would bring it more than its budget allows"));
    }
    route->become_box();
    peak = route->peak_elements();
    group.maximum(peak);
  }
  route->settle(peak, group.agree(route->overlap()));
  return {.route = route, .most_rank_elements = most[2], .most_span_cost = most[3]};
}

}  // namespace millrace::server
