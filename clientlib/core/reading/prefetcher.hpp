// Asks for the records of one file before the model reads them: those that prefetch() names, and with the
// option read_ahead those that it guesses.
#pragma once

#include <map>
#include <memory>

#include "clientlib/core/reading/read_order.hpp"
#include "proto/wire/calls.hpp"

namespace millrace::detail {

struct DecompositionState;
struct FileState;

inline bool has_numbers(const proto::Variable& variable) {
  return variable.unsupported.empty() && variable.type != Type::string;
}

// Every rank makes the same decisions, from the collective calls and their outcomes alone, and so asks for
// the same records at the same place among its calls. The file is open for reading only.
class Prefetcher {
 public:
  using Map = std::shared_ptr<DecompositionState>;

  explicit Prefetcher(FileState& file);
  Prefetcher(const Prefetcher&) = delete;
  Prefetcher& operator=(const Prefetcher&) = delete;

  void prefetch(const Map& map, std::optional<std::uint64_t> record);

  // Notes a read that the model has made, and requests the records that are likely to follow. `foreseen` says
  // whether the cache served the read.
  void note_read(const wire::Transfer& read, const Map& map, bool foreseen);

  // The two halves of note_read(). Reads of a resident file are noted at once, and guessed from later.
  void note_read_without_guessing(const wire::Transfer& read, const Map& map, bool foreseen);
  void guess_now();

  // Whether the staging can hold all of a read that was not foreseen, and the guesses that follow from it.
  bool can_guess_during(const wire::Transfer& read, DecompositionState& map) const;

  bool is_guessing() const;
  bool has_ample_room() const;  // so that guesses can stay well ahead of the model
  bool is_in_order() const { return order_.is_regular(); }
  bool expects_reads_of(proto::VariableId variable) const;

  // Drops all that was fetched, and fetches no more.
  void stop();

 private:
  // How a variable is read.
  struct Use {
    Map map;
    Type read_as{};
    std::uint64_t file_bytes = 0;  // bytes of the file that are read for one record
  };
  using Kind = std::pair<std::vector<proto::DimensionId>, Type>;

  void learn(const wire::Transfer& read, const Map& map);
  void set_use(proto::VariableId id, const Map& map, Type read_as);
  void guess(bool may_drop);

  FileState& file_;
  bool stopped_ = false;
  bool has_hit_ = false;  // a guess has come true while the file was resident
  client::ReadOrder order_;
  std::vector<Use> uses_;  // by variable: as it was last read, or else as others of its kind were
  std::vector<bool> was_read_;
  // The variables, grouped by their dimensions and type.
  std::map<Kind, std::vector<proto::VariableId>> kinds_;
  std::uint64_t allowance_ = 0;  // bytes of the file that guesses may still read
  std::uint64_t reads_until_guess_ = 0;
};

}  // namespace millrace::detail
