// The server's file behind a served one. It gets its definitions from the outline, whenever those are
// complete.
#pragma once

#include <deque>
#include <map>
#include <set>
#include <variant>

#include "clientlib/netcdf/serving/definitions.hpp"
#include "clientlib/netcdf/serving/parts.hpp"
#include "millrace/millrace.hpp"

namespace millrace::netcdf {

// Whether it has no filter, storage or byte order that the server lacks.
bool is_stored_plainly(const VariableDefinition& variable);

// Throws Unserved unless the server can store the variable just so.
VariableOptions options_for(const VariableDefinition& variable);

class Mirror {
 public:
  struct MirroredDimension {
    Dimension handle;
    std::size_t length = 0;  // as the model's puts have made it
    bool is_unlimited = false;
  };

  struct MirroredVariable {
    Variable handle;
    VariableDefinition definition;
    bool is_written = false;                // by the ranks together, or before the file was opened
    bool has_own_puts = false;              // of any one rank, as far as this one knows
    std::vector<std::size_t> last_written;  // no cell after this one is, apart from such puts
  };

  using Owner = std::pair<int, int>;  // of attributes: a group's id in the outline, and a varid

  // With several ranks, an attribute may differ between their outlines. The first rank's is stored.
  Mirror(File file, RealGroup outline, Format format, bool has_several_ranks)
      : file_(std::move(file)), outline_(outline), format_(format), has_several_ranks_(has_several_ranks) {}

  // For a file that exists. Throws Unserved, and changes nothing, unless it has the outline's definitions.
  void take_up_definitions();

  // Adds what the outline has gained, and copies the attributes of the `changed` owners. It throws Unserved
  // for what the server would not store as netCDF-C does, and leaves the file with a beginning of the
  // definitions.
  void catch_up(bool has_additions, const std::set<Owner>& changed);

  // After the outline's. The server hears of it at the next catch_up().
  void rename(MirroredDimension* dimension, std::string name);
  void rename(MirroredVariable* variable, std::string name);

  // These give null for what is not mirrored.
  MirroredDimension* dimension(int dimid);
  MirroredVariable* variable(int group, int varid);
  MirroredVariable* variable(int varid) { return variable(outline_.id, varid); }

  void note_written(MirroredVariable& variable, const Part& part);
  void lengthen_for(const MirroredVariable& variable, const Part& part);

  File& file() { return file_; }

 private:
  struct MirroredGroup {
    std::optional<Group> handle;  // none for the root
    std::deque<MirroredVariable> variables;
  };

  void add_definitions();
  void add_variable(const GroupDefinition& group, int varid);
  void copy_attributes(Owner owner);

  File file_;
  std::vector<std::pair<std::variant<Dimension, Variable>, std::string>> new_names_;
  RealGroup outline_;
  Format format_;
  bool has_several_ranks_;
  std::vector<MirroredDimension> dimensions_;
  std::map<int, MirroredGroup> groups_;  // by their ids in the outline
};

}  // namespace millrace::netcdf
