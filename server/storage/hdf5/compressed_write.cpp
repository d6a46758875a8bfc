#include <algorithm>

#include "proto/elements.hpp"
#include "server/storage/hdf5/chunk_shelf.hpp"
#include "server/storage/hdf5/compressed.hpp"
#include "server/storage/hdf5/room.hpp"

namespace millrace::server::hdf5 {
namespace {

// A chunk that the blocks do not cover goes to the owner as plain parts, to be merged with the rest of it.
std::vector<ChunkTask> with_parts_split_off(const Store& store, std::vector<ChunkTask> chunks) {
  std::vector<ChunkTask> tasks;
  for (ChunkTask& task : chunks) {
    const Box present = intersection(task.ticket.box, whole(store[task.ticket.variable].extent));
    std::uint64_t covered = 0;
    for (const Block* block : task.blocks) {
      covered += intersection(block->box, present).elements();
    }
    if (covered == present.elements()) {
      tasks.push_back(std::move(task));
      continue;
    }
    for (const Block* block : task.blocks) {
      tasks.push_back({{task.ticket.variable, intersection(block->box, present), false}, {block}});
    }
  }
  return tasks;
}

void gather(const ChunkTask& task, std::byte* values, std::size_t element_bytes) {
  for (const Block* block : task.blocks) {
    copy_overlap(*block, {task.ticket.box, values}, element_bytes);
  }
}

void encode(const Store& store, ChunkTask& task, Bench& bench) {
  const StoredVariable& stored = store[task.ticket.variable];
  const std::size_t element_bytes = size_of(store.schema()[task.ticket.variable].type);
  const std::size_t bytes = task.ticket.box.elements() * element_bytes;
  if (!task.ticket.coded) {
    gather(task, task.slot.data(), element_bytes);
    task.ticket.bytes = bytes;
    return;
  }
  std::byte* values = in_place(task, element_bytes);
  if (values == nullptr) {
    values = bench.values.take(bytes).data();
    if (intersection(task.ticket.box, whole(stored.extent)) != task.ticket.box) {
      proto::fill_with({values, bytes}, stored.fill);  // the variable may grow into the rest
    }
    gather(task, values, element_bytes);
  }
  task.ticket.bytes =
      bench.coder.encode(stored.encoding.compression, element_bytes, {values, bytes}, task.slot);
}

class Writing {
 public:
  Writing(Store& store, Workshop& workshop, std::span<const VariableBlock> mine)
      : store_(store),
        workshop_(workshop),
        team_(store.file().team()),
        owner_(store.file().access().owner),
        waves_(store, workshop, with_parts_split_off(store, chunk_tasks(store, mine))) {}

  // An aggregator encodes its next wave while the owner stores the others' last.
  void run() {
    encode_next();
    while (announce()) {
      store_.prepare_change({}, sizes_[team_.size()]);
      prepare_to_receive();
      store_.file().change([&] {
        team_.rank() == owner_ ? store_wave() : send_wave();
        encode_next();
        failure_.rethrow();
      });
    }
    if (sizes_.back() != 0) {
      store_.file().change([&] { failure_.rethrow(); });
    }
  }

 private:
  void encode_next() {
    manifest_.clear();
    failure_.guard([&] {
      waves_.advance();
      waves_.for_each([&](ChunkTask& task, Bench& bench) { encode(store_, task, bench); });
      manifest_ = waves_.manifest();
    });
  }

  // Whether there is a wave to store.
  bool announce() {
    sizes_.assign(team_.size() + 2, 0);
    sizes_[team_.rank()] = manifest_.size();
    sizes_[team_.size()] = room_needed();
    sizes_.back() = failure_.happened() ? 1 : 0;
    team_.sum(sizes_);
    return sizes_[team_.size()] != 0 && sizes_.back() == 0;
  }

  std::uint64_t room_needed() const {
    std::uint64_t bytes = 0;
    const Ticket* previous = nullptr;
    for (const ChunkTask& task : waves_.current()) {
      const Ticket& ticket = task.ticket;
      const proto::Shape& chunks = store_[ticket.variable].chunks;
      const std::size_t plain = proto::element_count(chunks) * size_of(store_.schema()[ticket.variable].type);
      const bool same_index = previous != nullptr && previous->variable == ticket.variable;
      bytes += ticket.coded ? ticket.bytes : codec::Coder::bound(plain);
      bytes += index_bytes(1, chunks.size()) - (same_index ? index_bytes(0, chunks.size()) : 0);
      previous = &ticket;
    }
    return bytes;
  }

  // Once the others are sending, an owner that ran out of memory would leave them waiting.
  void prepare_to_receive() {
    std::uint64_t largest = 0;
    for (const ChunkTask& task : team_.rank() == owner_ ? std::span<ChunkTask>() : waves_.current()) {
      largest = std::max<std::uint64_t>(largest, task.ticket.bytes);
    }
    team_.maximum({&largest, 1});
    store_.file().change([&] { workshop_.in_transit(team_.rank() == owner_ ? largest : 0); });
  }

  void send_wave() {
    std::vector<Team::Parcel> parcels{{owner_, std::as_writable_bytes(std::span(manifest_))}};
    for (const ChunkTask& task : waves_.current()) {
      parcels.push_back({owner_, task.slot.first(task.ticket.bytes)});
    }
    team_.exchange(parcels, {});
  }

  // The others come first, so that they can go on.
  void store_wave() {
    ChunkShelf shelf(store_, workshop_);
    const auto unless_failed = [&](const std::function<void()>& work) {
      if (!failure_.happened()) {
        failure_.guard(work);
      }
    };
    for (std::uint32_t peer = 0; peer < team_.size(); ++peer) {
      for (const Ticket& ticket : receive_manifest(team_, peer, peer == owner_ ? 0 : sizes_[peer])) {
        const std::span<std::byte> bytes = workshop_.in_transit(ticket.bytes);
        receive(team_, peer, bytes);
        unless_failed([&] { shelf.store(ticket, bytes); });
      }
    }
    for (const ChunkTask& task : waves_.current()) {
      unless_failed([&] { shelf.store(task.ticket, task.slot.first(task.ticket.bytes)); });
    }
    unless_failed([&] { shelf.finish(); });
  }

  Store& store_;
  Workshop& workshop_;
  const Team& team_;
  std::uint32_t owner_;
  Waves waves_;
  std::string manifest_;
  std::vector<std::uint64_t> sizes_;  // of each aggregator's manifest; then the room needed, and the failures
  FirstFailure failure_;
};

}  // namespace

void write_compressed(Store& store, Workshop& workshop, std::span<const VariableBlock> mine) {
  Writing(store, workshop, mine).run();
  workshop.release_excess();
}

}  // namespace millrace::server::hdf5
