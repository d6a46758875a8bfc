// Learns the order in which a model reads a file's records, and says which are likely to come next.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "proto/model/schema.hpp"

namespace millrace::client {

using proto::RecordId;

// Predictions depend on the reads alone, so all ranks make the same ones. They follow a model that goes
// through the variables of a record or the records of a variable, forwards or backwards, or in any order that
// it repeats. For any other model, the unread records are offered, small ones first, because those save the
// most waiting for each byte of cache.
class ReadOrder {
 public:
  explicit ReadOrder(const proto::Schema& schema);

  void note(RecordId read);

  // Says whether the indices of the variable's first dimension count as its records. At first, they do if it
  // is unlimited.
  void set_records(const proto::Schema& schema, proto::VariableId variable, bool has_records);

  // Only readable variables are foreseen. At first, none is.
  void set_readable(proto::VariableId variable, bool readable);

  bool is_regular() const { return mispredictions_ < 2; }

  // Offers records, the likeliest first, until `accept` refuses one or none is left. `accept` may make a
  // variable unreadable.
  void foresee(const std::function<bool(RecordId)>& accept);

 private:
  // While a variable without records is read, `record` is the one that the model has got to.
  struct Place {
    std::int64_t variable = 0;
    std::int64_t record = 0;

    bool operator==(const Place&) const = default;
  };

  struct Variable {
    std::int64_t records = 1;
    bool has_records = false;
    bool small = false;
    bool readable = false;
    std::optional<Place> step;   // to the next read: its variable, and the change of record
    std::vector<bool> was_read;  // by record
  };

  // A pass over the variables of some records, once for the small ones and once for the others.
  struct Sweep {
    std::int64_t first_record = -1;
    std::uint64_t next = 0;
  };

  bool has_records(std::int64_t variable) const { return variables_[variable].has_records; }
  std::optional<RecordId> record_at(Place place) const;
  std::optional<Place> after(Place place) const;
  std::optional<Place> next_variable(Place place, bool wrap) const;
  void learn(Place from, Place to);
  void follow_order(Place last, const std::function<bool(RecordId)>& accept) const;
  void sweep(Sweep& sweep, std::uint64_t records, const std::function<bool(RecordId)>& accept);

  std::vector<Variable> variables_;
  std::uint64_t most_records_ = 1;
  std::optional<Place> last_;
  std::int64_t variable_step_ = 1;  // 1 or -1

  // For a model that goes through the records of a variable.
  std::int64_t record_step_ = 0;  // 0 if the model does not
  std::int64_t first_record_ = 0;
  std::optional<std::int64_t> last_record_;

  std::uint32_t mispredictions_ = 0;    // wrong predictions in a row
  std::uint32_t since_new_record_ = 3;  // reads since the record number last changed
  Sweep of_record_;
  Sweep of_file_;
};

}  // namespace millrace::client
