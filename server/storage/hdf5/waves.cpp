#include "server/storage/hdf5/waves.hpp"

#include <algorithm>
#include <map>

#include "server/telemetry/timeline.hpp"

namespace millrace::server::hdf5 {

std::vector<ChunkTask> chunk_tasks(const Store& store, std::span<const VariableBlock> blocks) {
  std::map<std::pair<proto::VariableId, proto::Shape>, std::vector<const Block*>> met;
  for (const VariableBlock& each : blocks) {
    for_each_chunk(each.block.box, store[each.variable].chunks, [&](const Box& chunk) {
      met[{each.variable, chunk.start}].push_back(&each.block);
    });
  }
  std::vector<ChunkTask> tasks;
  tasks.reserve(met.size());
  for (auto& [key, sources] : met) {
    tasks.push_back({{key.first, {key.second, store[key.first].chunks}, true}, std::move(sources)});
  }
  return tasks;
}

std::byte* in_place(const ChunkTask& task, std::size_t element_bytes) {
  const Block& block = *task.blocks.front();
  const Box& chunk = task.ticket.box;
  const bool inside = task.blocks.size() == 1 && intersection(chunk, block.box) == chunk;
  return inside ? contiguous_part(block, chunk, element_bytes) : nullptr;
}

std::size_t Waves::plain_bytes(const ChunkTask& task) const {
  return task.ticket.box.elements() * size_of(store_.schema()[task.ticket.variable].type);
}

void Waves::advance() {
  current_ = {};
  const auto room_for = [&](const ChunkTask& task) { return codec::Coder::bound(plain_bytes(task)); };
  const std::span<ChunkTask> left = std::span(tasks_).subspan(taken_);
  std::size_t count = 0;
  std::size_t bytes = 0;
  while (count < left.size() && (count == 0 || bytes + room_for(left[count]) <= workshop_.wave_bytes())) {
    bytes += room_for(left[count++]);
  }
  std::span<std::byte> memory = workshop_.wave(bytes);
  for (ChunkTask& task : left.first(count)) {
    task.slot = memory.first(room_for(task));
    memory = memory.subspan(task.slot.size());
  }
  current_ = left.first(count);
  taken_ += count;
}

void Waves::for_each(const std::function<void(ChunkTask&, Bench&)>& work) const {
  Timed timed(Phase::codec);
  std::size_t largest = 0;
  for (const ChunkTask& task : current_) {
    timed.count(plain_bytes(task));
    largest = std::max(largest, plain_bytes(task));
  }
  workshop_.for_each(current_.size(), largest,
                     [&](std::size_t index, Bench& bench) { work(current_[index], bench); });
}

std::string Waves::manifest() const {
  std::vector<Ticket> tickets;
  for (const ChunkTask& task : current_) {
    tickets.push_back(task.ticket);
  }
  return tickets.empty() ? std::string() : pack(tickets);
}

void send(const Team& team, std::uint32_t to, std::span<std::byte> bytes) {
  const Team::Parcel parcel{to, bytes};
  team.exchange({&parcel, 1}, {});
}

void receive(const Team& team, std::uint32_t from, std::span<std::byte> bytes) {
  const Team::Parcel parcel{from, bytes};
  team.exchange({}, {&parcel, 1});
}

std::vector<Ticket> receive_manifest(const Team& team, std::uint32_t from, std::size_t bytes) {
  if (bytes == 0) {
    return {};
  }
  std::string manifest(bytes, '\0');
  receive(team, from, std::as_writable_bytes(std::span(manifest)));
  return unpack<std::vector<Ticket>>(std::move(manifest));
}

}  // namespace millrace::server::hdf5
