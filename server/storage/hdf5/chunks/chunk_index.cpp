#include "server/storage/hdf5/chunks/chunk_index.hpp"

#include "proto/base/errors.hpp"
#include "server/storage/hdf5/library/types.hpp"

namespace millrace::server::hdf5 {
namespace {

using proto::Shape;
using proto::VariableId;

// Opening a dataset costs as much as finding this many of its chunks.
constexpr std::size_t most_neighbours = 16;
constexpr std::size_t most_remembered_variables = 4096;

herr_t read_chunk(hid_t dataset, const Shape& start, std::uint32_t& skipped_filters, void* buffer) {
#if H5_VERSION_GE(2, 0, 0)
  std::size_t room = SIZE_MAX;
  return H5Dread_chunk2(dataset, H5P_DEFAULT, sizes(start).data(), &skipped_filters, buffer, &room);
#else
  return H5Dread_chunk(dataset, H5P_DEFAULT, sizes(start).data(), &skipped_filters, buffer);
#endif
}

std::uint64_t chunk_ordinal(const StoredVariable& stored, const Shape& start) {
  std::uint64_t ordinal = 0;
  for (std::size_t d = 0; d < start.size(); ++d) {
    ordinal = ordinal * proto::divide_up(stored.extent[d], stored.chunks[d]) + start[d] / stored.chunks[d];
  }
  return ordinal;
}

// Moves `start` to the next chunk in C order. Returns false if there is none.
bool advance_to_next_chunk(const StoredVariable& stored, Shape& start) {
  for (std::size_t d = start.size(); d-- > 0;) {
    start[d] += stored.chunks[d];
    if (start[d] < stored.extent[d]) {
      return true;
    }
    start[d] = 0;
  }
  return false;
}

}  // namespace

// This intercepts a read of the chunk, because H5Dget_chunk_info_by_coord goes through all of the dataset's
// chunks in HDF5 1.10.
std::optional<ChunkLocation> ChunkIndex::look_up(VariableId variable, const Shape& start) {
  const hid_t dataset = nc_file_.dataset_id(variable);
  std::uint32_t skipped = 0;
  const auto found =
      nc_file_.file().io().intercept([&](void* buffer) { read_chunk(dataset, start, skipped, buffer); });
  if (!found || found->empty()) {
    return std::nullopt;
  }
  return ChunkLocation{.address = found->begin, .bytes = found->size(), .skipped_filters = skipped};
}

std::optional<ChunkLocation> ChunkIndex::look_up_with_neighbours(VariableId variable, const Shape& start) {
  const bool reopened = opening_ != nc_file_.file().openings();
  opening_ = nc_file_.file().openings();
  if (reopened || remembered_.size() > most_remembered_variables) {
    remembered_.clear();
  }
  const StoredVariable& stored = nc_file_[variable];
  const std::uint64_t ordinal = chunk_ordinal(stored, start);
  auto& [first, locations] = remembered_[variable];
  if (ordinal >= first && ordinal - first < locations.size()) {
    return locations[ordinal - first];
  }
  const std::size_t wanted =
      nc_file_.file().dataset_handle(index_of(variable)).is_open() ? 1 : most_neighbours;
  first = ordinal;
  locations.clear();
  Shape next = start;
  for (bool more = true; more && locations.size() < wanted;) {
    const auto location = look_up(variable, next);
    if (!location) {
      break;
    }
    locations.push_back(*location);
    more = advance_to_next_chunk(stored, next);
  }
  return locations.empty() ? std::nullopt : std::optional(locations.front());
}

// look_up() cannot tell an absent chunk from a failure. So this has HDF5 read the chunk's first element,
// which throws if the failure was real, and otherwise gives the fill value.
ChunkLocation ChunkIndex::confirm_absent(VariableId variable, const Shape& start) {
  const std::string value =
      nc_file_.dataset(variable).get(slab_of({.start = start, .count = Shape(start.size(), 1)}));
  const auto found = look_up(variable, start);
  if (found) {
    return *found;  // the first look_up() met a transient failure
  }
  ChunkLocation location;
  value.copy(location.fill.data(), location.fill.size());
  return location;
}

ChunkLocation ChunkIndex::find(VariableId variable, const Shape& start) {
  const StoredVariable& stored = nc_file_[variable];
  if (stored.chunks.empty()) {
    return {.address = stored.offset,
            .bytes = proto::element_count(stored.extent) * nc_file_.element_bytes(variable)};
  }
  const auto location = nc_file_.file().options().writable ? look_up(variable, start)
                                                           : look_up_with_neighbours(variable, start);
  return location ? *location : confirm_absent(variable, start);
}

std::uint64_t ChunkIndex::insert(VariableId variable, const Shape& start, std::uint64_t bytes,
                                 proto::Range old, std::uint32_t writer) {
  const hid_t dataset = nc_file_.dataset_id(variable);
  const std::string& name = nc_file_.schema()[variable].name;
  const auto transfer = [&](void* buffer) {
    check(H5Dwrite_chunk(dataset, H5P_DEFAULT, 0, sizes(start).data(), bytes, buffer), "write variable",
          name);
  };
  CrashSafeIo& io = nc_file_.file().io();
  io.allocator().align(nc_file_.alignment(index_of(variable)));
  const auto allocated =
      nc_file_[variable].uses_our_codec ? io.place_chunk(old, writer, transfer) : io.intercept(transfer);
  io.allocator().align({});
  if (!allocated || allocated->size() != bytes) {
    proto::fail(ErrorCode::storage, "cannot write variable '", name, "': HDF5 gave no address for a chunk");
  }
  return allocated->begin;
}

ChunkLocation ChunkIndex::find_or_allocate(VariableId variable, const Shape& start) {
  const StoredVariable& stored = nc_file_[variable];
  CrashSafeIo& io = nc_file_.file().io();
  std::optional<ChunkLocation> location =
      stored.chunks.empty() ? find(variable, start) : look_up(variable, start);
  if (!location) {
    if (!failed_for_absence()) {
      fail_call("write variable", nc_file_.schema()[variable].name);
    }
    const std::uint64_t bytes = proto::element_count(stored.chunks) * nc_file_.element_bytes(variable);
    location = ChunkLocation{.address = insert(variable, start, bytes, {}, 0), .bytes = bytes};
    nc_file_.unwritten().note_allocated(variable, start, location->address);
    if (stored.is_confirmed(start)) {
      io.require_values_first();  // the chunk takes the place of confirmed fill values
    }
  }
  io.prepare_direct_write({.begin = location->address, .end = location->address + location->bytes});
  return *location;
}

std::uint64_t ChunkIndex::allocate(VariableId variable, const Shape& start, std::uint64_t bytes,
                                   std::uint32_t writer) {
  // HDF5 leaves a chunk of unchanged size where it is, with its old filter mask. If the chunk is flushed or
  // has a mask, it is first given another size, which makes HDF5 move it.
  const ChunkLocation found = look_up(variable, start).value_or(ChunkLocation{});
  proto::Range old{.begin = found.address, .end = found.address + found.bytes};
  if (old.size() == bytes &&
      (found.skipped_filters != 0 || nc_file_.file().allocator().is_flushed(old.begin))) {
    const std::uint64_t interim = insert(variable, start, bytes + 1, old, writer);
    old = {.begin = interim, .end = interim + bytes + 1};
  }
  const std::uint64_t address =
      insert(variable, start, bytes, old.size() == bytes ? proto::Range{} : old, writer);

  // An open dataset caches its latest chunk with the filter mask from before the write, which for the only
  // chunk of a new dataset is undefined. Closing the dataset drops that entry.
  const auto stored = look_up(variable, start);
  if (!stored || stored->skipped_filters != 0) {
    nc_file_.file().dataset_handle(index_of(variable)) = Handle();
  }
  nc_file_.file().io().prepare_direct_write({.begin = address, .end = address + bytes});
  return address;
}

}  // namespace millrace::server::hdf5
