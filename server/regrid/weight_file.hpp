// Reads the weight files of ESMF, TempestRemap, SCRIP and CDO. No aggregator reads all the weights.
#pragma once

#include <functional>
#include <vector>

#include "proto/model/regridding.hpp"
#include "server/system/aggregator_group.hpp"

namespace millrace::server {

// One weight. Rows are destination cells and columns are source cells, both counted from 0.
struct Link {
  std::uint32_t row = 0;
  std::uint32_t column = 0;
  double weight = 0;
};

// Collective. With A aggregators, it gives aggregator a the `part` elements of the variable from
// (round * A + a) * part on, or as many of them as there are.
using ReadPart =
    std::function<std::vector<double>(proto::VariableId, std::uint64_t part, std::uint64_t round)>;

// Every call is collective, and throws the same Error everywhere.
class WeightFile {
 public:
  // Throws if the file is not a weight file of a known kind.
  WeightFile(const AggregatorGroup& group, const proto::Schema& schema, ReadPart read);

  // Only the sizes are set: links, source and destination.
  const proto::WeightGrids& sizes() const { return sizes_; }

  // Also reads the destination's coordinates.
  proto::WeightGrids grids() const;

  // Calls `visit` equally often on all aggregators, each time with some links. Each link is given to one
  // aggregator. Throws at an index that is out of range, or a weight that is not finite.
  using Visit = std::function<void(std::vector<Link>)>;
  void for_each_part_of_links(const Visit& visit) const;

  // Each aggregator gets its part of these, or nothing if the file lacks them. The parts are of equal size,
  // but for the last ones.
  std::uint64_t rows_per_part() const { return rows_per_part_; }
  std::vector<double> destination_fractions() const;  // that the source grid covers
  std::vector<double> destination_areas() const;
  std::vector<double> source_areas() const;

  std::string normalization() const;                   // "fracarea", "destarea", "none", or nothing
  bool interpolates() const { return interpolates_; }  // its method is one that conserves nothing

 private:
  struct Names;

  proto::VariableId variable(const std::string& name) const;
  std::uint64_t length_of(const std::string& dimension) const;
  bool is_list(const std::string& name, const proto::Shape& grid) const;
  std::vector<double> read_list(const std::string& name, const proto::Shape& grid) const;
  void read_method();
  void describe_source(proto::WeightGrids& grids) const;
  bool has_written_corners(std::uint64_t per_cell) const;
  proto::Shape grid_shape(const std::string& dims, std::uint64_t cells) const;
  std::vector<double> sum_of_parts(std::vector<double> values) const;
  std::vector<double> read_degrees(const std::string& name, std::uint64_t per_cell) const;
  bool is_in_radians(const std::string& name) const;
  std::vector<double> read_axis(const std::string& name, std::size_t axis, bool& rectangular) const;
  std::vector<double> read_bounds(const std::string& name, std::size_t axis,
                                  const std::vector<double>& centres) const;

  const AggregatorGroup& group_;
  const proto::Schema& schema_;
  ReadPart read_;
  const Names* names_ = nullptr;
  proto::WeightGrids sizes_;
  std::uint64_t weights_per_link_ = 1;
  std::uint64_t rows_per_part_ = 0;
  bool interpolates_ = false;
};

}  // namespace millrace::server
