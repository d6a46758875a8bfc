#include <algorithm>
#include <array>

#include "server/storage/hdf5/chunk_shelf.hpp"
#include "server/storage/hdf5/compressed.hpp"

namespace millrace::server::hdf5 {
namespace {

using Reply = std::array<std::uint64_t, 2>;  // a ticket's `coded` and `bytes`; no bytes if the owner failed

void decode(const Store& store, const ChunkTask& task, Bench& bench) {
  const std::size_t element_bytes = size_of(store.schema()[task.ticket.variable].type);
  const std::size_t bytes = task.ticket.box.elements() * element_bytes;
  std::byte* const target = in_place(task, element_bytes);
  const std::span<std::byte> values = target != nullptr ? std::span(target, bytes) : bench.values.take(bytes);
  decode_chunk(store, task.ticket, task.slot.first(task.ticket.bytes), values, bench.coder);
  if (target == nullptr) {
    for (const Block* block : task.blocks) {
      copy_overlap({task.ticket.box, values.data()}, *block, element_bytes);
    }
  }
}

class Reading {
 public:
  Reading(Store& store, Workshop& workshop, std::span<const VariableBlock> mine)
      : store_(store),
        workshop_(workshop),
        team_(store.file().team()),
        owner_(store.file().access().owner),
        waves_(store, workshop, chunk_tasks(store, mine)) {}

  void run() {
    const bool alone = store_.file().access().kind == Access::Kind::reading;
    while (alone ? fetch_alone() : fetch_through_owner()) {
      failure_.guard([&] {
        waves_.for_each([&](const ChunkTask& task, Bench& bench) {
          if (task.ticket.bytes != 0) {
            decode(store_, task, bench);
          }
        });
      });
    }
    store_.file().look([&] { failure_.rethrow(); });
  }

 private:
  void fetch_own() {
    ChunkShelf shelf(store_, workshop_);
    for (ChunkTask& task : waves_.current()) {
      shelf.fetch(task.ticket, task.slot);
    }
  }

  bool fetch_alone() {
    failure_.guard([&] {
      waves_.advance();
      fetch_own();
    });
    return !waves_.current().empty() && !failure_.happened();
  }

  bool fetch_through_owner() {
    failure_.guard([&] { waves_.advance(); });
    std::string manifest = waves_.manifest();
    std::vector<std::uint64_t> sizes(team_.size());
    sizes[team_.rank()] = manifest.size();
    team_.sum(sizes);
    if (team_.rank() == owner_) {
      for (std::uint32_t peer = 0; peer < team_.size(); ++peer) {
        serve(peer, receive_manifest(team_, peer, peer == owner_ ? 0 : sizes[peer]));
      }
      failure_.guard([&] { fetch_own(); });
    } else {
      ask(manifest);
    }
    return std::ranges::max(sizes) != 0;
  }

  void ask(std::string& manifest) const {
    send(team_, owner_, std::as_writable_bytes(std::span(manifest)));
    for (ChunkTask& task : waves_.current()) {
      Reply reply{};
      receive(team_, owner_, std::as_writable_bytes(std::span(reply)));
      task.ticket.coded = reply[0] != 0;
      task.ticket.bytes = reply[1];
      receive(team_, owner_, task.slot.first(task.ticket.bytes));
    }
  }

  void serve(std::uint32_t peer, std::vector<Ticket> tickets) {
    ChunkShelf shelf(store_, workshop_);
    for (Ticket& ticket : tickets) {
      Reply reply{};
      std::span<std::byte> slot;
      failure_.guard([&] {
        const std::size_t plain = ticket.box.elements() * size_of(store_.schema()[ticket.variable].type);
        slot = workshop_.in_transit(codec::Coder::bound(plain));
        shelf.fetch(ticket, slot);
        reply = {ticket.coded ? 1U : 0U, ticket.bytes};
      });
      send(team_, peer, std::as_writable_bytes(std::span(reply)));
      send(team_, peer, slot.first(reply[1]));
    }
  }

  Store& store_;
  Workshop& workshop_;
  const Team& team_;
  std::uint32_t owner_;
  Waves waves_;
  FirstFailure failure_;
};

}  // namespace

void read_compressed(Store& store, Workshop& workshop, std::span<const VariableBlock> mine) {
  Reading(store, workshop, mine).run();
  workshop.release_excess();
}

}  // namespace millrace::server::hdf5
