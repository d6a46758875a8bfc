// The ranks' side of regridding, for streams and for `millrace copy`. This header is not installed.
#pragma once

#include <filesystem>
#include <map>
#include <memory>

#include "clientlib/core/regridding/source_grid.hpp"
#include "millrace/millrace.hpp"
#include "proto/model/regridding.hpp"
#include "proto/wire/calls.hpp"

namespace millrace::detail {

// This rank's block, if that many elements are divided among the ranks in order.
proto::Range own_block(const JobState& job, std::uint64_t elements);
Decomposition block_decomposition(const std::shared_ptr<JobState>& job, const proto::Shape& shape);

// Weights that the aggregators have loaded. Every call is collective.
class MILLRACE_API Regridding {
 public:
  // Waits. Throws if the path is not a weight file.
  static proto::WeightGrids inspect(const std::shared_ptr<JobState>& job, const std::filesystem::path& path);

  // Waits. Reads those cells of one of the destination's coordinates, if it is not rectangular.
  static std::vector<double> read_degrees(const std::shared_ptr<JobState>& job,
                                          const std::filesystem::path& path,
                                          const proto::GridVariable& variable, std::uint64_t size,
                                          std::span<const std::int64_t> cells);

  // Waits. `request` needs no path.
  Regridding(std::shared_ptr<JobState> job, const std::filesystem::path& path, proto::WeightGrids grids,
             const wire::LoadWeights& request);

  const proto::WeightGrids& grids() const { return grids_; }
  const std::string& digest() const { return digest_; }  // of the weights, in whatever order they are stored
  const proto::Subset& stored() const { return stored_; }  // of the destination grid

  // A decomposition with the same buffers as `source`, whose writes are regridded. The variable has the
  // dimensions of `source` that are not the source grid, and then the destination's.
  Decomposition decomposition(const Decomposition& source, const SourceLayout& layout) const;

  // Has the aggregators regrid the request's records of `from` into `to`, and waits.
  void regrid_stored(const File& from, File& to, wire::RegridStored request) const;

  // Writes the variables that define_destination() defines.
  void write_coordinates(File& file) const;

  // Waits. Whether `name` is a rectangular destination's longitudes or their bounds, and the file has the
  // same modulo 360.
  bool has_same_longitudes(const File& file, const std::string& name) const;

  // Writes that were made with the weights still complete.
  void free();

 private:
  // This rank's part of a coordinate of a destination that is not rectangular.
  struct CoordinatePart {
    Decomposition cells;
    std::vector<double> degrees;
  };

  void read_coordinates(const std::filesystem::path& path);
  std::vector<double> stored_degrees(const proto::GridVariable& variable) const;

  std::shared_ptr<JobState> job_;
  proto::WeightGrids grids_;
  proto::Subset stored_;
  proto::WeightsId id_{};
  std::string digest_;
  std::map<std::string, CoordinatePart> coordinates_;
};

}  // namespace millrace::detail
