// The limits on sizes and counts. Input beyond a limit is refused before anything is allocated for it.
#pragma once

#include <cstdint>

namespace millrace::proto::limits {

constexpr std::uint64_t name_bytes = 256;  // netCDF's own
constexpr std::uint64_t path_bytes = 4096;
constexpr std::uint64_t variable_dimensions = 32;  // HDF5's own
constexpr std::uint64_t definitions = 1U << 20;    // groups, dimensions or variables of one file, each
constexpr std::uint64_t attributes = 65000;        // of one owner; HDF5 numbers them in 16 bits
constexpr std::uint64_t value_bytes = 16U << 20;   // one attribute, or one string
constexpr std::uint64_t frame_bytes = 64U << 20;
constexpr std::uint64_t piece_elements = 1U << 17;
constexpr std::uint64_t piece_bytes = piece_elements * sizeof(double);
constexpr std::uint64_t records_per_read = 1U << 10;  // that one call reads ahead
// How many calls beyond those carried out a rank may send staged pieces or requests for, without credit.
constexpr std::uint64_t calls_before_credit = 1U << 12;
constexpr std::uint64_t calls_ahead = 1U << 16;  // how far a rank may be ahead of the calls carried out
constexpr std::uint64_t ranks = 1U << 22;
constexpr std::uint64_t rounds = 1U << 20;
constexpr std::uint64_t records = (1ULL << 31) - 1;          // the length of an unlimited dimension
constexpr std::uint64_t streams = 256;                       // in one stream file
constexpr std::uint64_t stream_variables = 20000;            // in one stream file, over all its streams
constexpr std::uint64_t stream_fields = 100000;              // fields and coordinates that a model defines
constexpr std::uint64_t regridded_cells = (1ULL << 31) - 1;  // of a weight file's source or destination
constexpr std::uint64_t least_staging = 4096;
constexpr std::uint64_t least_memory = 64U << 10;

}  // namespace millrace::proto::limits
