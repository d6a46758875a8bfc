// The limits on sizes and counts. Input beyond a limit is refused before anything is allocated for it.
#pragma once

#include <cstdint>

namespace millrace::proto::limits {

constexpr std::uint64_t name_bytes = 256;          // netCDF's own
constexpr std::uint64_t path_bytes = 4095;         // Linux's own, less the NUL
constexpr std::uint64_t new_path_bytes = 4000;     // of a file to create, whose side files have longer paths
constexpr std::uint64_t links = 40;                // that one path leads through; Linux's own
constexpr std::uint64_t variable_dimensions = 32;  // HDF5's own
constexpr std::uint64_t definitions = 1U << 20;    // groups, dimensions or variables of an opened file, each
constexpr std::uint64_t new_definitions = 1U << 17;  // the same, beyond which none can be added
constexpr std::uint64_t attributes = 65000;          // of one owner; HDF5 numbers them in 16 bits
constexpr std::uint64_t value_bytes = 16U << 20;     // one attribute, or one string
constexpr std::uint64_t frame_bytes = 64U << 20;
constexpr std::uint64_t piece_elements = 1U << 17;
constexpr std::uint64_t piece_bytes = piece_elements * sizeof(double);
// A piece of this size travels through a socket without a copy. Smaller ones are copied into one payload.
constexpr std::uint64_t least_own_payload_bytes = 32U << 10;
constexpr std::uint64_t records_per_read = 1U << 10;  // that one call reads ahead
// How many calls beyond those carried out a rank may send staged pieces or requests for, without credit.
constexpr std::uint64_t calls_before_credit = 1U << 12;
constexpr std::uint64_t calls_ahead = 1U << 16;  // how far a rank may be ahead of the calls carried out
constexpr std::uint64_t kinds_of_call = 32;      // in a report of times
constexpr std::uint64_t ranks = 1U << 22;
constexpr std::uint64_t rounds = 1U << 20;
constexpr std::uint64_t records = (1ULL << 31) - 1;  // the length of an unlimited dimension
// One call may skip this much fill along an unlimited dimension, or this many records of any size.
constexpr std::uint64_t skipped_bytes = 64ULL << 30;
constexpr std::uint64_t skipped_records = 16;
constexpr std::uint64_t least_skipped_record_bytes = 256;    // a smaller record takes as long to fill
constexpr std::uint64_t streams = 256;                       // in one stream file
constexpr std::uint64_t stream_variables = 20000;            // in one stream file, over all its streams
constexpr std::uint64_t stream_levels = 1000;                // in one `levels`
constexpr std::uint64_t stream_points = 2000;                // in one stream
constexpr std::uint64_t stream_fields = 100000;              // fields and coordinates that a model defines
constexpr std::uint64_t regridded_cells = (1ULL << 31) - 1;  // of a weight file's source or destination
constexpr std::uint64_t least_staging = 4096;
constexpr std::uint64_t least_memory = 64U << 10;

}  // namespace millrace::proto::limits
