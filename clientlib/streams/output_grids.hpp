// What a stream's `region` and `regrid` make of the model's grids. Streams that ask for the same share it.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <tuple>

#include "clientlib/core/regridding.hpp"
#include "clientlib/streams/model_variables.hpp"

namespace millrace::client {

// The part of a dimension of that length that the stream stores. Throws if its region goes beyond the end.
proto::Range stored_range(const proto::StreamDefinition& stream, const std::string& dimension,
                          std::uint64_t length);

// The elements at `places`, copied into `scratch`.
Input gather(const Input& values, std::span<const std::size_t> places, std::vector<double>& scratch);

// The flat indices, in an array of `shape`, of the elements that lie within `ranges`.
std::vector<std::size_t> places_within(const proto::Shape& shape, std::span<const proto::Range> ranges);

// A model's grid as one stream stores it. Only the cells within the region are accumulated.
struct OutputGrid {
  Decomposition accumulated;  // of the accumulators, on the source grid
  Decomposition written;      // the same, unless the stream regrids
  std::optional<std::vector<std::size_t>>
      places;                           // of the accumulated cells in the model's buffer, if not all
  std::vector<std::string> dimensions;  // in the file, without those of the destination grid
  proto::Shape lengths;
  std::vector<std::string> replaced;  // the dimensions that regridding removes

  Input select(const Input& values, std::vector<double>& scratch) const {
    return places ? gather(values, *places, scratch) : values;
  }
};

// Every call is collective. An Error names the line of the stream file.
class OutputGrids {
 public:
  explicit OutputGrids(std::shared_ptr<detail::JobState> job) : job_(std::move(job)) {}

  // Loads the stream's weights if they are new. Null if the stream does not regrid.
  const detail::Regridding* regridding(const proto::StreamDefinition& stream);

  // Throws if the stream regrids and the field is not on the weights' source grid.
  const OutputGrid& of(const proto::StreamDefinition& stream, const ModelVariable& field);

  void free();

 private:
  OutputGrid cut(const ModelGrid& grid, std::span<const proto::Range> ranges);
  Decomposition keep(Decomposition made) { return made_.emplace_back(std::move(made)); }

  std::shared_ptr<detail::JobState> job_;
  std::map<std::string, proto::WeightGrids> weight_files_;
  std::map<std::tuple<std::string, proto::Shape, proto::Shape, double>, detail::Regridding> regriddings_;
  std::map<std::tuple<const ModelGrid*, proto::Shape, const detail::Regridding*>, OutputGrid> grids_;
  std::vector<Decomposition> made_;
};

}  // namespace millrace::client
