#include "server/steps/regridded_writes.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "proto/base/errors.hpp"
#include "proto/model/elements.hpp"
#include "server/system/timeline.hpp"

namespace millrace::server {
namespace {

using namespace proto;

// The elements that a transfer's rounds bring, counted from the start of this aggregator's share.
Range elements_of(const BlockRun& run) {
  const std::uint64_t origin = run.route->block(0).begin;
  return {.begin = run.route->block(run.first_round).begin - origin,
          .end = run.route->block(run.end_round - 1).end - origin};
}

void assemble_from_rounds(const BlockRun& run, Range wanted, std::byte* target) {
  const std::uint64_t origin = run.route->block(0).begin;
  const std::uint64_t per_round = run.route->shares().round_elements();
  while (!wanted.empty()) {
    const std::uint64_t round = wanted.begin / per_round;
    const std::uint64_t count = std::min(wanted.end, (round + 1) * per_round) - wanted.begin;
    const Block& block = *run.blocks[round - run.first_round];
    block.assemble(origin + wanted.begin, count, target);
    target += count * block.width();
    wanted.begin += count;
  }
}

// Collects planes of one type into tiles, and their results into batches for the exchange. Floats are
// regridded as floats, and every other type as doubles.
template <class Real>
class PlaneWriter {
 public:
  PlaneWriter(BlockExchange& exchange, StoredFile& file, std::uint64_t rotation, Weights& weights, Type type)
      : exchange_(exchange),
        file_(file),
        rotation_(rotation),
        weights_(weights),
        type_(type),
        result_stride_(weights.destination_part() * sizeof(Real)),
        capacity_(weights.results().size() / result_stride_) {}

  // `begun` holds the start of the transfer's first plane, if an earlier step brought that. Returns the start
  // of a last plane that is not complete.
  std::vector<std::byte> add(const RecordTransfer& transfer, std::span<const std::byte> begun) {
    const std::uint64_t part = weights_.source_part();
    const Range elements = elements_of(*transfer.run);
    const Range planes{.begin = elements.begin / part, .end = elements.end / part};
    if (waiting_ + planes.size() > capacity_) {
      write_results();  // a record stays within one batch if it can, so that its chunks reach storage whole
    }
    for (std::uint64_t plane = planes.begin; plane < planes.end; ++plane) {
      add_plane(transfer, plane, begun);
    }
    std::vector<std::byte> rest(elements.end % part * size_of(type_));
    assemble(transfer, {.begin = planes.end * part, .end = elements.end}, begun, rest.data());
    return rest;
  }

  // Returns the bytes that this aggregator wrote.
  std::uint64_t finish() {
    write_results();
    return bytes_;
  }

 private:
  void assemble(const RecordTransfer& transfer, Range wanted, std::span<const std::byte> begun,
                std::byte* target) const {
    const PhaseTimer timed(Phase::regrid);
    if (const std::uint64_t first = elements_of(*transfer.run).begin; wanted.begin < first) {
      target = std::ranges::copy(begun, target).out;
      wanted.begin = first;
    }
    assemble_from_rounds(*transfer.run, wanted, target);
  }

  MissingValues<Real> missing_values_of(const Variable& variable) const {
    const auto fill = static_cast<Real>(number_in(type_, fill_value(variable)));
    const Attribute* other = find_attribute(variable.attributes, "missing_value");
    const bool has_other = other != nullptr && convertible(other->type, type_) && !other->bytes.empty();
    return {.fill = fill,
            .other = has_other ? static_cast<Real>(number_in(other->type, other->bytes)) : fill};
  }

  void add_plane(const RecordTransfer& transfer, std::uint64_t plane, std::span<const std::byte> begun) {
    const std::uint64_t part = weights_.source_part();
    const Range wanted{.begin = plane * part, .end = (plane + 1) * part};
    std::byte* const target = weights_.tile() + tile_.size() * part * sizeof(Real);
    if (type_ == type_of<Real>()) {
      assemble(transfer, wanted, begun, target);
    } else {
      integers_.resize(part * size_of(type_));
      assemble(transfer, wanted, begun, integers_.data());
      convert(type_, integers_.data(), type_of<Real>(), target, part, default_fill(type_of<Real>()));
    }
    tile_.push_back(missing_values_of(file_.schema()[transfer.target.variable]));
    if (last_ != &transfer) {
      last_ = &transfer;
      batch_.push_back({.target = transfer.target,
                        .values = weights_.results().data() + waiting_ * result_stride_,
                        .planes = Planes{.elements = weights_.destination_cells(),
                                         .part = weights_.destination_part(),
                                         .numbers = {.begin = plane, .end = plane}}});
    }
    ++batch_.back().planes->numbers.end;
    ++waiting_;
    if (waiting_ == capacity_) {
      write_results();
    } else if (tile_.size() == planes_per_tile<Real>) {
      regrid_tile();
    }
  }

