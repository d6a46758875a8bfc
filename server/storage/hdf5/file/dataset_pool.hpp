// The bounded set of datasets that one aggregator has open, over all files.
#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <utility>

#include "server/storage/hdf5/library/handle.hpp"

namespace millrace::server::hdf5 {

class File;

// A model goes through its variables in turn. If they outnumber the pool, closing the least recently used
// dataset would close each just before it is needed. So in a full pool, most newly opened datasets are the
// next to be closed unless they are used again, and the others stay open from record to record.
class DatasetPool {
 public:
  explicit DatasetPool(std::size_t capacity) : capacity_(capacity == 0 ? 1 : capacity) {}

  // The handle of the variable's dataset, or an empty one for the caller to fill. The reference is valid
  // until the next call.
  Handle& use(const File* file, std::size_t variable);

  void close(const File* file);

 private:
  using Key = std::pair<const File*, std::size_t>;
  using Entries = std::list<std::pair<Key, Handle>>;

  std::size_t capacity_;
  Entries entries_;  // the last is closed next
  std::map<Key, Entries::iterator> places_;
  Key latest_;
  std::size_t evictions_ = 0;
};

}  // namespace millrace::server::hdf5
