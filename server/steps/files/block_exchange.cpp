#include "server/steps/files/block_exchange.hpp"

#include <algorithm>
#include <cstring>
#include <deque>
#include <map>
#include <utility>

namespace millrace::server {
namespace {

using namespace proto;

template <class Visit>
void for_each_relayed_block(std::span<const RecordTransfer> batch, Visit visit) {
  for (const RecordTransfer& transfer : batch) {
    if (transfer.run != nullptr && transfer.run->route->subset()) {
      for (const std::shared_ptr<Block>& block : transfer.run->blocks) {
        visit(*block);
      }
    }
  }
}

std::uint64_t bytes_in(std::span<const ValueRun> value_runs, const Schema& schema) {
  std::uint64_t bytes = 0;
  for (const ValueRun& value_run : value_runs) {
    bytes += value_run.count * size_of(schema[value_run.variable].type);
  }
  return bytes;
}

}  // namespace

std::vector<Target> targets_of(std::span<const RecordTransfer> batch) {
  std::vector<Target> targets;
  std::ranges::transform(batch, std::back_inserter(targets), &RecordTransfer::target);
  return targets;
}

bool RecordTransfer::ends_target() const {
  if (planes) {
    return planes->numbers.end * planes->elements >= element_count(target.shape);
  }
  return run == nullptr || run->is_last();
}

// The transfers of a batch, sorted by their position in the file.
class BlockExchange::Plan {
 public:
  Plan(const CrashSafeFile& file, std::span<const RecordTransfer> batch, std::uint32_t aggregators,
       Direction direction, bool read_only)
      : aggregators_(aggregators) {
    std::vector<std::pair<RecordPlacement, const RecordTransfer*>> placed;
    for (const RecordTransfer& transfer : batch) {
      RecordPlacement& placement =
          placed.emplace_back(placement_of(file, transfer, read_only), &transfer).first;
      placement.is_buffered = direction == Direction::from_file && transfer.run != nullptr &&
                              (!placement.layout.reads_long_runs || placement.is_scattered());
    }
    std::ranges::stable_sort(placed, {}, [](const auto& each) {
      return std::pair(each.first.layout.space, each.first.address());
    });
    for (const auto& [placement, transfer] : placed) {
      placements_.push_back(placement);
      transfers_.push_back(transfer);
    }
    mark_frames();
  }

  std::span<const RecordPlacement> placements() const { return placements_; }
  std::size_t width(const Move& move) const { return placements_[move.load].width; }

  bool is_buffered(const Move& move) const { return move.travels() || placements_[move.load].is_buffered; }

  // The move's elements as the region numbers them, with their values at `data`.
  ValueRun at(const Move& move, std::byte* data) const {
    const RecordPlacement& placement = placements_[move.load];
    return {.variable = placement.variable,
            .record = placement.record,
            .first = move.elements.begin,
            .count = move.elements.size(),
            .data = data};
  }

  // The move's elements, with their values where the owning aggregator holds them.
  ValueRun at_owner(const Move& move) const {
    const RecordTransfer& transfer = *transfers_[move.load];
    if (const std::optional<Planes>& planes = transfer.planes) {
      const std::uint64_t in_part = move.elements.begin % planes->elements % planes->part;
      return at(move, transfer.values + (move.round * planes->part + in_part) * width(move));
    }
    if (transfer.run == nullptr) {
      return at(move, transfer.values + move.elements.begin * width(move));
    }
    const Block& block = *transfer.run->blocks[move.round - transfer.run->first_round];
    ValueRun value_run = at(move, nullptr);
    value_run.pieces = &block;
    value_run.pieces_lag = -transfer.place * block.elements().size();
    return value_run;
  }

  // Calls `visit` for the runs of a move, numbered as their records number them.
  template <class Visit>
  void for_each_in_file(const Move& move, const ValueRun& value_run, Visit visit) const {
    const RecordPlacement& placement = placements_[move.load];
    if (!placement.region) {
      visit(value_run);
      return;
    }
    std::uint64_t done = 0;
    placement.region->for_each_run(move.elements, [&](Range run) {
      while (!run.empty()) {
        const std::uint64_t first = run.begin % placement.record_elements;
        ValueRun part =
            value_run.part(done, std::min(run.size(), placement.record_elements - first), placement.width);
        part.record = run.begin / placement.record_elements;
        part.pieces_lag += first - std::exchange(part.first, first);
        visit(part);
        done += part.count;
        run.begin += part.count;
      }
    });
  }