  void regrid_tile() {
    if (!tile_.empty()) {
      std::byte* const results = weights_.results().data() + (waiting_ - tile_.size()) * result_stride_;
      weights_.apply<Real>(tile_, reinterpret_cast<Real*>(results));
      tile_.clear();
    }
  }

  // Rounds to the nearest integers. A result that the type cannot hold, which negative weights can give,
  // becomes the fill value.
  void round_results(const RecordTransfer& transfer) {
    const std::span results(reinterpret_cast<Real*>(transfer.values),
                            transfer.planes->numbers.size() * transfer.planes->part);
    const std::string fill = fill_value(file_.schema()[transfer.target.variable]);
    const auto missing = static_cast<Real>(number_in(type_, fill));
    for (Real& result : results) {
      result = result == missing ? std::numeric_limits<Real>::quiet_NaN() : std::nearbyint(result);
    }
    integers_.resize(results.size() * size_of(type_));
    convert(type_of<Real>(), transfer.values, type_, integers_.data(), results.size(), fill);
    std::ranges::copy(integers_, transfer.values);
  }

  void write_results() {
    regrid_tile();
    if (type_ != type_of<Real>()) {
      std::ranges::for_each(batch_, [this](const RecordTransfer& each) { round_results(each); });
    }
    bytes_ += batch_.empty() ? 0 : exchange_.write(file_, batch_, rotation_);
    batch_.clear();
    last_ = nullptr;
    waiting_ = 0;
  }

  BlockExchange& exchange_;
  StoredFile& file_;
  std::uint64_t rotation_;
  Weights& weights_;
  Type type_;
  std::uint64_t result_stride_;  // bytes
  std::uint64_t capacity_;       // planes of results

  std::vector<MissingValues<Real>> tile_;  // one for each plane in the tile
  std::vector<RecordTransfer> batch_;      // the planes that wait to be written, those in the tile included
  std::uint64_t waiting_ = 0;              // their number
  const RecordTransfer* last_ = nullptr;   // the write that the last entry of `batch_` is for
  std::vector<std::byte> integers_;
  std::uint64_t bytes_ = 0;
};

}  // namespace

void regrid_with(std::shared_ptr<Weights> weights, RecordTransfer& transfer, const Schema& schema,
                 std::uint32_t aggregators) {
  const Variable& variable = schema[transfer.target.variable];
  transfer.target.shape = schema.record_shape(transfer.target.variable);
  const std::uint64_t elements = element_count(transfer.target.shape);
  const Shape expected{aggregators, elements / weights->destination_cells(), weights->source_part()};
  if (elements == 0 || elements % weights->destination_cells() != 0 ||
      transfer.run->route->shape() != expected || transfer.run->route->whole() ||
      !convertible(variable.type, Type::float64)) {
    fail(ErrorCode::invalid, "variable '", variable.name, "' does not fit its weights");
  }
  transfer.weights = std::move(weights);
}

std::uint64_t write_regridded(BlockExchange& exchange, StoredFile& file,
                              std::span<const RecordTransfer> batch, std::uint64_t rotation,
                              std::vector<std::byte>& partial_plane) {
  exchange.relay(batch, BlockExchange::Direction::to_file);
  const std::vector<std::byte> begun = std::exchange(partial_plane, {});
  const auto kind_of = [&](const RecordTransfer& each) {
    return std::pair(each.weights.get(), file.schema()[each.target.variable].type);
  };
  std::vector<std::pair<Weights*, Type>> kinds;
  for (const RecordTransfer& transfer : batch) {
    if (std::ranges::count(kinds, kind_of(transfer)) == 0) {
      kinds.push_back(kind_of(transfer));
    }
  }
  std::uint64_t bytes = 0;
  for (const std::pair<Weights*, Type>& kind : kinds) {
    const auto write_with = [&](auto writer) {
      for (const RecordTransfer& transfer : batch) {
        if (kind_of(transfer) == kind) {
          std::vector<std::byte> rest = writer.add(transfer, begun);
          if (!rest.empty()) {
            partial_plane = std::move(rest);
          }
        }
      }
      bytes += writer.finish();
    };
    if (kind.second == Type::float32) {
      write_with(PlaneWriter<float>(exchange, file, rotation, *kind.first, kind.second));
    } else {
      write_with(PlaneWriter<double>(exchange, file, rotation, *kind.first, kind.second));
    }
  }
  return bytes;
}

}  // namespace millrace::server
