#include "server/rearrange/mover.hpp"

#include <algorithm>
#include <cstring>

#include "proto/elements.hpp"

namespace millrace::server {
namespace {

using namespace proto;

Target target_of(const Shipment& shipment) {
  return {shipment.transfer->variable, shipment.transfer->record, shipment.passage->route->shape()};
}

Load load_of(const StoredFile& file, const Shipment& shipment) {
  const auto& [transfer, passage] = shipment;
  return {transfer->variable,      transfer->record.value_or(0), file.layout(transfer->variable),
          size_of(transfer->type), &passage->route->shares(),    passage->first_round,
          passage->end_round()};
}

// Calls `visit(round, slot, width)` for each round of each shipment.
template <class Visit>
void for_each_round(std::span<const Shipment> batch, Visit visit) {
  for (const auto& [transfer, passage] : batch) {
    for (std::uint32_t round = passage->first_round; round < passage->end_round(); ++round) {
      visit(passage->route->round(round), passage->slots[round - passage->first_round].get(),
            size_of(transfer->type));
    }
  }
}

std::span<std::byte> in_block(const Move& move, std::span<const Shipment> batch) {
  const auto& [transfer, passage] = batch[move.load];
  const std::size_t width = size_of(transfer->type);
  const std::uint64_t offset = move.elements.begin - passage->route->block(move.round).begin;
  return {passage->slots[move.round - passage->first_round].get() + offset * width,
          move.elements.size() * width};
}

std::uint64_t bytes_in(std::span<const Extent> extents, const Schema& schema) {
  std::uint64_t bytes = 0;
  for (const Extent& extent : extents) {
    bytes += extent.count * size_of(schema[extent.variable].type);
  }
  return bytes;
}

bool always_fits(Type from, Type to) {
  return from == to || to == Type::float64 || (to == Type::float32 && from != Type::float64);
}

}  // namespace

Mover::Mover(const Team& team, std::uint64_t exchange_bytes)
    : team_(&team),
      arena_(exchange_bytes, Arena::Sharing::none),
      exchange_(arena_.allocate(arena_.capacity())) {}

// The subset rearranger's stage between the ranks' homes and the owners of their elements.
void Mover::relay(std::span<const Shipment> batch, Direction direction) const {
  std::vector<Team::Parcel> at_homes;
  std::vector<Team::Parcel> at_owners;
  for_each_round(batch, [&](const Route::Round& round, std::byte* slot, std::size_t width) {
    for (const auto& [peer, at, elements] : round.owners) {
      at_homes.push_back({peer, {slot + at * width, elements * width}});
    }
    for (const auto& [peer, at, elements] : round.homes) {
      at_owners.push_back({peer, {slot + at * width, elements * width}});
    }
  });
  if (direction == Direction::to_file) {
    team_->exchange(at_homes, at_owners);
  }
  for_each_round(batch, [&](const Route::Round& round, std::byte* slot, std::size_t width) {
    std::byte* packed = round.homes.empty() ? nullptr : slot + round.homes.front().at * width;
    for (const Segment* segment : round.relayed) {
      if (direction == Direction::to_file) {
        segment->cells.scatter(packed, slot, width);
      } else {
        segment->cells.gather(slot, packed, width);
      }
      packed += segment->cells.size() * width;
    }
  });
  if (direction == Direction::from_file) {
    team_->exchange(at_owners, at_homes);
  }
}

void Mover::exchange(const Wave& wave, std::span<const Shipment> batch, Direction direction) const {
  std::vector<Team::Parcel> at_owner;
  std::vector<Team::Parcel> at_writer;
  for (const Move& move : wave.moves) {
    if (!move.staged_at) {
      continue;
    }
    std::byte* const staged = exchange_.get() + *move.staged_at;
    const std::size_t bytes = move.elements.size() * size_of(batch[move.load].transfer->type);
    if (move.owner != team_->rank()) {
      at_writer.push_back({move.owner, {staged, bytes}});
    } else if (move.writer != team_->rank()) {
      at_owner.push_back({move.writer, in_block(move, batch)});
    } else if (direction == Direction::to_file) {
      std::memcpy(staged, in_block(move, batch).data(), bytes);
    } else {
      std::memcpy(in_block(move, batch).data(), staged, bytes);
    }
  }
  if (direction == Direction::to_file) {
    team_->exchange(at_owner, at_writer);
  } else {
    team_->exchange(at_writer, at_owner);
  }
}

std::vector<Extent> Mover::extents_of(const Wave& wave, std::span<const Shipment> batch) const {
  std::vector<Extent> extents;
  for (const Move& move : wave.moves) {
    if (move.writer != team_->rank()) {
      continue;
    }
    const Transfer& transfer = *batch[move.load].transfer;
    const Extent next{transfer.variable, transfer.record.value_or(0), move.elements.begin,
                      move.elements.size(),
                      move.staged_at ? exchange_.get() + *move.staged_at : in_block(move, batch).data()};
    Extent* const last = extents.empty() ? nullptr : &extents.back();
    if (last != nullptr && last->variable == next.variable && last->record == next.record &&
        last->first + last->count == next.first &&
        last->data + last->count * size_of(transfer.type) == next.data) {
      last->count += next.count;
    } else {
      extents.push_back(next);
    }
  }
  return extents;
}

std::uint64_t Mover::write(StoredFile& file, std::vector<Shipment> batch, std::uint64_t rotation) {
  std::vector<Target> targets;
  std::ranges::transform(batch, std::back_inserter(targets), target_of);
  file.prepare_write(targets);
  relay(batch, Direction::to_file);

  std::vector<std::pair<Load, Shipment>> placed;
  for (const Shipment& shipment : batch) {
    placed.emplace_back(load_of(file, shipment), shipment);
  }
  std::ranges::stable_sort(
      placed, {}, [](const auto& each) { return std::pair(each.first.layout.space, each.first.address()); });
  std::vector<Load> loads;
  batch.clear();
  for (const auto& [load, shipment] : placed) {
    loads.push_back(load);
    batch.push_back(shipment);
  }

  std::uint64_t bytes = 0;
  for (const Wave& wave : plan_waves(loads, team_->rank(), arena_.capacity(), rotation)) {
    exchange(wave, batch, Direction::to_file);
    const std::vector<Extent> extents = extents_of(wave, batch);
    file.write(wave.variables, extents);
    bytes += bytes_in(extents, file.schema());
  }
  for (const Shipment& shipment : batch) {
    if (shipment.passage->is_last()) {
      file.complete(target_of(shipment));
    }
  }
  return bytes;
}

std::uint64_t Mover::read(StoredFile& file, const Shipment& shipment, std::uint64_t rotation) {
  file.prepare_read(target_of(shipment));
  const Load load = load_of(file, shipment);
  std::uint64_t bytes = 0;
  for (const Wave& wave : plan_waves({&load, 1}, team_->rank(), arena_.capacity(), rotation)) {
    const std::vector<Extent> extents = extents_of(wave, {&shipment, 1});
    file.read(wave.variables, extents);
    exchange(wave, {&shipment, 1}, Direction::from_file);
    bytes += bytes_in(extents, file.schema());
  }
  relay({&shipment, 1}, Direction::from_file);
  return bytes;
}

std::uint64_t Mover::count_misfits(const Shipment& shipment) const {
  const Type from = shipment.transfer->type;
  const Type to = shipment.transfer->read_as.value_or(from);
  std::uint64_t misfits = 0;
  if (always_fits(from, to)) {
    return misfits;
  }
  std::vector<std::byte> packed;
  std::vector<std::byte> converted;
  for_each_round({&shipment, 1}, [&](const Route::Round& round, const std::byte* slot, std::size_t width) {
    for (const Segment* segment : round.segments) {
      packed.resize(segment->cells.size() * width);
      converted.resize(segment->cells.size() * size_of(to));
      segment->cells.gather(slot, packed.data(), width);
      misfits += convert(from, packed.data(), to, converted.data(), segment->cells.size(), default_fill(to));
    }
  });
  team_->sum({&misfits, 1});
  return misfits;
}

}  // namespace millrace::server
