#include "clientlib/core/reading/read_cache.hpp"

#include <algorithm>
#include <cstring>

namespace millrace::client {
namespace {

ReadCache::Key key_of(const wire::Transfer& call, std::size_t place) {
  return {.file = proto::FileId{call.file()},
          .decomposition = proto::DecompositionId{call.decomposition()},
          .record = proto::record_at(call, place)};
}

void add_further(wire::Transfer& call, proto::RecordId record) {
  call.add_further(index_of(record.variable));
  call.add_further(record.record);
}

// A copy that has only those of the result's `records` that are at `places`.
std::shared_ptr<const ReadResult> part_of(const ReadResult& result, std::size_t records,
                                          std::span<const std::size_t> places,
                                          const std::function<proto::Arena::Buffer(std::size_t)>& allocate) {
  const auto part = std::make_shared<ReadResult>(ReadResult{.failure = result.failure, .over = true});
  for (const ReadResult::Reply& reply : result.replies) {
    const std::size_t bytes = reply.values.view.size() / records;
    const proto::Arena::Buffer room = allocate(bytes * places.size());
    for (std::size_t i = 0; bytes > 0 && i < places.size(); ++i) {
      std::memcpy(room.get() + i * bytes, &reply.values.view[places[i] * bytes], bytes);
    }
    part->replies.push_back(
        {.segment = reply.segment, .values = {.view = {room.get(), bytes * places.size()}}, .room = room});
  }
  return part;
}

}  // namespace

void ReadCache::note_wanted(BundleRef bundle) {
  bundle->plan = plan_;
  bundles_.splice(bundles_.end(), bundles_, bundle);
}

bool ReadCache::want(const Key& key) {
  const auto entry = unread_.find(key);
  if (entry != unread_.end()) {
    note_wanted(entry->second.bundle);
  }
  return entry != unread_.end();
}

void ReadCache::enter_last_record(BundleRef bundle) {
  const std::size_t place = proto::records_in(bundle->call) - 1;
  unread_[key_of(bundle->call, place)] = {.bundle = bundle, .place = place};
  ++bundle->unread;
  used_ += bundle->record_cost;
  note_wanted(bundle);
}

ReadCache::BundleRef ReadCache::add(wire::Transfer call, std::uint64_t record_cost) {
  const auto bundle = bundles_.insert(bundles_.end(), {.call = std::move(call), .record_cost = record_cost});
  enter_last_record(bundle);
  return bundle;
}

void ReadCache::extend(BundleRef bundle, proto::RecordId record) {
  add_further(bundle->call, record);
  enter_last_record(bundle);
}

std::optional<ReadCache::Record> ReadCache::take(const Key& key) {
  const auto entry = unread_.extract(key);
  if (entry.empty()) {
    return std::nullopt;
  }
  const auto [bundle, place] = entry.mapped();
  Record record{.result = bundle->result, .place = place, .read_as = proto::read_type(bundle->call)};
  --bundle->unread;
  if (bundle->unread == 0) {
    erase(bundle);
  } else {
    record.rest = bundle;
  }
  return record;
}

void ReadCache::compact(BundleRef bundle, const std::function<proto::Arena::Buffer(std::size_t)>& allocate) {
  const std::size_t records = proto::records_in(bundle->call);
  if (has_room(budget_ / 2) || bundle->unread > records - proto::divide_up(records, 10)) {
    return;
  }
  const wire::Transfer before = bundle->call;
  std::vector<std::size_t> places;
  bundle->call.clear_further();
  for (std::size_t place = 0; place < records; ++place) {
    const Key key = key_of(before, place);
    const auto entry = unread_.find(key);
    if (entry == unread_.end() || entry->second.bundle != bundle) {
      continue;
    }
    if (places.empty()) {
      bundle->call.set_variable(index_of(key.record.variable));
      bundle->call.set_record(key.record.record);
    } else {
      add_further(bundle->call, key.record);
    }
    entry->second.place = places.size();
    places.push_back(place);
  }
  bundle->result = part_of(*bundle->result, records, places, allocate);
  used_ -= bundle->record_cost * (records - places.size());
}

// A record that has been read may be here again, in a later bundle.
ReadCache::BundleRef ReadCache::erase(BundleRef bundle) {
  for (std::size_t place = 0; bundle->unread > 0 && place < proto::records_in(bundle->call); ++place) {
    const auto entry = unread_.find(key_of(bundle->call, place));
    if (entry != unread_.end() && entry->second.bundle == bundle) {
      unread_.erase(entry);
    }
  }
  used_ -= bundle->record_cost * proto::records_in(bundle->call);
  return bundles_.erase(bundle);
}

// Frees a quarter of the budget if it can, so that the next records are asked for together.
void ReadCache::make_room(std::uint64_t cost) {
  if (has_room(cost) || kept_bytes_ + cost > budget_) {
    return;
  }
  while (!bundles_.empty() && bundles_.front().plan < plan_ && !has_room(std::max(cost, budget_ / 4))) {
    erase(bundles_.begin());
  }
}

void ReadCache::keep(proto::FileId file, proto::VariableId variable, std::string_view values) {
  kept_[file][variable] = values;
  kept_bytes_ += values.size();
  used_ += values.size();
}

const std::string* ReadCache::kept(proto::FileId file, proto::VariableId variable) const {
  const auto of_file = kept_.find(file);
  return of_file != kept_.end() && of_file->second.contains(variable) ? &of_file->second.at(variable)
                                                                      : nullptr;
}

void ReadCache::drop(proto::FileId file) {
  for (auto bundle = bundles_.begin(); bundle != bundles_.end();) {
    bundle = bundle->call.file() == index_of(file) ? erase(bundle) : std::next(bundle);
  }
  for (const auto& [variable, values] : kept_[file]) {
    kept_bytes_ -= values.size();
    used_ -= values.size();
  }
  kept_.erase(file);
}

void ReadCache::drop(proto::DecompositionId decomposition) {
  for (auto bundle = bundles_.begin(); bundle != bundles_.end();) {
    bundle = bundle->call.decomposition() == index_of(decomposition) ? erase(bundle) : std::next(bundle);
  }
}

void ReadCache::drop_all() {
  while (!bundles_.empty()) {
    erase(bundles_.begin());
  }
}

}  // namespace millrace::client