  // The runs of scattered regions may lie between each other's.
  void sort_by_address(std::vector<ValueRun>& value_runs) const {
    if (std::ranges::none_of(placements_, &RecordPlacement::is_scattered)) {
      return;
    }
    std::map<VariableId, const RecordPlacement*> by_variable;
    for (const RecordPlacement& placement : placements_) {
      by_variable.emplace(placement.variable, &placement);
    }
    std::ranges::stable_sort(value_runs, {}, [&](const ValueRun& value_run) {
      const RecordPlacement& placement = *by_variable.at(value_run.variable);
      const Layout& layout = placement.layout;
      return std::pair(layout.space, layout.origin + value_run.record * layout.record_stride +
                                         value_run.first * placement.width);
    });
  }

 private:
  // Two regions that share a stripe must choose the same writer for it, so one variable's are all frames or
  // none.
  void mark_frames() {
    std::map<VariableId, const RecordPlacement*> first_frames;  // null for a variable with other regions
    for (const RecordPlacement& each : placements_) {
      const bool is_part = each.region && each.region->size() > 0 && !each.is_scattered() && !each.owner &&
                           !each.planes &&
                           each.region->hull().begin % each.record_elements % each.region->size() == 0;
      const RecordPlacement*& first = first_frames.emplace(each.variable, &each).first->second;
      first = is_part && first != nullptr && first->shares == each.shares ? first : nullptr;
    }
    for (RecordPlacement& each : placements_) {
      each.is_frame = first_frames.at(each.variable) != nullptr;
    }
  }

  static void place_slab(const Schema& schema, const Target& target, RecordPlacement& placement) {
    const Region region = target.region(schema);
    placement.record_elements =
        std::max<std::uint64_t>(1, element_count(schema.record_shape(target.variable)));
    placement.record = region.hull().begin / placement.record_elements;
    placement.region = region;
    if (region.size() == placement.record_elements && !placement.is_scattered()) {
      placement.region.reset();
    }
  }

  RecordPlacement placement_of(const CrashSafeFile& file, const RecordTransfer& transfer, bool read_only) {
    const VariableId variable = transfer.target.variable;
    RecordPlacement placement{.variable = variable,
                              .record = transfer.target.record.value_or(0),
                              .layout = file.layout(variable),
                              .width = size_of(file.schema()[variable].type),
                              .planes = transfer.planes};
    if (transfer.target.slab) {
      place_slab(file.schema(), transfer.target, placement);
    }
    if (const BlockRun* run = transfer.run) {
      placement.shares = &run->route->shares();
      placement.first_round = run->first_round;
      placement.end_round = run->end_round;
    } else {
      placement.shares = &own_shares_.emplace_back(transfer.target.shape, transfer.planes ? aggregators_ : 1);
    }
    if (transfer.run == nullptr ? !transfer.planes : transfer.run->route->whole()) {
      placement.owner = transfer.owner;
    }
    // A chunk that spans two owners is not read in place, so that only one aggregator decompresses it.
    placement.in_place =
        read_only && !placement.layout.only_writer && (placement.owner || placement.layout.space == 0);
    return placement;
  }

