// What a job has asked for before the model reads it: records, and the whole values of small variables.
#pragma once

#include <functional>
#include <list>
#include <memory_resource>
#include <unordered_map>

#include "clientlib/core/connection/open_reads.hpp"

namespace millrace::client {

// The cache holds the same on every rank: a record's cost is its size on the rank that holds most of it, and
// the budget comes from the rank with the least staging.
class ReadCache {
 public:
  struct Key {
    proto::FileId file{};
    proto::DecompositionId decomposition{};
    proto::RecordId record;

    bool operator==(const Key&) const = default;
  };

  // The records of one call. They arrive together, and keep their room until the last is read, or until
  // compact().
  struct Bundle {
    wire::Transfer call;
    std::shared_ptr<const ReadResult> result;  // null until the call is made
    std::uint64_t record_cost = 0;
    std::size_t unread = 0;
    std::uint64_t plan = 0;  // the last one that wanted any of the records
  };
  using BundleRef = std::list<Bundle>::iterator;

  struct Record {
    std::shared_ptr<const ReadResult> result;
    std::size_t place = 0;          // among the records of its call
    Type read_as{};                 // the type for which the server checks the range of its values
    std::optional<BundleRef> rest;  // its bundle, if that has unread records
  };

  void set_budget(std::uint64_t budget) { budget_ = budget; }
  std::uint64_t budget() const { return budget_; }
  bool has_room(std::uint64_t cost) const { return used_ + cost <= budget_; }

  // A plan is one round of choosing records. make_room() drops those that were wanted longest ago, and none
  // that the present plan has added or wanted.
  void begin_plan() { ++plan_; }
  void make_room(std::uint64_t cost);
  bool want(const Key& key);  // false if the record is not here
  BundleRef add(wire::Transfer call, std::uint64_t record_cost);
  void extend(BundleRef bundle, proto::RecordId record);

  std::optional<Record> take(const Key& key);

  // If room is short and a tenth of the bundle has been read, moves its other records into less. Its result
  // must be over.
  void compact(BundleRef bundle, const std::function<proto::Arena::Buffer(std::size_t bytes)>& allocate);

  // Whole variables stay until their file is dropped, and may take a quarter of the budget.
  bool can_keep(std::uint64_t bytes) const { return kept_bytes_ + bytes <= budget_ / 4 && has_room(bytes); }
  void keep(proto::FileId file, proto::VariableId variable, std::string_view values);
  const std::string* kept(proto::FileId file, proto::VariableId variable) const;  // or null

  void drop(proto::FileId file);
  void drop(proto::DecompositionId decomposition);
  void drop_all();  // that has room in staging

 private:
  struct Hash {
    std::size_t operator()(const Key& key) const noexcept {
      return ((index_of(key.file) * 8191 + index_of(key.decomposition)) * 8191 + key.record.record) * 8191 +
             index_of(key.record.variable);
    }
  };
  struct Entry {
    BundleRef bundle;
    std::size_t place = 0;
  };

  void note_wanted(BundleRef bundle);
  void enter_last_record(BundleRef bundle);
  BundleRef erase(BundleRef bundle);

  std::list<Bundle> bundles_;  // the one that was wanted longest ago first
  std::pmr::unsynchronized_pool_resource nodes_;
  std::pmr::unordered_map<Key, Entry, Hash> unread_{&nodes_};
  std::map<proto::FileId, std::map<proto::VariableId, std::string>> kept_;
  std::uint64_t budget_ = 0;
  std::uint64_t used_ = 0;  // by bundles and kept variables
  std::uint64_t kept_bytes_ = 0;
  std::uint64_t plan_ = 0;
};

}  // namespace millrace::client
