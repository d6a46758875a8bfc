// Blocks of compressed variables, sorted into chunks and taken a bounded number of bytes at a time.
#pragma once

#include <span>
#include <vector>

#include "server/storage/hdf5/packing.hpp"
#include "server/storage/hdf5/store.hpp"
#include "server/storage/hdf5/workshop.hpp"

namespace millrace::server::hdf5 {

struct VariableBlock {
  proto::VariableId variable{};
  Block block;
};

// What an aggregator tells the file's owner about one chunk.
struct Ticket {
  proto::VariableId variable{};
  Box box;             // the chunk, or the part of it that the values are for
  bool coded = false;  // or else the bytes are plain values
  std::uint64_t bytes = 0;
};

template <bool packing>
void fields(Archive<packing>& archive, Ticket& ticket) {
  archive(ticket.variable, ticket.box.start, ticket.box.count, ticket.coded, ticket.bytes);
}

struct ChunkTask {
  Ticket ticket;
  std::vector<const Block*> blocks;  // those that meet the ticket's box
  std::span<std::byte> slot;         // room for its bytes, while it is in the wave
};

// One task for each chunk that the blocks meet, in the order of variables and chunks.
std::vector<ChunkTask> chunk_tasks(const Store& store, std::span<const VariableBlock> blocks);

// The task's chunk where it lies in a block, or null if it must be put together.
std::byte* in_place(const ChunkTask& task, std::size_t element_bytes);

class Waves {
 public:
  Waves(const Store& store, Workshop& workshop, std::vector<ChunkTask> tasks)
      : store_(store), workshop_(workshop), tasks_(std::move(tasks)) {}

  // Moves on to the next wave, which is empty after the last.
  void advance();
  std::span<ChunkTask> current() const { return current_; }
  void for_each(const std::function<void(ChunkTask&, Bench&)>& work) const;

  // The wave's tickets, packed, or nothing if it is empty.
  std::string manifest() const;

 private:
  std::size_t plain_bytes(const ChunkTask& task) const;

  const Store& store_;
  Workshop& workshop_;
  std::vector<ChunkTask> tasks_;
  std::size_t taken_ = 0;
  std::span<ChunkTask> current_;
};

// Between two aggregators only.
void send(const Team& team, std::uint32_t to, std::span<std::byte> bytes);
void receive(const Team& team, std::uint32_t from, std::span<std::byte> bytes);
std::vector<Ticket> receive_manifest(const Team& team, std::uint32_t from, std::size_t bytes);

}  // namespace millrace::server::hdf5