  std::uint32_t aggregators_;
  std::deque<Shares> own_shares_;  // of the transfers that have no route
  std::vector<RecordPlacement> placements_;
  std::vector<const RecordTransfer*> transfers_;
};

BlockExchange::BlockExchange(const AggregatorGroup& group, std::uint64_t exchange_bytes)
    : group_(&group),
      arena_(exchange_bytes, Arena::Sharing::none),
      buffer_(arena_.allocate(arena_.capacity())) {}

void BlockExchange::relay(std::span<const RecordTransfer> batch, Direction direction) const {
  std::vector<AggregatorGroup::PeerBuffer> at_homes;
  std::vector<AggregatorGroup::PeerBuffer> at_owners;
  for_each_relayed_block(batch, [&](Block& block) {
    const auto peer_buffer = [&](const Route::Relay& relay) {
      return AggregatorGroup::PeerBuffer{
          .peer = relay.peer,
          .bytes = {block.buffer() + relay.at * block.width(), relay.elements * block.width()}};
    };
    std::ranges::transform(block.plan().owners, std::back_inserter(at_homes), peer_buffer);
    std::ranges::transform(block.plan().homes, std::back_inserter(at_owners), peer_buffer);
  });
  if (direction == Direction::to_file) {
    group_->exchange(at_homes, at_owners);
    for_each_relayed_block(batch, [](Block& block) { block.take_relayed(); });
  } else {
    group_->exchange(at_owners, at_homes);
  }
}

// Moves that are neighbours in both exchange buffers travel as one message.
void BlockExchange::exchange(const ExchangePass& pass, const Plan& plan, Direction direction) const {
  std::vector<AggregatorGroup::PeerBuffer> at_owner;
  std::vector<AggregatorGroup::PeerBuffer> at_writer;
  const Move* last = nullptr;
  for (const Move& move : pass.moves) {
    if (!move.travels()) {
      continue;
    }
    const bool owns = move.owner == group_->rank();
    const std::span bytes(buffer_.get() + (owns ? move.at_owner : move.at_writer),
                          move.elements.size() * plan.width(move));
    if (owns && direction == Direction::to_file) {
      plan.at_owner(move).copy_to(bytes.data(), plan.width(move));
    }
    std::vector<AggregatorGroup::PeerBuffer>& peer_buffers = owns ? at_owner : at_writer;
    const std::uint64_t last_bytes = last != nullptr ? last->elements.size() * plan.width(*last) : 0;
    if (last != nullptr && last->owner == move.owner && last->writer == move.writer &&
        last->at_owner + last_bytes == move.at_owner && last->at_writer + last_bytes == move.at_writer) {
      peer_buffers.back().bytes = {peer_buffers.back().bytes.data(),
                                   peer_buffers.back().bytes.size() + bytes.size()};
    } else {
      peer_buffers.push_back({.peer = owns ? move.writer : move.owner, .bytes = bytes});
    }
    last = &move;
  }
  if (direction == Direction::to_file) {
    group_->exchange(at_owner, at_writer);
    return;
  }
  group_->exchange(at_writer, at_owner);
  for (const Move& move : pass.moves) {
    if (plan.is_buffered(move) && move.owner == group_->rank()) {
      plan.at_owner(move).copy_from(buffer_.get() + move.at_owner, plan.width(move));
    }
  }
}

std::vector<ValueRun> BlockExchange::value_runs_of(const ExchangePass& pass, const Plan& plan) const {
  std::vector<ValueRun> value_runs;
  for (const Move& move : pass.moves) {
    if (move.writer != group_->rank()) {
      continue;
    }
    const ValueRun moved =
        plan.is_buffered(move) ? plan.at(move, buffer_.get() + move.at_writer) : plan.at_owner(move);
    plan.for_each_in_file(move, moved, [&](const ValueRun& next) {
      ValueRun* const last = value_runs.empty() ? nullptr : &value_runs.back();
      if (last != nullptr && last->variable == next.variable && last->record == next.record &&
          last->first + last->count == next.first && last->data != nullptr &&
          last->data + last->count * plan.width(move) == next.data) {
        last->count += next.count;
      } else {
        value_runs.push_back(next);
      }
    });
  }
  plan.sort_by_address(value_runs);
  return value_runs;
}

std::uint64_t BlockExchange::to_writers(const CrashSafeFile& file, std::span<const RecordTransfer> batch,
                                        std::uint64_t rotation, const PassIo& write) {
  relay(batch, Direction::to_file);
  const Plan plan(file, batch, group_->size(), Direction::to_file, false);
  std::uint64_t bytes = 0;
  for (const ExchangePass& pass :
       plan_passes(plan.placements(), group_->rank(), group_->size(), arena_.capacity(), rotation)) {
    exchange(pass, plan, Direction::to_file);
    const std::vector<ValueRun> value_runs = value_runs_of(pass, plan);
    write(pass.variables, value_runs);
    bytes += bytes_in(value_runs, file.schema());
  }
  return bytes;
}

std::uint64_t BlockExchange::to_owners(const CrashSafeFile& file, std::span<const RecordTransfer> batch,
                                       std::uint64_t rotation, bool read_only, const PassIo& read) {
  const Plan plan(file, batch, group_->size(), Direction::from_file, read_only);
  std::uint64_t bytes = 0;
  for (const ExchangePass& pass :
       plan_passes(plan.placements(), group_->rank(), group_->size(), arena_.capacity(), rotation)) {
    const std::vector<ValueRun> value_runs = value_runs_of(pass, plan);
    read(pass.variables, value_runs);
    exchange(pass, plan, Direction::from_file);
    bytes += bytes_in(value_runs, file.schema());
  }
  relay(batch, Direction::from_file);
  return bytes;
}

}  // namespace millrace::server
