// The indices that a box keeps along each dimension. Grids that share a dimension keep what any of them
// needs.
#pragma once

#include "clientlib/streams/places/centres.hpp"
#include "proto/model/subset.hpp"

namespace millrace::client {

using Picks = std::map<std::string, proto::Cut>;  // by the model's dimension

// Joins dimensions into one, along which these cells of theirs are stored.
void pick_cells(Picks& picks, const std::string& stored_as, const std::vector<std::string>& dimensions,
                const proto::Shape& shape, proto::Shape cells);

// The whole turns, in degrees, that bring a longitude within half a turn of the box's middle.
double turns_towards(const proto::GeographicBox& box, double longitude);

class BoxCells {
 public:
  explicit BoxCells(const proto::GeographicBox& box) : box_(box) {}

  // Collective. Throws if the box holds no cell of the grid.
  void add(detail::JobState& job, const Centres& centres);

  Picks picks() const;

 private:
  enum class Kind : std::uint8_t {
    list,    // only the marked indices are kept
    stretch  // so are those between them
  };

  struct Marks {
    Kind kind = Kind::list;
    proto::Shape shape;
    std::set<std::uint64_t> indices;
    std::vector<double> longitudes;  // if the indices are stored in their order
  };

  bool holds_latitude(double degrees) const;
  bool holds_longitude(double degrees) const;
  void add_line(detail::JobState& job, const AngleArray& angle, bool is_longitude);
  void add_cells(detail::JobState& job, const Centres& centres);
  void add_section(detail::JobState& job, const Centres& centres);
  void mark(const std::vector<std::string>& dimensions, const proto::Shape& shape, Kind kind,
            const proto::Shape& indices, const std::string& grid);
  proto::Shape kept(const Marks& marks) const;

  proto::GeographicBox box_;
  std::map<std::vector<std::string>, Marks> marks_;  // by the dimensions that they number together
};

}  // namespace millrace::client
