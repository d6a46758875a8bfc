// The records that a job has asked for ahead of its reads.
#pragma once

#include <memory>
#include <memory_resource>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "clientlib/core/connection/open_reads.hpp"

namespace millrace::client {

// Records that one call reads ahead. They arrive together, and keep their room until the last is read.
struct Fetch {
  proto::FileId file{};
  proto::DecompositionId decomposition{};
  Type read_as{};  // the type for which the server checks the range of their values
  std::vector<proto::RecordId> records;
  std::uint64_t call = 0;

  // These are set once the model has waited for the records.
  bool arrived = false;
  std::optional<Error> failure;
  std::vector<OpenReads::Reply> replies;

  // These are kept by ReadCache.
  std::uint64_t cost = 0;
  std::uint64_t wanted = 0;  // ReadCache::clock() when one of the records was last wanted
  std::size_t unread = 0;
};

// The cache holds the same records on every rank: a record's cost is its size on the rank that holds most of
// it, and the budget comes from the rank with the least staging.
class ReadCache {
 public:
  struct Key {
    proto::FileId file{};
    proto::DecompositionId decomposition{};
    proto::RecordId record;

    bool operator==(const Key&) const = default;
  };

  struct Entry {
    std::shared_ptr<Fetch> fetch;
    std::size_t place = 0;  // among its records
  };

  void set_budget(std::uint64_t budget) { budget_ = budget; }
  std::uint64_t budget() const { return budget_; }
  bool has_room(std::uint64_t cost) const { return used_ + cost <= budget_; }

  // Rises whenever a record is added or wanted again.
  std::uint64_t clock() const { return clock_; }

  void add(const std::shared_ptr<Fetch>& fetch, proto::RecordId record, std::uint64_t cost);
  bool want(const Key& key);  // marks the record as recently wanted; false if it is not cached
  std::optional<Entry> take(const Key& key);

  // These return the call numbers of the dropped fetches that had not arrived. make_room() drops the least
  // recently wanted first, and none that was wanted at or after the clock value `since`.
  std::vector<std::uint64_t> make_room(std::uint64_t cost, std::uint64_t since);
  std::vector<std::uint64_t> drop(proto::FileId file);
  std::vector<std::uint64_t> drop(proto::DecompositionId decomposition);
  void drop_all();

  // For the values of whole variables, which may take a quarter of the budget. False if they do not fit.
  bool reserve(std::uint64_t bytes);
  void release(std::uint64_t bytes);

 private:
  struct Hash {
    std::size_t operator()(const Key& key) const noexcept {
      return ((index_of(key.file) * 8191 + index_of(key.decomposition)) * 8191 + key.record.record) * 8191 +
             index_of(key.record.variable);
    }
  };

  template <class Predicate>
  std::vector<std::uint64_t> drop_if(Predicate unwanted);

  std::pmr::unsynchronized_pool_resource nodes_;
  std::pmr::unordered_map<Key, Entry, Hash> entries_{&nodes_};
  std::unordered_set<std::shared_ptr<Fetch>> fetches_;  // that have an unread record
  std::uint64_t budget_ = 0;
  std::uint64_t used_ = 0;
  std::uint64_t reserved_ = 0;
  std::uint64_t clock_ = 0;
};

}  // namespace millrace::client
