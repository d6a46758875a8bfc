// The model's fields on the levels that streams ask for. Each is a field of its own, which the router sends
// when it has the model's. Fields on the same levels share one search, in whichever streams they stand.
#pragma once

#include "clientlib/streams/levels/level_map.hpp"

namespace millrace::client {

// Makes `cell_methods` name the new levels in place of the model's.
void rename_levels(std::vector<proto::Attribute>& attributes, const proto::Levels& levels);

class LevelSet {
 public:
  LevelSet(const Columns& columns, const proto::Levels& levels, ModelGrid grid,
           std::array<const ModelVariable*, 2> inputs, std::string place);

  const ModelGrid& grid() const { return grid_; }
  const std::array<const ModelVariable*, 2>& inputs() const {
    return inputs_;
  }                                                    // by, thickness; one may be null
  const std::string& place() const { return place_; }  // in the stream file

  // Takes the samples of those inputs that the model sends.
  void search(const std::array<std::optional<Sample>, 2>& sent);

  // Of the last search. The result lasts until the next call.
  Sample apply(const ModelVariable& member, const Sample& sample);

  std::vector<const ModelVariable*> members;  // the fields on these levels

 private:
  LevelPositions positions_of(std::size_t input, const std::optional<Sample>& sent);

  const Columns& columns_;
  std::unique_ptr<LevelMap> map_;
  ModelGrid grid_;
  std::array<const ModelVariable*, 2> inputs_;
  std::string place_;
  std::array<std::vector<double>, 2> unpacked_;  // of inputs that are constant, packed or not doubles
  std::vector<double> slots_;
};

// Every call is collective. An Error names the line of the stream file.
class LevelFields {
 public:
  LevelFields(std::shared_ptr<detail::JobState> job, ModelVariables& model)
      : job_(std::move(job)), model_(model) {}

  // The field that `variable` takes as its source or weight. It is `field` itself if that is static or lacks
  // the levels' dimension.
  const ModelVariable& of(const proto::StreamDefinition& stream, const proto::StreamVariable& variable,
                          const ModelVariable& field);

  std::deque<LevelSet>& sets() { return sets_; }

  void free();

 private:
  const ModelVariable* input(const std::string& name, const proto::Levels& levels,
                             const ModelVariable& field) const;
  LevelSet& set_for(const proto::StreamDefinition& stream, const proto::Levels& levels,
                    const ModelVariable& field);
  ModelVariable on_levels(const ModelVariable& field, const proto::Levels& levels, const LevelSet& set) const;

  std::shared_ptr<detail::JobState> job_;
  ModelVariables& model_;
  std::map<std::pair<const ModelGrid*, std::string>, Columns> columns_;
  std::map<std::pair<const ModelGrid*, std::string>, LevelSet*> by_definition_;
  std::deque<LevelSet> sets_;
  std::vector<Decomposition> made_;
};

}  // namespace millrace::client
