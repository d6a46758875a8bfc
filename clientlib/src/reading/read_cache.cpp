#include "clientlib/src/reading/read_cache.hpp"

namespace millrace::client {

void ReadCache::add(const Key& key, std::uint64_t call, Type read_as, std::uint64_t cost) {
  entries_[key] = {call, read_as, cost, clock_};
  by_time_[clock_++] = key;
  used_ += cost;
}

bool ReadCache::want(const Key& key) {
  const auto entry = entries_.find(key);
  if (entry == entries_.end()) {
    return false;
  }
  auto node = by_time_.extract(entry->second.wanted);
  node.key() = entry->second.wanted = clock_++;
  by_time_.insert(by_time_.end(), std::move(node));
  return true;
}

std::optional<ReadCache::Entry> ReadCache::take(const Key& key) {
  const auto node = entries_.extract(key);
  if (node.empty()) {
    return std::nullopt;
  }
  by_time_.erase(node.mapped().wanted);
  used_ -= node.mapped().cost;
  return node.mapped();
}

std::vector<std::uint64_t> ReadCache::make_room(std::uint64_t cost, std::uint64_t since) {
  std::vector<std::uint64_t> calls;
  while (reserved_ + cost <= budget_ && !has_room(cost) && !by_time_.empty() &&
         by_time_.begin()->first < since) {
    calls.push_back(take(Key(by_time_.begin()->second))->call);
  }
  return calls;
}

template <class Predicate>
std::vector<std::uint64_t> ReadCache::drop_if(Predicate unwanted) {
  std::vector<std::uint64_t> calls;
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    if (const Key key = entry++->first; unwanted(key)) {
      calls.push_back(take(key)->call);
    }
  }
  return calls;
}

std::vector<std::uint64_t> ReadCache::drop(proto::FileId file) {
  return drop_if([&](const Key& key) { return key.file == file; });
}

std::vector<std::uint64_t> ReadCache::drop(proto::DecompositionId decomposition) {
  return drop_if([&](const Key& key) { return key.decomposition == decomposition; });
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
