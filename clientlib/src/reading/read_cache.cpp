#include "clientlib/src/reading/read_cache.hpp"

namespace millrace::client {

bool ReadCache::is_current(const std::pair<std::uint64_t, Key>& wish) const {
  const auto entry = entries_.find(wish.second);
  return entry != entries_.end() && entry->second.wanted == wish.first;
}

void ReadCache::note_wanted(const Key& key, Entry& entry) {
  entry.wanted = clock_++;
  wishes_.emplace_back(entry.wanted, key);
  if (wishes_.size() > 4 * entries_.size() + 4096) {
    std::erase_if(wishes_, [this](const auto& wish) { return !is_current(wish); });
  }
}

void ReadCache::add(const Key& key, std::uint64_t call, Type read_as, std::uint64_t cost) {
  note_wanted(key, entries_[key] = {call, read_as, cost});
  used_ += cost;
}

bool ReadCache::want(const Key& key) {
  const auto entry = entries_.find(key);
  if (entry != entries_.end()) {
    note_wanted(key, entry->second);
  }
  return entry != entries_.end();
}

std::optional<ReadCache::Entry> ReadCache::take(const Key& key) {
  const auto node = entries_.extract(key);
  if (node.empty()) {
    return std::nullopt;
  }
  used_ -= node.mapped().cost;
  return node.mapped();
}

std::vector<std::uint64_t> ReadCache::make_room(std::uint64_t cost, std::uint64_t since) {
  std::vector<std::uint64_t> calls;
  for (; reserved_ + cost <= budget_ && !has_room(cost) && !wishes_.empty() && wishes_.front().first < since;
       wishes_.pop_front()) {
    if (is_current(wishes_.front())) {
      calls.push_back(take(wishes_.front().second)->call);
    }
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
