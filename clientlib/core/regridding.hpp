// The ranks' side of regridding, for streams and for `millrace copy`. This header is not installed.
#pragma once

#include <filesystem>
#include <map>
#include <memory>

#include "millrace/millrace.hpp"
#include "proto/model/regridding.hpp"
#include "proto/wire/calls.hpp"

namespace millrace::detail {

// Weights that the aggregators have loaded. Every call is collective.
class MILLRACE_API Regridding {
 public:
  // Waits. Throws if the path is not a weight file.
  static proto::WeightGrids inspect(const std::shared_ptr<JobState>& job, const std::filesystem::path& path);

  // Waits. `region` is the part of the destination that is stored; it needs no strides.
  Regridding(std::shared_ptr<JobState> job, const std::filesystem::path& path, proto::WeightGrids grids,
             proto::Slab region, double min_area);

  const proto::WeightGrids& grids() const { return grids_; }
  const proto::Shape& lengths() const { return region_.count; }

  // A decomposition with the same buffers as `source`, whose writes are regridded. `axes` are the dimensions
  // of `source` that are the source grid. The variable has the other dimensions, and then the destination's.
  Decomposition decomposition(const Decomposition& source, proto::Range axes) const;

  // Has the aggregators regrid these records of `from` into `to`, and waits. See proto::RegridStored.
  void regrid_stored(const File& from, File& to, std::vector<proto::RegridStored::Record> records) const;

  // Writes the variables that define_destination() defines.
  void write_coordinates(File& file) const;

  // Writes that were made with the weights still complete.
  void free();

 private:
  // This rank's part of a coordinate of a destination that is not rectangular.
  struct CoordinatePart {
    Decomposition cells;
    std::vector<double> degrees;
  };

  void read_coordinates(const std::filesystem::path& path);

  std::shared_ptr<JobState> job_;
  proto::WeightGrids grids_;
  proto::Slab region_;
  proto::WeightsId id_{};
  std::map<std::string, CoordinatePart> coordinates_;
};

}  // namespace millrace::detail
