#include "server/storage/hdf5/dataset_pool.hpp"

namespace millrace::server::hdf5 {

Handle& DatasetPool::use(const File* file, std::size_t variable) {
  const Key key{file, variable};
  if (const auto found = places_.find(key); found != places_.end()) {
    entries_.splice(entries_.begin(), entries_, found->second);
    return entries_.front().second;
  }
  if (entries_.size() == capacity_) {
    places_.erase(entries_.back().first);
    entries_.pop_back();
  }
  entries_.emplace_front(key, Handle());
  places_.emplace(key, entries_.begin());
  return entries_.front().second;
}

void DatasetPool::close(const File* file) {
  auto place = places_.lower_bound({file, 0});
  while (place != places_.end() && place->first.first == file) {
    entries_.erase(place->second);
    place = places_.erase(place);
  }
}

void DatasetPool::forget(const File* file) {
  for (auto& [key, handle] : entries_) {
    if (key.first == file) {
      handle.release();
    }
  }
  close(file);
}

}  // namespace millrace::server::hdf5
