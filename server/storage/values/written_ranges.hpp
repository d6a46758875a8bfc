// Which elements of a file hold values, so that the others can be filled, late and once.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "proto/base/ids.hpp"
#include "proto/model/shape.hpp"
#include "proto/model/shares.hpp"

namespace millrace::server {

// A set of numbers, held as ranges that neither overlap nor touch.
class RangeSet {
 public:
  void insert(proto::Range range);
  std::vector<proto::Range> missing(proto::Range within) const;
  std::vector<proto::Range> within(proto::Range bounds) const;
  std::size_t ranges() const { return ends_.size(); }

 private:
  std::map<std::uint64_t, std::uint64_t> ends_;  // by their beginnings
};

// Elements of a variable, numbered in C order through all its records.
struct Gap {
  proto::VariableId variable{};
  proto::Range elements;
};

// From the first element of a slab to its last. The slab is not empty.
proto::Range hull_of(const proto::Shape& shape, const proto::Slab& slab);

// Visits the slab as runs of consecutive elements.
void for_each_run(const proto::Shape& shape, const proto::Slab& slab,
                  const std::function<void(proto::Range)>& visit);

// Those runs, unless there are more than `most`.
std::optional<std::vector<proto::Range>> runs_of(const proto::Shape& shape, const proto::Slab& slab,
                                                 std::uint64_t most);

// The same on every aggregator. A variable that is written in order costs one range.
class WrittenRanges {
 public:
  using Record = std::pair<proto::VariableId, std::uint64_t>;

  void note_stored(proto::VariableId variable, proto::Range elements);
  void forget(proto::VariableId variable);
  std::size_t ranges(proto::VariableId variable) const;

  std::vector<Gap> gaps(proto::VariableId variable, proto::Range within) const;

  // A record is expected from its preparation, torn from the first write that may reach it, and neither once
  // it is whole. So one that never gets any data keeps what it held.
  void expect(const Record& record) { expected_.insert(record); }
  void note_writing(proto::VariableId variable);
  void note_whole(const Record& record);
  const std::set<Record>& torn() const { return torn_; }

 private:
  std::vector<RangeSet> stored_;
  std::set<Record> expected_;
  std::set<Record> torn_;
};

}  // namespace millrace::server
