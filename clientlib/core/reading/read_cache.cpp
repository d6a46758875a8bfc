#include "clientlib/core/reading/read_cache.hpp"

#include <algorithm>

namespace millrace::client {

void ReadCache::add(const std::shared_ptr<Fetch>& fetch, proto::RecordId record, std::uint64_t cost) {
  entries_[{.file = fetch->file, .decomposition = fetch->decomposition, .record = record}] = {
      .fetch = fetch, .place = fetch->records.size()};
  fetch->records.push_back(record);
  fetch->cost += cost;
  fetch->wanted = clock_++;
  used_ += cost;
  if (fetch->unread == 0) {
    fetches_.insert(fetch);
  }
  ++fetch->unread;
}

bool ReadCache::want(const Key& key) {
  const auto entry = entries_.find(key);
  if (entry != entries_.end()) {
    entry->second.fetch->wanted = clock_++;
  }
  return entry != entries_.end();
}

std::optional<ReadCache::Entry> ReadCache::take(const Key& key) {
  auto node = entries_.extract(key);
  if (node.empty()) {
    return std::nullopt;
  }
  const std::shared_ptr<Fetch>& fetch = node.mapped().fetch;
  --fetch->unread;
  if (fetch->unread == 0) {
    used_ -= fetch->cost;
    fetches_.erase(fetch);
  }
  return std::move(node.mapped());
}

// Calls `unwanted` for each fetch, the least recently wanted first, and drops those for which it returns
// true.
template <class Predicate>
std::vector<std::uint64_t> ReadCache::drop_if(Predicate unwanted) {
  std::vector oldest_first(fetches_.begin(), fetches_.end());
  std::ranges::sort(oldest_first, {}, &Fetch::wanted);
  std::vector<std::uint64_t> calls;
  for (const std::shared_ptr<Fetch>& fetch : oldest_first) {
    if (!unwanted(*fetch)) {
      continue;
    }
    for (const proto::RecordId record : fetch->records) {
      const Key key{.file = fetch->file, .decomposition = fetch->decomposition, .record = record};
      if (const auto entry = entries_.find(key); entry != entries_.end() && entry->second.fetch == fetch) {
        take(key);
      }
    }
    if (!fetch->arrived) {
      calls.push_back(fetch->call);
    }
  }
  return calls;
}

// Frees at least a quarter of the budget if it can, so that it seldom has to run.
std::vector<std::uint64_t> ReadCache::make_room(std::uint64_t cost, std::uint64_t since) {
  if (has_room(cost) || reserved_ + cost > budget_) {
    return {};
  }
  return drop_if(
      [&](const Fetch& fetch) { return fetch.wanted < since && !has_room(std::max(cost, budget_ / 4)); });
}

std::vector<std::uint64_t> ReadCache::drop(proto::FileId file) {
  return drop_if([&](const Fetch& fetch) { return fetch.file == file; });
}

std::vector<std::uint64_t> ReadCache::drop(proto::DecompositionId decomposition) {
  return drop_if([&](const Fetch& fetch) { return fetch.decomposition == decomposition; });
}

void ReadCache::drop_all() {
  drop_if([](const Fetch&) { return true; });
}

bool ReadCache::reserve(std::uint64_t bytes) {
  if (reserved_ + bytes > budget_ / 4 || !has_room(bytes)) {
    return false;
  }
  reserved_ += bytes;
  used_ += bytes;
  return true;
}

void ReadCache::release(std::uint64_t bytes) {
  reserved_ -= bytes;
  used_ -= bytes;
}

}  // namespace millrace::client
