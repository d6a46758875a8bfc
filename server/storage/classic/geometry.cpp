#include "server/storage/classic/geometry.hpp"

#include <pnetcdf.h>

#include <algorithm>

#include "proto/base/errors.hpp"

namespace millrace::server::classic {
namespace {

using proto::checked_product;
using proto::checked_sum;

constexpr std::uint64_t data_alignment = 512;

std::uint64_t padded(std::uint64_t bytes) {
  return proto::divide_up(bytes, word) * word;
}

std::uint64_t record_bytes(const proto::Schema& schema, proto::VariableId variable) {
  return checked_product(proto::element_count(schema.record_shape(variable)), size_of(schema[variable].type));
}

// Follows the format's grammar. Offsets have 8 bytes in CDF-2 and CDF-5, and counts have 8 bytes in CDF-5.
std::uint64_t header_bytes(const proto::Schema& schema) {
  const std::uint64_t count = schema.format() == Format::cdf5 ? 8 : 4;
  const std::uint64_t offset = schema.format() == Format::cdf1 ? 4 : 8;
  const std::uint64_t list = word + count;
  const auto name = [&](const std::string& text) { return count + padded(text.size()); };
  const auto attributes = [&](const std::vector<proto::Attribute>& all) {
    std::uint64_t bytes = list;
    for (const proto::Attribute& attribute : all) {
      bytes += name(attribute.name) + word + count + padded(attribute.bytes.size());
    }
    return bytes;
  };
  std::uint64_t bytes = word + count + list + attributes(schema[proto::GroupId::root].attributes) + list;
  for (const proto::Dimension& dimension : schema.dimensions()) {
    bytes += name(dimension.name) + count;
  }
  for (const proto::Variable& variable : schema.variables()) {
    bytes += name(variable.name) + count + count * variable.dimensions.size();
    bytes += attributes(variable.attributes) + word + count + offset;
  }
  return bytes;
}

}  // namespace

Sizes sizes_of(const proto::Schema& schema) {
  Sizes sizes{.header = header_bytes(schema)};
  for (std::uint32_t i = 0; i < schema.variables().size(); ++i) {
    const proto::VariableId variable{i};
    std::uint64_t& total = schema.has_records(variable) ? sizes.record : sizes.fixed;
    total = checked_sum(total, padded(record_bytes(schema, variable)));
  }
  return sizes;
}

std::uint64_t record_count(const proto::Schema& schema) {
  const auto found = std::ranges::find(schema.dimensions(), true, &proto::Dimension::unlimited);
  return found == schema.dimensions().end() ? 0 : found->length;
}

std::vector<std::uint64_t> read_offsets(const Dataset& dataset, const proto::Schema& schema) {
  std::vector<MPI_Offset> offsets(schema.variables().size() + 1);
  for (std::size_t i = 0; i < schema.variables().size(); ++i) {
    dataset.check(ncmpi_inq_varoffset(dataset.id(), static_cast<int>(i), &offsets[i]), "find a variable of");
  }
  dataset.check(ncmpi_inq_recsize(dataset.id(), &offsets.back()), "find the records of");
  return {offsets.begin(), offsets.end()};
}

Geometry::Geometry(std::span<const std::uint64_t> offsets, const proto::Schema& schema)
    : sizes_(sizes_of(schema)), record_stride_(offsets.back()), fixed_end_(sizes_.header) {
  for (std::uint32_t i = 0; i < schema.variables().size(); ++i) {
    const proto::VariableId variable{i};
    const Place place{.origin = offsets[i],
                      .element_bytes = static_cast<std::uint8_t>(size_of(schema[variable].type)),
                      .has_records = schema.has_records(variable)};
    places_.push_back(place);
    data_begin_ = i == 0 ? place.origin : std::min(data_begin_, place.origin);
    std::uint64_t& end = place.has_records ? first_record_end_ : fixed_end_;
    end = std::max(end, checked_sum(place.origin, record_bytes(schema, variable)));
  }
}

std::uint64_t Geometry::record_stride(proto::VariableId variable) const {
  return places_[index_of(variable)].has_records ? record_stride_ : 0;
}

std::uint64_t Geometry::element_bytes(proto::VariableId variable) const {
  return places_[index_of(variable)].element_bytes;
}

std::uint64_t Geometry::address(const ValueRun& value_run) const {
  return origin(value_run.variable) + value_run.record * record_stride(value_run.variable) +
         value_run.first * element_bytes(value_run.variable);
}

std::uint64_t Geometry::data_end(std::uint64_t records) const {
  if (records == 0 || first_record_end_ == 0) {
    return fixed_end_;
  }
  return checked_sum(first_record_end_, checked_product(records - 1, record_stride_));
}

std::uint64_t Geometry::file_size(std::uint64_t records) const {
  const bool packed = records > 0 && record_stride_ % word != 0;  // a lone record variable is not padded
  return std::max(data_begin_, packed ? data_end(records) : padded(data_end(records)));
}

bool Geometry::is_displaced_by(const Sizes& sizes, std::uint64_t records) const {
  const bool holds_records = records > 0 && sizes_.record > 0;
  if (sizes.header > data_begin_ && (holds_records || sizes_.fixed > 0)) {
    return true;
  }
  return holds_records && (sizes.fixed > sizes_.fixed || sizes.record > sizes_.record);
}

// When a record variable is added, PnetCDF 1.14.1 spreads the stored records out only if their start moves
// too, and otherwise garbles them. Returns the offset of that start if it must be forced to move.
std::optional<std::uint64_t> Geometry::record_start_to_move(const proto::Schema& schema) const {
  constexpr bool affected =
      PNETCDF_VERSION_MAJOR * 10000 + PNETCDF_VERSION_MINOR * 100 + PNETCDF_VERSION_SUB >= 11401;
  const auto first = std::ranges::find(places_, true, &Place::has_records);
  for (auto i = static_cast<std::uint32_t>(variables()); i < schema.variables().size(); ++i) {
    if (affected && first != places_.end() && schema.has_records(proto::VariableId{i})) {
      return first->origin;
    }
  }
  return std::nullopt;
}

// PnetCDF moves the data whenever the room that is asked for after the header is not there, so this asks for
// none while the header fits. A header that outgrew its room gets at least its own size again, which makes
// moves ever rarer.
Room Geometry::room_for(const proto::Schema& schema, std::uint64_t records,
                        std::uint64_t header_reserve) const {
  const Sizes sizes = sizes_of(schema);
  Room room;
  if (sizes.header > data_begin_ && !schema.variables().empty()) {
    const std::uint64_t end =
        checked_sum(sizes.header, std::max(header_reserve, variables() > 0 ? sizes.header : 0));
    room.after_header = proto::divide_up(end, data_alignment) * data_alignment - sizes.header;
  }
  const std::optional<std::uint64_t> start = records > 0 ? record_start_to_move(schema) : std::nullopt;
  if (start && sizes.fixed > 0) {
    room.before_records = *start + word - std::min(*start, data_begin_ + sizes.fixed);
  } else if (start && sizes.header <= *start) {
    // Without fixed variables, only room after the header can move the records.
    room.after_header = *start + data_alignment - sizes.header;
  }
  return room;
}

std::uint64_t Geometry::file_size_for(const Sizes& sizes, Room room, std::uint64_t records) const {
  const std::uint64_t begin = std::max(data_begin_, checked_sum(sizes.header, room.after_header));
  return checked_sum(checked_sum(begin, sizes.fixed), checked_product(records, sizes.record)) +
         room.before_records;
}

}  // namespace millrace::server::classic
