// Compares coordinates with the centres of a weight file's source cells. No rank of a model holds them all.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>

#include "millrace/millrace.hpp"
#include "proto/model/cf.hpp"
#include "proto/model/regridding.hpp"

namespace millrace::detail {

// How an array's cells are ordered, compared with those of the weights' source grid.
struct CellOrder {
  std::uint64_t rows = 0;  // of the source grid; 0 if both have the same order
  std::uint64_t columns = 0;
  bool transposed = false;
  bool rows_reversed = false;
  bool columns_reversed = false;
  std::uint64_t shift = 0;  // along a row

  auto operator<=>(const CellOrder&) const = default;

  bool is_same() const { return rows == 0; }

  std::uint64_t source_cell(std::uint64_t cell) const {
    if (is_same()) {
      return cell;
    }
    const std::uint64_t row = transposed ? cell % rows : cell / columns;
    const std::uint64_t column = transposed ? cell / rows : cell % columns;
    return (rows_reversed ? rows - 1 - row : row) * columns +
           ((columns_reversed ? columns - 1 - column : column) + shift) % columns;
  }
};

// A latitude or a longitude at some of an array's cells: this rank's part of the comparison.
struct CellAngles {
  std::string name;
  proto::Angle angle = proto::Angle::none;
  std::vector<std::uint32_t> cells;
  std::vector<float> degrees;
};

struct Comparison {
  enum class Result : std::uint8_t { nothing_to_compare, same, different };

  Result result = Result::nothing_to_compare;
  CellOrder order;
  std::string example;  // of a cell that differs, if this rank has one
};

// Every call is collective, and its result is the same on all ranks.
class SourceCentres {
 public:
  SourceCentres(std::shared_ptr<JobState> job, std::filesystem::path path, proto::WeightGrids grids)
      : job_(std::move(job)), path_(std::move(path)), grids_(std::move(grids)) {}

  // Finds the order in which cells with these angles are the source grid's. If `plane` has two lengths, it
  // tries that array flipped, transposed and shifted in longitude.
  Comparison compare(const std::vector<CellAngles>& coordinates, const proto::Shape& plane);

  // Whether the source grid's rows are known to cross the parallels and the meridians.
  bool is_turned();

 private:
  struct Centre {
    float latitude = 0;
    float longitude = 0;
    bool is_real = false;  // not a dummy
    bool is_used = false;  // real, and not masked
  };
  using Centres = std::vector<Centre>;

  void with_file(const std::function<void()>& work);
  Centres read(const std::function<std::vector<double>(const Variable&)>& values_of) const;
  Centres centres_at(const std::vector<std::uint32_t>& cells) const;
  Centres sample(std::uint64_t first, std::uint64_t count, std::uint64_t stride) const;
  void measure_cells();
  bool is_near(proto::Angle angle, double degrees, const Centre& centre) const;
  Comparison compare_in(const CellOrder& order, const std::vector<CellAngles>& coordinates) const;
  std::uint64_t find_shift(const CellOrder& order, const CellAngles& longitudes) const;
  Comparison try_other_orders(const std::vector<CellAngles>& coordinates, const proto::Shape& plane) const;

  std::shared_ptr<JobState> job_;
  std::filesystem::path path_;
  proto::WeightGrids grids_;
  std::optional<File> file_;  // within with_file()
  Centres all_;               // only in a job of one rank
  double tolerance_ = 0;      // in degrees; 0 until the cells are measured
  bool turned_ = false;
};

}  // namespace millrace::detail
