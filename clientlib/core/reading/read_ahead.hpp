// Asks for the records of one file before the model reads them.
#pragma once

#include <map>
#include <memory>

#include "clientlib/core/reading/read_cache.hpp"
#include "clientlib/core/reading/read_order.hpp"

namespace millrace::detail {

struct DecompositionState;
struct FileState;

// Every rank makes the same decisions, from the collective calls and their outcomes alone, and so asks for
// the same records at the same place among its calls. The file is open for reading only.
class ReadAhead {
 public:
  using Map = std::shared_ptr<DecompositionState>;

  // Without `guessing`, it fetches only what prefetch() names.
  ReadAhead(FileState& file, bool guessing);
  ReadAhead(const ReadAhead&) = delete;
  ReadAhead& operator=(const ReadAhead&) = delete;

  bool is_guessing() const { return guessing_; }
  void prefetch(const Map& map, std::optional<std::uint64_t> record);

  // Notes a read that the model has made, and requests the records that are likely to follow. `foreseen` says
  // whether the cache served the read.
  void note_read(const proto::Transfer& read, const Map& map, bool foreseen);

  // Requests a read that was not foreseen together with the guesses that follow from it, so that the server
  // handles them in one step. Returns the read's call number, or nothing if the read is too large for that or
  // guessing is off.
  std::optional<std::uint64_t> request_with_guesses(const proto::Transfer& read, const Map& map);

  // For a get_all: all values of the variable, if it is small enough to be kept. Where they are not here yet,
  // this fetches them, and those of some similar variables.
  const std::string* whole_values(proto::VariableId variable);
  const std::string* kept_values(proto::VariableId variable) const;  // null unless they are here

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

  void learn(const proto::Transfer& read, const Map& map);
  const Use* use_of(proto::VariableId variable) const;
  void set_use(proto::VariableId id, const Map& map, Type read_as);
  std::optional<std::uint64_t> keepable_bytes(proto::VariableId variable) const;
  void guess(bool may_drop);

  FileState& file_;
  bool guessing_;
  bool stopped_ = false;
  client::ReadOrder order_;
  std::vector<Use> uses_;  // by variable: as it was last read, or else as others of its kind were
  std::vector<bool> was_read_;
  // The variables, grouped by their dimensions and type.
  std::map<Kind, std::vector<proto::VariableId>> kinds_;
  std::uint64_t allowance_ = 0;  // bytes of the file that guesses may still read
  std::uint64_t reads_until_guess_ = 0;
  std::map<proto::VariableId, std::string> kept_;
};

}  // namespace millrace::detail
