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

void to_wire(const proto::StreamVariable& in, StreamVariable* out) {
  out->set_name(in.name);
  out->set_from(in.from);
  out->set_weight(in.weight);
  out->set_operation(index_of(in.operation));
  if (in.type) {
    out->set_type(index_of(*in.type));
  }
  out->set_keep_bits(in.keep_bits);
  out->set_line(in.line);
}

proto::StreamVariable from_wire(const StreamVariable& in) {
  return {.name = in.name(),
          .from = in.from(),
          .weight = in.weight(),
          .operation = enum_of(in.operation(), proto::Operation::variance),
          .type = in.has_type() ? std::optional(enum_of<Type>(in.type())) : std::nullopt,
          .keep_bits = in.keep_bits(),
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
  out->set_source(in.source);
  out->set_line(in.line);
  out->set_file_line(in.file_line);
  out->set_every_line(in.every_line);
  out->set_regrid_line(in.regrid_line);
}

proto::StreamDefinition from_wire(const StreamDefinition& in) {
  return {.name = in.name(),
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
          .source = in.source(),
          .line = in.line(),
          .file_line = in.file_line(),
          .every_line = in.every_line(),
          .regrid_line = in.regrid_line()};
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
