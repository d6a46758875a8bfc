#include "server/storage/hdf5/file/dataset_pool.hpp"

namespace millrace::server::hdf5 {
namespace {

// In a full pool, one newly opened dataset in this many stays, so that unused ones are closed in the end.
constexpr std::size_t evictions_per_admission = 16;

}  // namespace

Handle& DatasetPool::use(const File* file, std::size_t variable) {
  const Key key{file, variable};
  const bool repeated = std::exchange(latest_, key) == key;
  if (const auto found = places_.find(key); found != places_.end()) {
    if (!repeated) {
      entries_.splice(entries_.begin(), entries_, found->second);
    }
    return found->second->second;
  }
  bool admitted = true;
  if (entries_.size() == capacity_) {
    places_.erase(entries_.back().first);
    entries_.pop_back();
    ++evictions_;
    admitted = evictions_ % evictions_per_admission == 0;
  }
  const auto entry = entries_.emplace(admitted ? entries_.begin() : entries_.end(), key, Handle());
  places_.emplace(key, entry);
  return entry->second;
}

void DatasetPool::close(const File* file) {
  auto place = places_.lower_bound({file, 0});
  while (place != places_.end() && place->first.first == file) {
    entries_.erase(place->second);
    place = places_.erase(place);
  }
}

}  // namespace millrace::server::hdf5
