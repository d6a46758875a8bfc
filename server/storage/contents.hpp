// The values of a file, with fill wherever none was written.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "server/storage/backend.hpp"
#include "server/storage/ledger.hpp"
#include "server/storage/unshared_values.hpp"

namespace millrace::server {

// Keeps the ledger beside a backend, which must be open and defined for every call that may write. Those
// calls are collective. Where the backend needs that, they share its writes before values change their
// aggregator.
class Contents {
 public:
  // What the schema describes now counts as stored.
  Contents(const Team& team, Backend& backend, const proto::Schema& schema, std::uint64_t scratch_bytes);

  // The backend's define() succeeded. Filling stays within what it had then, so that a file which could not
  // grow can still be finished.
  void note_defined();

  // The variable was never written, and its fill value or its encoding changed.
  void reset(proto::VariableId variable) { ledger_.forget(variable); }

  void expect(const Ledger::Record& record);
  void write(std::span<const proto::VariableId> variables, std::span<const Extent> mine);
  void complete(const Ledger::Record& record);
  void put(proto::VariableId variable, Slabs slabs);

  // These two fill what is about to be read. They leave a torn record alone: its next round may be on the
  // way.
  void prepare_read(const Ledger::Record& record);
  void prepare_get(proto::VariableId variable, const Slabs& slabs);

  void fill_all();

  // Every aggregator has flushed the file, and dropped its cache of it.
  void note_shared();

 private:
  proto::Range elements_of(const Ledger::Record& record) const;
  proto::Range defined_elements(proto::VariableId variable) const;
  proto::Range reach_of(proto::VariableId variable, const Slabs& slabs) const;
  void add_gaps(proto::VariableId variable, proto::Range within, std::vector<Gap>& gaps) const;
  void fill(std::span<const Gap> gaps);
  void fill_within(proto::VariableId variable, proto::Range elements);
  bool is_unshared(proto::VariableId variable, proto::Range elements) const;
  void share_if(bool needed);

  const Team& team_;
  Backend& backend_;
  const proto::Schema& schema_;
  std::uint64_t scratch_bytes_;
  Ledger ledger_;
  UnsharedValues written_by_all_;
  UnsharedValues put_by_first_;
  std::size_t defined_variables_ = 0;
  std::vector<std::uint64_t> defined_lengths_;
};

}  // namespace millrace::server
