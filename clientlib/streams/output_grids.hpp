// What a stream's `region`, `regrid` and place make of the model's grids. Streams that ask for the same share
// it.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <tuple>

#include "clientlib/core/regridding/regridding.hpp"
#include "clientlib/streams/places/stream_place.hpp"

namespace millrace::client {

// The elements at `places`, copied into `scratch`.
Input gather(const Input& values, std::span<const std::size_t> places, std::vector<double>& scratch);

// A model's grid as one stream stores it. Only the cells that are stored are accumulated.
struct OutputGrid {
  Decomposition accumulated;  // of the accumulators, on the source grid
  Decomposition written;      // the same, unless the stream regrids
  std::optional<std::vector<std::size_t>>
      places;                           // of the accumulated cells in the model's buffer, if not all
  std::vector<std::string> dimensions;  // in the file, without those of the destination grid
  proto::Shape lengths;                 // of those
  std::string picked;                   // differs with the cells that a place takes; or nothing
  std::vector<std::string> replaced;    // the dimensions that regridding removes

  Input select(const Input& values, std::vector<double>& scratch) const {
    return places ? gather(values, *places, scratch) : values;
  }
};

// Every call is collective. An Error names the line of the stream file.
class OutputGrids {
 public:
  OutputGrids(std::shared_ptr<detail::JobState> job, const ModelVariables& model)
      : job_(std::move(job)), model_(model) {}

  // Finds the stream's box or points, before any other call for that stream. `fields` are the sources of its
  // variables.
  void find_place(const proto::StreamDefinition& stream, std::span<const ModelVariable* const> fields);
  const StreamPlace* place(const proto::StreamDefinition& stream) const;  // null if it has none

  // What the stream stores of a variable, which keeps all of the `regridded` dimensions. Not collective.
  std::vector<proto::Cut> cuts_of(const proto::StreamDefinition& stream, const ModelVariable& variable,
                                  proto::Range regridded = {}) const;

  // Loads the stream's weights if they are new. Null if the stream does not regrid.
  const detail::Regridding* regridding(const proto::StreamDefinition& stream);

  // Why the stream's weights cannot regrid a field or a coordinate; or nothing.
  std::string obstacle(const proto::StreamDefinition& stream, const ModelVariable& field);

  // Throws if the stream regrids and there is such an obstacle.
  const OutputGrid& of(const proto::StreamDefinition& stream, const ModelVariable& field);

  // A coordinate's values as a static field, which can be regridded.
  const ModelVariable& as_static_field(const ModelVariable& coordinate);

  // A static field in which every missing value is `fill`. Unless it is `regridded`, readers still see its
  // attributes, so only the fill value in the other precision is replaced.
  const ModelVariable& with_one_marker(const ModelVariable& field, double fill, bool regridded);

  void free();

 private:
  struct WeightFile {
    proto::WeightGrids grids;
    detail::SourceGrid source;
  };

  WeightFile& weight_file(const proto::StreamDefinition& stream);
  bool regrids_totals(const proto::StreamDefinition& stream);
  void note_coordinates();
  detail::GridLocation locate(const proto::StreamDefinition& stream, const ModelVariable& field);
  OutputGrid cut(const ModelGrid& grid, const proto::Subset& stored);
  Decomposition keep(Decomposition made) { return made_.emplace_back(std::move(made)); }

  std::shared_ptr<detail::JobState> job_;
  const ModelVariables& model_;
  std::map<std::string, WeightFile> weight_files_;
  std::optional<std::vector<const ModelVariable*>> coordinates_;  // that help to locate fields
  std::map<const ModelVariable*, detail::GridArray> arrays_;      // of those
  std::map<const proto::StreamDefinition*, const detail::Regridding*> of_streams_;
  std::map<const proto::StreamDefinition*, StreamPlace> places_;
  std::map<std::tuple<std::string, std::string, double, bool>, detail::Regridding> regriddings_;
  std::map<std::tuple<const ModelGrid*, std::string, const detail::Regridding*, detail::CellOrder>,
           OutputGrid>
      grids_;
  std::map<const ModelVariable*, std::pair<ModelGrid, ModelVariable>> static_fields_;
  std::map<std::pair<const ModelVariable*, bool>, std::optional<ModelVariable>>
      marked_;  // empty if unchanged
  std::vector<Decomposition> made_;
};

}  // namespace millrace::client
