// What a stream's `box` or `points` keep of each variable.
#pragma once

#include "clientlib/streams/places/box_cells.hpp"
#include "proto/model/regridding.hpp"

namespace millrace::client {

constexpr std::string_view station_dimension = "station";

// The constructors are collective. Their Errors name the line of the stream file.
class StreamPlace {
 public:
  // On the model's grids. `fields` has one for each of the stream's variables.
  StreamPlace(detail::JobState& job, const proto::StreamDefinition& stream, const ModelVariables& model,
              std::span<const ModelVariable* const> fields);

  // On the destination of the stream's weights, whose longitudes it turns towards a box.
  StreamPlace(const std::shared_ptr<detail::JobState>& job, const proto::StreamDefinition& stream,
              proto::WeightGrids& grids);

  // Null if the dimension is not picked. `variable` is null for the destination.
  const proto::Cut* cut_of(const ModelVariable* variable, const std::string& dimension) const;

  // The variable itself, or a longitude or its bounds turned towards the box.
  const ModelVariable& turned(const ModelVariable& variable) const;

  // The names of a field's latitude and longitude.
  std::vector<std::string> angles(const ModelVariable& field) const;

 private:
  Picks locate(detail::JobState& job, const Centres& centres);
  void pair_static_fields(const ModelVariables& model, std::span<const ModelVariable* const> fields);
  void turn(detail::JobState& job, const ModelVariable& longitude, const ModelVariables& model);

  const proto::StreamDefinition& stream_;
  std::optional<BoxCells> box_;
  Picks shared_;                                     // for a variable that has no picks of its own
  std::map<AnglePair, Picks> stations_;              // staggered grids may differ on the nearest cell
  std::map<const ModelVariable*, AnglePair> pairs_;  // of fields, and of their coordinates and bounds
  std::map<const ModelVariable*, ModelVariable> turned_;
};

}  // namespace millrace::client
