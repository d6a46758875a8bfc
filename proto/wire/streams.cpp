#include "proto/wire/streams.hpp"

#include "proto/wire/streams.pb.h"
#include "proto/wire/values.hpp"

namespace millrace::wire {

using proto::enum_of;
using proto::index_of;

void to_wire(const proto::Period& in, Period* out) {
  out->set_unit(index_of(in.unit));
  out->set_count(in.count);
  out->set_text(in.text);
}

proto::Period from_wire(const Period& in) {
  return {.unit = enum_of(in.unit(), proto::Period::Unit::months), .count = in.count(), .text = in.text()};
}

void to_wire(const proto::Levels& in, Levels* out) {
  out->set_along(in.along);
  out->set_by(in.by);
  out->set_thickness(in.thickness);
  out->set_name(in.name);
  out->set_method(index_of(in.method));
  to_wire(in.values, out->mutable_values());
  to_wire(in.attributes, out->mutable_attributes());
  out->set_line(in.line);
}

proto::Levels from_wire(const Levels& in) {
  return {.along = in.along(),
          .by = in.by(),
          .thickness = in.thickness(),
          .name = in.name(),
          .method = enum_of(in.method(), proto::Levels::Method::conservative),
          .values = from_wire(in.values()),
          .attributes = from_wire(in.attributes()),
          .line = in.line()};
}

void to_wire(const proto::ScalarCoordinate& in, ScalarCoordinate* out) {
  to_wire(in.value, out->mutable_value());
  to_wire(in.attributes, out->mutable_attributes());
}

proto::ScalarCoordinate from_wire(const ScalarCoordinate& in) {
  return {.value = from_wire(in.value()), .attributes = from_wire(in.attributes())};
}

void to_wire(const proto::GeographicBox& in, GeographicBox* out) {
  out->set_south(in.south);
  out->set_north(in.north);
  out->set_west(in.west);
  out->set_east(in.east);
  out->set_limits_longitude(in.limits_longitude);
}

proto::GeographicBox from_wire(const GeographicBox& in) {
  return {.south = in.south(),
          .north = in.north(),
          .west = in.west(),
          .east = in.east(),
          .limits_longitude = in.limits_longitude()};
}

void to_wire(const proto::Point& in, Point* out) {
  out->set_name(in.name);
  out->set_latitude(in.latitude);
  out->set_longitude(in.longitude);
}

proto::Point from_wire(const Point& in) {
  return {.name = in.name(), .latitude = in.latitude(), .longitude = in.longitude()};
}

void to_wire(const proto::StreamVariable& in, StreamVariable* out) {
  out->set_name(in.name);
  out->set_from(in.from);
  out->set_weight(in.weight);
  out->set_operation(index_of(in.operation));
  if (in.type) {
    out->set_type(index_of(*in.type));
  }
  out->set_keep_bits(in.keep_bits);
  if (in.levels) {
    out->set_levels(*in.levels);
  }
  if (in.of) {
    out->set_of_operation(index_of(in.of->operation));
    to_wire(in.of->every, out->mutable_of_every());
  }
  to_wire(in.scalars, out->mutable_scalars());
  to_wire(in.attributes, out->mutable_attributes());
  out->set_is_optional(in.optional);
  out->set_line(in.line);
}

proto::StreamVariable from_wire(const StreamVariable& in) {
  constexpr proto::Operation last = proto::Operation::standard_deviation;
  const proto::InnerStatistic of{.operation = enum_of(in.of_operation(), last),
                                 .every = from_wire(in.of_every())};
  return {.name = in.name(),
          .from = in.from(),
          .weight = in.weight(),
          .operation = enum_of(in.operation(), last),
          .type = in.has_type() ? std::optional(enum_of<Type>(in.type())) : std::nullopt,
          .keep_bits = in.keep_bits(),
          .levels = in.has_levels() ? std::optional(in.levels()) : std::nullopt,
          .of = in.has_of_every() ? std::optional(of) : std::nullopt,
          .scalars = from_wire(in.scalars()),
          .attributes = from_wire(in.attributes()),
          .optional = in.is_optional(),
          .line = in.line()};
}

void to_wire(const proto::RegionRange& in, RegionRange* out) {
  out->set_dimension(in.dimension);
  out->set_begin(in.begin);
  out->set_end(in.end);
  out->set_line(in.line);
}

proto::RegionRange from_wire(const RegionRange& in) {
  return {.dimension = in.dimension(), .begin = in.begin(), .end = in.end(), .line = in.line()};
}

void to_wire(const proto::StreamDefinition& in, StreamDefinition* out) {
  out->set_name(in.name);
  out->set_file(in.file);
  to_wire(in.every, out->mutable_every());
  if (in.split) {
    to_wire(*in.split, out->mutable_split());
  }
  out->set_anchored_at_start(in.anchored_at_start);
  out->set_initial(in.initial);
  to_wire(in.variables, out->mutable_variables());
  out->set_format(index_of(in.format));
  out->set_codec(index_of(in.compression.codec));
  out->set_level(in.compression.level);
  out->set_min_valid(in.min_valid);
  out->set_regrid(in.regrid);
  out->set_min_area(in.min_area);
  to_wire(in.region, out->mutable_region());
  to_wire(in.levels, out->mutable_levels());
  if (in.box) {
    to_wire(*in.box, out->mutable_box());
  }
  to_wire(in.points, out->mutable_points());
  to_wire(in.attributes, out->mutable_attributes());
  if (in.static_fields) {
    out->set_lists_static_fields(true);
    to_wire(*in.static_fields, out->mutable_static_fields());
  }
  out->set_source(in.source);
  out->set_line(in.line);
  out->set_file_line(in.file_line);
  out->set_every_line(in.every_line);
  out->set_regrid_line(in.regrid_line);
  out->set_place_line(in.place_line);
  out->set_static_line(in.static_line);
}

proto::StreamDefinition from_wire(const StreamDefinition& in) {
  return {
      .name = in.name(),
      .file = in.file(),
      .every = from_wire(in.every()),
      .split = in.has_split() ? std::optional(from_wire(in.split())) : std::nullopt,
      .anchored_at_start = in.anchored_at_start(),
      .initial = in.initial(),
      .variables = from_wire(in.variables()),
      .format = enum_of<Format>(in.format()),
      .compression = {.codec = enum_of<Codec>(in.codec()), .level = in.level()},
      .min_valid = in.min_valid(),
      .regrid = in.regrid(),
      .min_area = in.min_area(),
      .region = from_wire(in.region()),
      .levels = from_wire(in.levels()),
      .box = in.has_box() ? std::optional(from_wire(in.box())) : std::nullopt,
      .points = from_wire(in.points()),
      .attributes = from_wire(in.attributes()),
      .static_fields = in.lists_static_fields() ? std::optional(from_wire(in.static_fields())) : std::nullopt,
      .source = in.source(),
      .line = in.line(),
      .file_line = in.file_line(),
      .every_line = in.every_line(),
      .regrid_line = in.regrid_line(),
      .place_line = in.place_line(),
      .static_line = in.static_line()};
}

void to_wire(const proto::GridVariable& in, GridVariable* out) {
  out->set_name(in.name);
  to_wire(in.degrees, out->mutable_degrees());
  out->set_source(in.source);
  out->set_radians(in.radians);
}

proto::GridVariable from_wire(const GridVariable& in) {
  return {
      .name = in.name(), .degrees = from_wire(in.degrees()), .source = in.source(), .radians = in.radians()};
}

}  // namespace millrace::wire

