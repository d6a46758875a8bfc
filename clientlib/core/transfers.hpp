// What decomposed writes and reads have in common.
#pragma once

#include "clientlib/core/states.hpp"

namespace millrace::detail {

// Makes every check that needs no other rank, for a write or a read with a buffer of `count` elements of
// `type`.
void check_transfer(const FileState& file, proto::VariableId id, const DecompositionState& map, Type type,
                    std::size_t count, std::optional<std::int64_t> record);

// The same for a region. It returns that with all that the caller left out.
proto::Slab checked_region(const FileState& file, proto::VariableId id, const DecompositionState& map,
                           Type type, std::size_t count, const Slab& given);

// Throws unless the decomposition can be used with the file. `use` is for the message.
void check_usable(const FileState& file, const DecompositionState& map, const std::string& use);

// Builds the collective call for a write, or for a read if `read_as` is given.
wire::Transfer transfer_of(FileState& file, proto::VariableId id, const DecompositionState& map,
                           std::optional<std::uint64_t> record, std::optional<Type> read_as = {});

// The same for a region. One that is a whole variable, or one index of its first dimension, is named so,
// because those can be read ahead.
wire::Transfer transfer_of(FileState& file, proto::VariableId id, const DecompositionState& map,
                           const proto::Slab& region, std::optional<Type> read_as = {});

// A smaller put or get does not go through staging.
constexpr std::uint64_t least_staged_bytes = 1U << 20;

// Whether a put or a get of that many bytes is better made as a transfer. All ranks must take part in one.
bool is_worth_a_transfer(const FileState& file, std::uint64_t bytes, bool is_collective);

// Collective. A decomposition in which rank 0 holds all of that many cells. The job keeps the latest few.
Decomposition held_by_first_rank(const std::shared_ptr<JobState>& job, std::uint64_t cells);

// The piece of one segment, with `buffer` as its room in staging.
client::StagedPiece piece_of(const wire::Transfer& call, client::Outbox::Stamp stamp,
                             const DecompositionState& map, const proto::Segment& segment,
                             proto::Arena::Buffer buffer);

inline std::uint32_t owner_of(const wire::Transfer& call, const DecompositionState& map,
                              const proto::Segment& segment) {
  return map.whole ? call.owner() : segment.owner;
}

inline std::size_t bytes_of(const proto::Segment& segment, const wire::Transfer& call) {
  return segment.cells.size() * size_of(proto::stored_type(call)) * proto::records_in(call);
}

}  // namespace millrace::detail
