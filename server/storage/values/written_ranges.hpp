// Tracks which elements of a file hold values, so that the others can be filled as late as possible, and
// once.
#pragma once

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "proto/model/schema.hpp"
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

// Every aggregator holds the same ranges. A variable that is written in order costs one range.
class WrittenRanges {
 public:
  explicit WrittenRanges(const proto::Schema& schema) : schema_(schema) {}

  // Call this once the file holds the schema's definitions. Filling stays within the variables and lengths of
  // that moment, so that a file which could not grow can still be finished.
  void note_defined();
  std::size_t defined_variables() const { return stored_.size(); }
  proto::Range defined_elements(proto::VariableId variable) const;

  void note_all_stored();  // all that the schema describes
  void note_stored(proto::VariableId variable, proto::Range elements);
  void forget(proto::VariableId variable);

  // How many more ranges the variable may have. A put or a region that needs more has its surroundings filled
  // first instead.
  std::uint64_t room(proto::VariableId variable) const;

  // Torn ranges are no gaps: their next round may be on its way.
  std::vector<Gap> gaps(proto::VariableId variable, proto::Range within) const;

  // A range is "expected" once its write is prepared, "torn" from the first write to its variable, and stored
  // once it is whole. Only torn ranges are filled again, so one that never gets any data keeps its old
  // values.
  void expect(proto::VariableId variable, proto::Range elements) {
    expected_[{variable, elements.begin}] = elements.end;
  }
  void note_writing(proto::VariableId variable);
  void note_whole(proto::VariableId variable, proto::Range within);  // all that are expected or torn there
  std::vector<Gap> torn() const;

 private:
  using Ranges = std::map<std::pair<proto::VariableId, std::uint64_t>, std::uint64_t>;  // their ends

  const proto::Schema& schema_;
  std::vector<std::uint64_t> defined_lengths_;  // by dimension
  std::vector<RangeSet> stored_;                // by variable
  Ranges expected_;
  Ranges torn_;
};

}  // namespace millrace::server
