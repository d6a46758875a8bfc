#include "clientlib/streams/places/stream_place.hpp"

#include <algorithm>
#include <cmath>

#include "clientlib/core/regridding/regridding.hpp"
#include "proto/base/masked_exceptions.hpp"

namespace millrace::client {
namespace {

AngleArray destination_angle(const std::shared_ptr<detail::JobState>& job, const std::string& path,
                             const proto::WeightGrids& grids, std::size_t axis) {
  const auto variable =
      std::ranges::find(grids.variables, axis == 0 ? "lat" : "lon", &proto::GridVariable::name);
  AngleArray array{
      .name = variable->name, .dimensions = grids.destination_dimensions(), .shape = grids.destination};
  if (grids.rectangular) {
    array.dimensions = {grids.destination_dimensions()[axis]};
    array.shape = {grids.destination[axis]};
  }
  const std::uint64_t size = proto::element_count(array.shape);
  const proto::Range block = detail::own_block(*job, size);
  for (std::uint64_t cell = block.begin; cell < block.end; ++cell) {
    array.cells.push_back(static_cast<std::int64_t>(cell));
    array.degrees.push_back(grids.rectangular ? variable->degrees[cell] : 0);
  }
  if (!grids.rectangular) {
    array.degrees = detail::Regridding::read_degrees(job, path, *variable, size, array.cells);
  }
  return array;
}

void turn_destination(proto::WeightGrids& grids, const proto::GeographicBox& box) {
  const std::vector<double> centres =
      std::ranges::find(grids.variables, "lon", &proto::GridVariable::name)->degrees;
  for (proto::GridVariable& variable : grids.variables) {
    for (std::size_t i = 0; variable.name.starts_with("lon") && i < variable.degrees.size(); ++i) {
      variable.degrees[i] += turns_towards(box, centres[i * centres.size() / variable.degrees.size()]);
    }
  }
}

// The variable, and its bounds if the model has them.
std::vector<const ModelVariable*> with_bounds(const ModelVariable& variable, const ModelVariables& model) {
  const ModelVariable* const bounds = model.find(proto::text_of(variable.attributes, "bounds"));
  return bounds != nullptr && bounds->values ? std::vector{&variable, bounds} : std::vector{&variable};
}

}  // namespace

StreamPlace::StreamPlace(detail::JobState& job, const proto::StreamDefinition& stream,
                         const ModelVariables& model, std::span<const ModelVariable* const> fields)
    : stream_(stream), box_(stream.box) {
  const proto::MaskedExceptions masked;
  std::vector<const ModelVariable*> angles;
  for (const ModelVariable& variable : model.all()) {
    if (angle_of(variable, model) != proto::Angle::none) {
      angles.push_back(&variable);
    }
  }
  for (std::size_t i = 0; i < fields.size(); ++i) {
    const proto::StreamVariable& variable = stream.variables[i];
    const std::vector<std::string> listed = proto::names_in(
        proto::find_attribute(variable.attributes, "coordinates") != nullptr ? variable.attributes
                                                                             : fields[i]->attributes,
        "coordinates");
    const AnglePair pair =
        stream.at_line(variable.line, [&] { return angles_of(*fields[i], listed, angles, model); });
    pairs_.emplace(fields[i], pair);
    if (stations_.contains(pair)) {
      continue;
    }
    stations_[pair] = stream.at_line(stream.place_line, [&] {
      return locate(
          job, {.latitude = read_angle(job, *pair[0], model), .longitude = read_angle(job, *pair[1], model)});
    });
    for (const ModelVariable* angle : pair) {
      std::ranges::for_each(with_bounds(*angle, model),
                            [&](const ModelVariable* each) { pairs_.emplace(each, pair); });
    }
  }
  if (!box_) {
    pair_static_fields(model, fields);
    return;
  }
  shared_ = box_->picks();
  for (const auto& [pair, picks] : stations_) {
    if (pair[0]->dimensions != pair[1]->dimensions && !turned_.contains(pair[1])) {
      turn(job, *pair[1], model);
    }
  }
}

StreamPlace::StreamPlace(const std::shared_ptr<detail::JobState>& job, const proto::StreamDefinition& stream,
                         proto::WeightGrids& grids)
    : stream_(stream), box_(stream.box) {
  const proto::MaskedExceptions masked;
  stream.at_line(stream.place_line, [&] {
    locate(*job, {.latitude = destination_angle(job, stream.regrid, grids, 0),
                  .longitude = destination_angle(job, stream.regrid, grids, 1)});
  });
  if (box_) {
    shared_ = box_->picks();
    turn_destination(grids, *stream.box);
  }
}

// A static field is taken at the cells of the coordinates or the fields that share its grid.
void StreamPlace::pair_static_fields(const ModelVariables& model,
                                     std::span<const ModelVariable* const> fields) {
  std::map<const ModelGrid*, AnglePair> by_grid;
  for (const ModelVariable* field : fields) {
    const AnglePair& pair = pairs_.at(field);
    by_grid.insert(
        {{pair[0]->grid, pair}, {(field->original != nullptr ? field->original : field)->grid, pair}});
  }
  for (const ModelVariable& variable : model.all()) {
    if (variable.values && variable.grid != nullptr && by_grid.contains(variable.grid)) {
      pairs_.emplace(&variable, by_grid.at(variable.grid));
    }
  }
}

// Returns the stations on this grid, if the stream has points.
Picks StreamPlace::locate(detail::JobState& job, const Centres& centres) {
  Picks picks;
  const auto pick = [&](const AngleArray& angle, const std::vector<NearestCell>& nearest) {
    proto::Shape cells;
    std::ranges::transform(nearest, std::back_inserter(cells), &NearestCell::cell);
    pick_cells(picks, std::string(station_dimension), angle.dimensions, angle.shape, std::move(cells));
  };
  const auto pick_on_line = [&](const AngleArray& angle, double proto::Point::*degrees) {
    const std::vector<double> line = whole_line(job, angle);
    std::vector<NearestCell> nearest;
    for (const proto::Point& point : stream_.points) {
      nearest.push_back(nearest_on_line(line, point.*degrees));
    }
    pick(angle, nearest);
  };
  if (box_) {
    box_->add(job, centres);
  } else if (centres.is_separable()) {
    pick_on_line(centres.latitude, &proto::Point::latitude);
    pick_on_line(centres.longitude, &proto::Point::longitude);
  } else {
    pick(centres.latitude, nearest_cells(job, centres, stream_.points));
  }
  shared_.insert(picks.begin(), picks.end());
  return picks;
}

// An axis stays monotonic over the seam.
void StreamPlace::turn(detail::JobState& job, const ModelVariable& longitude, const ModelVariables& model) {
  const std::vector<double> line = whole_line(job, read_angle(job, longitude, model));
  for (const ModelVariable* variable : with_bounds(longitude, model)) {
    const std::vector<double> given = as_doubles(variable->stored_values());
    const std::vector<std::int64_t> cells = cells_of(*variable);
    const std::uint64_t per_cell = proto::element_count(model.shape_of(*variable)) / line.size();
    const double unit = degrees_per_unit(longitude) * variable->packing.scale;
    std::vector<double> values = given;
    for (std::size_t i = 0; i < values.size() && variable->dimensions.front() == longitude.dimensions.front();
         ++i) {
      const double centre = cells[i] < 0 ? NAN : line[cells[i] / per_cell];
      values[i] += std::isnan(centre) ? 0 : turns_towards(*stream_.box, centre) / unit;
    }
    ModelVariable& copy = turned_.emplace(variable, *variable).first->second;
    copy.values.emplace(Input(values));
    proto::drop_ranges(copy.attributes);
  }
}

const proto::Cut* StreamPlace::cut_of(const ModelVariable* variable, const std::string& dimension) const {
  const auto pair = pairs_.find(variable);
  const Picks& picks = box_ || pair == pairs_.end() ? shared_ : stations_.at(pair->second);
  return picks.contains(dimension) ? &picks.at(dimension) : nullptr;
}

const ModelVariable& StreamPlace::turned(const ModelVariable& variable) const {
  return turned_.contains(&variable) ? turned_.at(&variable) : variable;
}

std::vector<std::string> StreamPlace::angles(const ModelVariable& field) const {
  const auto pair = pairs_.find(&field);
  return pair == pairs_.end() ? std::vector<std::string>{"lat", "lon"}
                              : std::vector{pair->second[0]->name, pair->second[1]->name};
}

}  // namespace millrace::client
