#include "server/storage/hdf5/geometry/wire_catalog.hpp"

namespace millrace::wire {

namespace hdf5 = server::hdf5;

void to_wire(const hdf5::AttributeOutline& in, AttributeOutline* out) {
  out->set_name(in.name);
  out->set_type(proto::index_of(in.type));
  out->set_bytes(in.bytes);
}

hdf5::AttributeOutline from_wire(const AttributeOutline& in) {
  return {.name = in.name(), .type = proto::enum_of<Type>(in.type()), .bytes = in.bytes()};
}

void to_wire(const hdf5::StoredAttributes& in, StoredAttributes* out) {
  to_wire(in.outlines, out->mutable_outlines());
  out->set_ordered(in.ordered);
}

hdf5::StoredAttributes from_wire(const StoredAttributes& in) {
  return {.outlines = from_wire(in.outlines()), .ordered = in.ordered()};
}

void to_wire(const hdf5::StoredDimension& in, StoredDimension* out) {
  out->set_scale(proto::index_of(in.scale));
  out->set_number(in.number);
  out->set_numbered(in.numbered);
  out->set_length(in.length);
  out->set_name(in.name);
}

hdf5::StoredDimension from_wire(const StoredDimension& in) {
  return {.scale = proto::enum_of(in.scale(), hdf5::Scale::coordinate),
          .number = in.number(),
          .numbered = in.numbered(),
          .length = in.length(),
          .name = in.name()};
}

void to_wire(const hdf5::StoredVariable& in, StoredVariable* out) {
  out->set_name(in.name);
  out->set_path(in.path);
  to_wire(in.extent, out->mutable_extent());
  to_wire(in.limit, out->mutable_limit());
  to_wire(in.shape_to_fill, out->mutable_shape_to_fill());
  to_wire(in.chunks, out->mutable_chunks());
  out->set_offset(in.offset);
  to_wire(in.encoding, out->mutable_encoding());
  out->set_fill(in.fill);
  to_wire(in.attributes, out->mutable_attributes());
  out->set_attached(in.attached);
  out->set_fills_itself(in.fills_itself);
  out->set_plain(in.plain);
  out->set_sparse(in.sparse);
  out->set_preallocated(in.preallocated);
  out->set_stored_as_in_memory(in.stored_as_in_memory);
  out->set_uses_our_codec(in.uses_our_codec);
}

hdf5::StoredVariable from_wire(const StoredVariable& in) {
  return {.name = in.name(),
          .path = in.path(),
          .extent = from_wire(in.extent()),
          .limit = from_wire(in.limit()),
          .shape_to_fill = from_wire(in.shape_to_fill()),
          .chunks = from_wire(in.chunks()),
          .offset = in.offset(),
          .encoding = from_wire(in.encoding()),
          .fill = in.fill(),
          .attributes = from_wire(in.attributes()),
          .attached = in.attached(),
          .fills_itself = in.fills_itself(),
          .plain = in.plain(),
          .sparse = in.sparse(),
          .preallocated = in.preallocated(),
          .stored_as_in_memory = in.stored_as_in_memory(),
          .uses_our_codec = in.uses_our_codec()};
}

void to_wire(const hdf5::Catalog& in, Catalog* out) {
  to_wire(in.groups, out->mutable_groups());
  to_wire(in.dimensions, out->mutable_dimensions());
  to_wire(in.variables, out->mutable_variables());
}

hdf5::Catalog from_wire(const Catalog& in) {
  return {.groups = from_wire(in.groups()),
          .dimensions = from_wire(in.dimensions()),
          .variables = from_wire(in.variables())};
}

}  // namespace millrace::wire
