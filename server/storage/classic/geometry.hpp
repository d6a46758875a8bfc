// Where the variables of a classic file lie, and where new definitions will put them.
#pragma once

#include <cstdint>
#include <vector>

#include "proto/model/schema.hpp"
#include "server/storage/classic/dataset.hpp"

namespace millrace::server::classic {

constexpr std::uint64_t word = 4;  // a tag or a type in the header, and the unit of padding

// The bytes that a schema takes in a file, padding included.
struct Sizes {
  std::uint64_t header = 0;
  std::uint64_t fixed = 0;   // all variables without records
  std::uint64_t record = 0;  // one record of all the others
};

// The least free space that PnetCDF is asked to leave.
struct Room {
  std::uint64_t after_header = 0;
  std::uint64_t before_records = 0;
};

Sizes sizes_of(const proto::Schema& schema);

// The length of the record dimension, or 0 without one.
std::uint64_t record_count(const proto::Schema& schema);

// The offset of each variable, and then the bytes from one record to the next. The dataset is in data mode.
std::vector<std::uint64_t> read_offsets(const Dataset& dataset, const proto::Schema& schema);

class Geometry {
 public:
  Geometry() = default;

  Geometry(std::span<const std::uint64_t> offsets, const proto::Schema& schema);

  std::size_t variables() const { return places_.size(); }
  std::uint64_t origin(proto::VariableId variable) const { return places_[index_of(variable)].origin; }
  std::uint64_t record_stride(proto::VariableId variable) const;
  std::uint64_t address(const ValueRun& value_run) const;
  std::uint64_t element_bytes(proto::VariableId variable) const;

  std::uint64_t header_size() const { return sizes_.header; }
  std::uint64_t data_begin() const { return data_begin_; }  // 0 without variables

  // The end of the last value, and the size of the file, which includes the padding after that value.
  std::uint64_t data_end(std::uint64_t records) const;
  std::uint64_t file_size(std::uint64_t records) const;

  // Whether laying the file out for the new `sizes` of its header and its variables would move stored values.
  bool is_displaced_by(const Sizes& sizes, std::uint64_t records) const;

  // The room to ask for when the file is laid out for the new `schema`, and the file's size afterwards.
  Room room_for(const proto::Schema& schema, std::uint64_t records, std::uint64_t header_reserve) const;
  std::uint64_t file_size_for(const Sizes& sizes, Room room, std::uint64_t records) const;

 private:
  std::optional<std::uint64_t> record_start_to_move(const proto::Schema& schema) const;

  struct Place {
    std::uint64_t origin;
    std::uint8_t element_bytes;
    bool has_records;
  };

  std::vector<Place> places_;
  Sizes sizes_;
  std::uint64_t record_stride_ = 0;
  std::uint64_t data_begin_ = 0;
  std::uint64_t fixed_end_ = 0;         // of the last value without records, or of the header
  std::uint64_t first_record_end_ = 0;  // 0 without record variables
};

}  // namespace millrace::server::classic
