// Tracks which elements of a file hold values, so that the others can be filled as late as possible, and
// once.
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
  std::map<std::uint64_t, std::uint64_t> ends_;  // the end of each range, by its beginning
};

// Elements of a variable, numbered in C order through all its records.
struct Gap {
  proto::VariableId variable{};
  proto::Range elements;
};

// The range from the first element of a slab to its last. The slab must not be empty.
proto::Range hull_of(const proto::Shape& shape, const proto::Slab& slab);

// Visits the slab as runs of consecutive elements.
void for_each_run(const proto::Shape& shape, const proto::Slab& slab,
                  const std::function<void(proto::Range)>& visit);

// The slab's runs, or nothing if there are more than `most`.
std::optional<std::vector<proto::Range>> runs_of(const proto::Shape& shape, const proto::Slab& slab,
                                                 std::uint64_t most);

// Every aggregator holds the same ranges. A variable that is written in order costs one range.
class WrittenRanges {
 public:
  using Record = std::pair<proto::VariableId, std::uint64_t>;

  void note_stored(proto::VariableId variable, proto::Range elements);
  void forget(proto::VariableId variable);
  std::size_t ranges(proto::VariableId variable) const;

  std::vector<Gap> gaps(proto::VariableId variable, proto::Range within) const;

  // A record is "expected" once its write is prepared, "torn" from the first write to its variable, and
  // neither once it is whole. Only torn records are filled again, so a record that never gets any data
  // keeps its old values.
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
