// Finds the source grid of a weight file among the dimensions of a field: by the field's coordinates if it
// has any, and otherwise by its size. This header is not installed.
#pragma once

#include <map>

#include "clientlib/core/regridding/source_centres.hpp"

namespace millrace::detail {

// A field or a coordinate, of a file or of a model.
struct GridArray {
  struct Values {
    proto::Shape shape;  // a dimension that is no part of the grid may be cut short
    std::vector<double> numbers;
    std::optional<std::vector<std::int64_t>> indices;  // of `numbers`, if they are only this rank's part
  };

  std::string name;
  Type type = Type::float64;
  std::vector<std::string> dimensions;
  proto::Shape shape;
  std::vector<proto::Attribute> attributes;
  bool has_records = false;      // then its first dimension is no part of a grid
  std::function<Values()> read;  // only a coordinate needs it
};

// Where a field has the source grid's cells.
struct SourceLayout {
  proto::Range axes;  // among the dimensions of a record
  CellOrder order;
};

struct GridLocation {
  std::optional<SourceLayout> layout;    // empty if the field is not on the source grid
  std::vector<std::string> coordinates;  // that put it there, or elsewhere; none unless it has both angles
  std::string difference;                // if it has the grid's size but other coordinates: how they differ
};

// Every call is collective.
class MILLRACE_API SourceGrid {
 public:
  SourceGrid(const std::shared_ptr<JobState>& job, const std::filesystem::path& path,
             const proto::WeightGrids& grids)
      : job_(job), grids_(grids), centres_(job, path, grids) {}

  // Whether locate() has a use for a variable: as a latitude, a longitude, or a part of a rotated grid's
  // description. The arguments are those of proto::is_horizontal_coordinate.
  static bool helps_to_locate(std::string_view name, const std::vector<proto::Attribute>& attributes,
                              bool is_listed, bool is_constant);

  // `known` are such variables. The field's coordinates are those among them that its `coordinates` lists,
  // or else all that have only its dimensions.
  GridLocation locate(const GridArray& field, const std::vector<const GridArray*>& known);

  // Why the weights would give wrong values for a field that is on the source grid; or nothing.
  std::string obstacle(const GridArray& field, const SourceLayout& layout);

 private:
  using AnglePair = std::array<const GridArray*, 2>;  // latitude, longitude; one may be null

  std::vector<AnglePair> pairs_of(const GridArray& field, const std::vector<const GridArray*>& known);
  std::optional<AnglePair> unrotated(const GridArray& field, const std::vector<const GridArray*>& known);
  const Comparison& compare(const GridArray& field, proto::Range axes, const AnglePair& pair);

  std::shared_ptr<JobState> job_;
  proto::WeightGrids grids_;
  SourceCentres centres_;
  std::map<std::vector<std::string>, Comparison> comparisons_;  // by the coordinates and the dimensions
  std::map<std::string, std::array<GridArray, 2>> unrotated_;
};

}  // namespace millrace::detail
