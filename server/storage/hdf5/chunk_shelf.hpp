// Compressed chunks into and out of a file, past HDF5's filters.
#pragma once

#include <optional>

#include "server/storage/hdf5/waves.hpp"

namespace millrace::server::hdf5 {

// For an aggregator that has the file open by itself. Nothing here is collective.
class ChunkShelf {
 public:
  ChunkShelf(const Store& store, Workshop& workshop) : store_(store), workshop_(workshop) {}

  // Plain values are merged with what their chunk holds, and stored by finish() at the latest.
  void store(const Ticket& ticket, std::span<std::byte> bytes);
  void finish();

  // Fills `slot`, and tells in the ticket with what. A chunk that is absent, or that was stored without one
  // of its filters, comes as plain values.
  void fetch(Ticket& ticket, std::span<std::byte> slot);

 private:
  Dataset& open(proto::VariableId variable);
  void load(const Ticket& chunk);
  void write_chunk(const Ticket& ticket, std::span<const std::byte> bytes);

  const Store& store_;
  Workshop& workshop_;
  proto::VariableId variable_{};  // of the open dataset
  Handle handle_;
  std::optional<Dataset> dataset_;
  std::optional<Ticket> merging_;  // the chunk whose values are on the workshop's own bench
  std::span<std::byte> merged_;
  codec::Buffer coded_;
};

// Throws if the chunk is damaged.
void decode_chunk(const Store& store, const Ticket& ticket, std::span<const std::byte> coded,
                  std::span<std::byte> values, codec::Coder& coder);

}  // namespace millrace::server::hdf5
