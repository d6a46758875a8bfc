#include "server/storage/hdf5/chunk_shelf.hpp"

#include <algorithm>

#include "proto/errors.hpp"
#include "server/storage/hdf5/types.hpp"

namespace millrace::server::hdf5 {
namespace {

// Returns the mask of the filters that were skipped.
std::uint32_t read_chunk(const Dataset& dataset, const hsize_t* start, std::span<std::byte> bytes) {
  std::uint32_t skipped = 0;
#if H5_VERSION_GE(2, 0, 0)
  std::size_t size = bytes.size();
  const herr_t result = H5Dread_chunk2(dataset.id(), H5P_DEFAULT, start, &skipped, bytes.data(), &size);
#else
  const herr_t result = H5Dread_chunk(dataset.id(), H5P_DEFAULT, start, &skipped, bytes.data());
#endif
  check(result, "read variable", dataset.name());
  return skipped;
}

}  // namespace

void decode_chunk(const Store& store, const Ticket& ticket, std::span<const std::byte> coded,
                  std::span<std::byte> values, codec::Coder& coder) {
  const proto::Variable& variable = store.schema()[ticket.variable];
  if (!ticket.coded) {
    std::ranges::copy(coded, values.begin());
  } else if (!coder.decode(store[ticket.variable].encoding.compression, size_of(variable.type), coded,
                           values)) {
    std::string place;
    for (const std::uint64_t index : ticket.box.start) {
      place += proto::concat(place.empty() ? "" : ", ", index);
    }
    proto::fail(ErrorCode::bad_file, "the chunk of variable '", variable.name, "' at (", place,
                ") is damaged");
  }
}

// Outside the pool, which only calls that every aggregator makes may change.
Dataset& ChunkShelf::open(proto::VariableId variable) {
  if (!dataset_ || variable != variable_) {
    dataset_.reset();
    handle_ = Handle();
    variable_ = variable;
    return dataset_.emplace(store_.file().id(), handle_, store_.schema()[variable], store_[variable]);
  }
  return *dataset_;
}

void ChunkShelf::fetch(Ticket& ticket, std::span<std::byte> slot) {
  Dataset& dataset = open(ticket.variable);
  const std::vector<hsize_t> start = sizes(ticket.box.start);
  hsize_t size = 0;
  // Some releases report an absent chunk as a failure. If it was a real one, HDF5's own read meets it again.
  ticket.coded = intersection(ticket.box, whole(dataset.stored().extent)).elements() > 0 &&
                 H5Dget_chunk_storage_size(dataset.id(), start.data(), &size) >= 0 && size > 0 &&
                 size <= slot.size() && read_chunk(dataset, start.data(), slot.first(size)) == 0;
  ticket.bytes = ticket.coded ? size : ticket.box.elements() * dataset.element_bytes();
  if (!ticket.coded) {
    dataset.read({ticket.box, slot.data()});
  }
}

void ChunkShelf::write_chunk(const Ticket& ticket, std::span<const std::byte> bytes) {
  const Dataset& dataset = open(ticket.variable);
  check(H5Dwrite_chunk(dataset.id(), H5P_DEFAULT, 0, sizes(ticket.box.start).data(), bytes.size(),
                       bytes.data()),
        "write variable", dataset.name());
}

void ChunkShelf::load(const Ticket& chunk) {
  Bench& bench = workshop_.own_bench();
  merged_ = bench.values.take(chunk.box.elements() * open(chunk.variable).element_bytes());
  const std::span<std::byte> slot = coded_.take(codec::Coder::bound(merged_.size()));
  Ticket fetched = chunk;
  fetch(fetched, slot);
  decode_chunk(store_, fetched, slot.first(fetched.bytes), merged_, bench.coder);
  merging_ = chunk;
}

void ChunkShelf::store(const Ticket& ticket, std::span<std::byte> bytes) {
  if (ticket.coded) {
    write_chunk(ticket, bytes);
    return;
  }
  for_each_chunk(ticket.box, store_[ticket.variable].chunks, [&](const Box& chunk) {
    if (!merging_ || merging_->variable != ticket.variable || merging_->box != chunk) {
      finish();
      load({ticket.variable, chunk});
    }
    copy_overlap({ticket.box, bytes.data()}, {chunk, merged_.data()}, open(ticket.variable).element_bytes());
  });
}

void ChunkShelf::finish() {
  if (const std::optional<Ticket> chunk = std::exchange(merging_, std::nullopt)) {
    const std::span<std::byte> slot = coded_.take(codec::Coder::bound(merged_.size()));
    const std::size_t size = workshop_.own_bench().coder.encode(
        store_[chunk->variable].encoding.compression, open(chunk->variable).element_bytes(), merged_, slot);
    write_chunk(*chunk, slot.first(size));
  }
}

}  // namespace millrace::server::hdf5