namespace millrace::proto {

std::string encode(const std::vector<StreamDefinition>& streams) {
  wire::StreamFile out;
  to_wire(streams, out.mutable_streams());
  return encode(out);
}

std::vector<StreamDefinition> decode_streams(std::string_view bytes) {
  return from_wire(parse<wire::StreamFile>(bytes).streams());
}

std::string encode(const WeightGrids& grids) {
  wire::WeightGrids out;
  out.set_links(grids.links);
  wire::to_wire(grids.source, out.mutable_source());
  wire::to_wire(grids.destination, out.mutable_destination());
  out.set_rectangular(grids.rectangular);
  out.set_corners(grids.corners);
  to_wire(grids.variables, out.mutable_variables());
  to_wire(grids.source_centres, out.mutable_source_centres());
  out.set_source_mask(grids.source_mask);
  out.set_conservative(grids.conservative);
  return encode(out);
}

WeightGrids decode_grids(std::string_view bytes) {
  const auto in = parse<wire::WeightGrids>(bytes);
  return {.links = in.links(),
          .source = wire::from_wire(in.source()),
          .destination = wire::from_wire(in.destination()),
          .rectangular = in.rectangular(),
          .corners = in.corners(),
          .variables = from_wire(in.variables()),
          .source_centres = from_wire(in.source_centres()),
          .source_mask = in.source_mask(),
          .conservative = in.conservative()};
}

}  // namespace millrace::proto
