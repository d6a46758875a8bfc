// The bounded set of open datasets, over all files.
#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <utility>

#include "server/storage/hdf5/handle.hpp"

namespace millrace::server::hdf5 {

class File;

// Closing a dataset of a shared file is collective. So every aggregator makes the same calls here, also for
// datasets that it will not open, and all evict alike.
class DatasetPool {
 public:
  explicit DatasetPool(std::size_t capacity) : capacity_(capacity == 0 ? 1 : capacity) {}

  // The variable's place, which is empty if it is new. At the bound, closes the least recently used.
  Handle& use(const File* file, std::size_t variable);

  void close(const File* file);
  void forget(const File* file);  // leaves them open for good

 private:
  using Key = std::pair<const File*, std::size_t>;
  using Entries = std::list<std::pair<Key, Handle>>;

  std::size_t capacity_;
  Entries entries_;  // the most recently used first
  std::map<Key, Entries::iterator> places_;
};

}  // namespace millrace::server::hdf5
