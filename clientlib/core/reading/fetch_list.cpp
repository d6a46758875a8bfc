#include "clientlib/core/reading/fetch_list.hpp"

#include <algorithm>

#include "clientlib/core/transfers.hpp"
#include "proto/base/limits.hpp"

namespace millrace::detail {

using client::MessagingThread;
using client::Outbox;

std::uint64_t cost_of(DecompositionState& map, Type type) {
  constexpr std::uint64_t entry_bytes = 64;
  if (!map.most_rank_elements) {
    map.job->messaging_thread().wait([&](const Outbox& outbox) {
      map.most_rank_elements = outbox.most_rank_elements(map.id);
      return map.most_rank_elements.has_value();
    });
  }
  return *map.most_rank_elements * size_of(type) + entry_bytes;
}

bool is_read_by_records(const proto::Schema& schema, proto::VariableId variable,
                        const DecompositionState& map) {
  return schema.has_records(variable) || map.shares.elements() < proto::element_count(schema.shape(variable));
}

// If the staging has no room although no write occupies it, a piece is requested without room, and its values
// come through the socket.
std::uint64_t request_all(const proto::Transfer& read, const DecompositionState& map) {
  const Outbox::Stamp stamp = map.job->call(read);
  MessagingThread& messaging_thread = map.job->messaging_thread();
  for (const client::LocalSegment& each : map.segments) {
    messaging_thread.wait(
        [&](Outbox& outbox) {
          proto::Arena::Buffer room = messaging_thread.staging().try_cache_room(
              bytes_of(each.segment, read), owner_of(read, map, each.segment));
          if (!room && outbox.pieces().holds_values()) {
            outbox.note_staging_full();
            return false;
          }
          outbox.stage(piece_of(read, stamp, map, each.segment, std::move(room)));
          return true;
        },
        MessagingThread::Awaited::staging);
  }
  return stamp.call;
}

// A call has to fit one piece on each rank and one round on its aggregator, and should be a small part of the
// cache, because it stays there until its last record is read.
std::uint64_t FetchList::most_records(DecompositionState& map, Type type) const {
  constexpr std::uint64_t most_file_bytes = 1U << 20;
  JobState& job = *file_.job;
  const std::uint64_t cost = cost_of(map, type);
  const std::uint64_t elements =
      std::max({map.shares.elements(), *map.most_rank_elements * job.settings.size, std::uint64_t{1}});
  const std::uint64_t fitting =
      std::min({proto::limits::records_per_read, proto::limits::piece_bytes / cost,
                job.read_cache.budget() / (in_order_ ? 8 : 512) / cost,
                job.messaging_thread().job_limits().round_elements / elements,
                most_file_bytes / std::max<std::uint64_t>(1, map.shares.elements() * size_of(type))});
  return map.whole ? std::max<std::uint64_t>(1, fitting) : 1;
}

void FetchList::add(proto::RecordId record, DecompositionState& map, Type read_as) {
  const Type type = file_.schema[record.variable].type;
  auto open = std::ranges::find_if(open_, [&](std::size_t index) {
    const Planned& each = planned_[index];
    return each.map == &map && each.type == type && each.fetch->read_as == read_as;
  });
  if (open == open_.end()) {
    open = open_.insert(open_.end(), planned_.size());
    planned_.push_back({.fetch = std::make_shared<client::Fetch>(
                            client::Fetch{.file = file_.id, .decomposition = map.id, .read_as = read_as}),
                        .map = &map,
                        .type = type,
                        .most_records = most_records(map, type)});
  }
  const Planned& planned = planned_[*open];
  file_.job->read_cache.add(planned.fetch, record, cost_of(map, type));
  if (planned.fetch->records.size() == planned.most_records) {
    open_.erase(open);
  }
}

void FetchList::send() {
  JobState& job = *file_.job;
  for (const auto& [fetch, map, type, most_records] : planned_) {
    const auto [variable, record] = fetch->records.front();
    proto::Transfer read =
        transfer_of(file_, variable, *map,
                    is_read_by_records(file_.schema, variable, *map) ? std::optional(record) : std::nullopt,
                    fetch->read_as);
    read.ahead = true;
    read.further.assign(fetch->records.begin() + 1, fetch->records.end());
    if (map->whole) {
      read.owner = job.fetches % proto::owners_of_whole_records(job.aggregators);
      ++job.fetches;
    }
    fetch->call = request_all(read, *map);
  }
  if (!planned_.empty()) {
    job.messaging_thread().post(MessagingThread::Urgency::now, [](Outbox&) {});
  }
}

}  // namespace millrace::detail
