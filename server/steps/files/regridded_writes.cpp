#include "server/steps/files/regridded_writes.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <limits>
#include <map>
#include <set>
#include <utility>

#include "proto/base/errors.hpp"
#include "proto/base/spelling.hpp"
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

// Takes planes of one type through three stages that overlap: while one tile is assembled, the sums of the
// tile before it are taken, and an earlier batch of results is written. Floats are regridded as floats, and
// every other type as doubles.
template <class Real>
class PlaneWriter {
 public:
  // `begun` holds the start of a transfer's first plane, if an earlier step brought that.
  PlaneWriter(const CrashSafeFile& file, const BatchIo& store, Weights& weights, Type type,
              std::span<const std::byte> begun)
      : file_(file),
        store_(store),
        weights_(weights),
        type_(type),
        begun_(begun),
        capacity_(weights.results(0).size() / sizeof(Real) / weights.destination_part()) {}

  // Returns the start of the transfer's last plane, if that is not complete.
  std::vector<std::byte> add(const RecordTransfer& transfer) {
    const std::uint64_t part = weights_.source_part();
    const Range elements = elements_of(*transfer.run);
    const Range planes{.begin = elements.begin / part, .end = elements.end / part};
    add_planes(transfer, planes, [&](std::uint64_t plane) { sources_.emplace_back(&transfer, plane); });
    std::vector<std::byte> rest(elements.end % part * size_of(type_));
    assemble(transfer, {.begin = planes.end * part, .end = elements.end}, rest.data());
    return rest;
  }

  // For a record whose planes are those of `origin` in the file that `load` reads, and are of the type Real.
  void add_stored(const RecordTransfer& transfer, const BatchIo& load, const Target& origin) {
    load_ = load;
    const Range planes{.begin = 0, .end = element_count(origin.shape) / weights_.source_cells()};
    add_planes(transfer, planes, [&](std::uint64_t plane) {
      if (reads_.empty() || plane == 0) {
        reads_.push_back(
            {.target = origin,
             .values = weights_.tile() + next_.planes.size() * weights_.source_part() * sizeof(Real),
             .planes = Planes{.elements = weights_.source_cells(),
                              .part = weights_.source_part(),
                              .numbers = {.begin = plane, .end = plane}}});
      }
      ++reads_.back().planes->numbers.end;
    });
  }

  RegriddedBytes finish() {
    end_batch();
    advance();
    write_ready();
    weights_.group().together([this] {
      if (!failure_.empty()) {
        fail(ErrorCode::invalid, failure_);
      }
    });
    return bytes_;
  }

 private:
  // Calls `note_source(plane)` before each plane joins the tile.
  template <class NoteSource>
  void add_planes(const RecordTransfer& transfer, Range planes, NoteSource note_source) {
    const std::uint64_t together = planes_per_chunk(transfer.target.variable);
    for (std::uint64_t plane = planes.begin; plane < planes.end; ++plane) {
      const bool cuts_chunk = plane % together == 0 && together <= capacity_ &&
                              planes_in_batch_ + std::min(together, planes.end - plane) > capacity_;
      if (cuts_chunk || planes_in_batch_ == capacity_) {
        end_batch();
      }
      note_source(plane);
      add_plane(transfer, plane);
    }
  }

  // A compressed chunk that two batches share would be compressed twice.
  std::uint64_t planes_per_chunk(VariableId id) const {
    const bool compressed = file_.schema()[id].encoding.compression.codec != Codec::none;
    return compressed ? divide_up(file_.layout(id).unit, weights_.destination_cells() * size_of(type_)) : 1;
  }

  void assemble(const RecordTransfer& transfer, Range wanted, std::byte* target) const {
    if (const std::uint64_t first = elements_of(*transfer.run).begin; wanted.begin < first) {
      target = std::ranges::copy(begun_, target).out;
      wanted.begin = first;
    }
    assemble_from_rounds(*transfer.run, wanted, target);
  }

  void assemble_plane(const RecordTransfer& transfer, std::uint64_t plane, Real* values) const {
    const std::uint64_t part = weights_.source_part();
    const Range wanted{.begin = plane * part, .end = (plane + 1) * part};
    auto* const target = reinterpret_cast<std::byte*>(values);
    if (type_ == type_of<Real>()) {
      assemble(transfer, wanted, target);
      return;
    }
    std::vector<std::byte> integers(part * size_of(type_));
    assemble(transfer, wanted, integers.data());
    convert(type_, integers.data(), type_of<Real>(), target, part, default_fill(type_of<Real>()));
  }

  const PlaneSource& source_of(VariableId id) {
    if (!variables_.contains(id)) {
      variables_.emplace(id, weights_.source_of(file_.schema()[id]));
    }
    return variables_.at(id);
  }

  void prepare_plane(std::size_t in_tile, Real* values) const {
    if (!sources_.empty()) {
      assemble_plane(*sources_[in_tile].first, sources_[in_tile].second, values);
    }
    if (needs_marking(*next_.planes[in_tile])) {
      mark_missing(std::span(values, weights_.source_part()), *next_.planes[in_tile]);
    }
  }

  void add_plane(const RecordTransfer& transfer, std::uint64_t plane) {
    std::byte* const results =
        weights_.results(buffer_).data() + planes_in_batch_ * weights_.destination_part() * sizeof(Real);
    if (filling_.empty() || &transfer != last_added_) {
      filling_.push_back({.target = transfer.target,
                          .values = results,
                          .planes = Planes{.elements = weights_.destination_cells(),
                                           .part = weights_.destination_part(),
                                           .numbers = {.begin = plane, .end = plane}}});
    }
    last_added_ = &transfer;
    ++filling_.back().planes->numbers.end;
    ++planes_in_batch_;
    if (next_.planes.empty()) {
      next_.results = reinterpret_cast<Real*>(results);
    }
    next_.planes.push_back(&source_of(transfer.target.variable));
    if (next_.planes.size() == planes_per_tile<Real>) {
      advance();
    }
  }

  void advance() {
    if (!sources_.empty() ||
        std::ranges::any_of(next_.planes, [](const PlaneSource* each) { return needs_marking(*each); })) {
      next_.assemble = [this](std::size_t in_tile, Real* values) { prepare_plane(in_tile, values); };
    }
    if (!reads_.empty()) {
      const PhaseTimer timed(Phase::read);
      bytes_.read += load_(std::exchange(reads_, {}));
    }
    weights_.advance(previous_, next_, [this] { write_ready(); });
    if (next_.undeclared && failure_.empty()) {
      failure_ = concat("variable '", next_.undeclared->source->name, "' holds ", std::setprecision(9),
                        next_.undeclared->value,
                        ", which looks like a mark for missing cells, but no attribute says so; name it with "
                        "--missing-value in a copy, or as the field's fill value in a model");
    }
    ready_ = std::exchange(summing_, {});
    previous_ = std::exchange(next_, {});
    sources_.clear();
  }

  void end_batch() {
    if (!next_.planes.empty()) {
      advance();
    }
    if (!filling_.empty()) {
      summing_ = std::exchange(filling_, {});
      planes_in_batch_ = 0;
      buffer_ = 1 - buffer_;
    }
  }

  // Rounds to the nearest integers. A result that negative weights take beyond the type's range becomes the
  // fill value. A total or a scaled value must fit.
  void round_results(const RecordTransfer& transfer) {
    const std::span results(reinterpret_cast<Real*>(transfer.values),
                            transfer.planes->numbers.size() * transfer.planes->part);
    const PlaneSource& source = source_of(transfer.target.variable);
    std::size_t missing = 0;
    for (Real& result : results) {
      missing += result == source.fill ? 1 : 0;
      result = result == source.fill ? std::numeric_limits<Real>::quiet_NaN() : std::nearbyint(result);
    }
    std::vector<std::byte> integers(results.size() * size_of(type_));
    const std::size_t unfit = convert(type_of<Real>(), transfer.values, type_, integers.data(),
                                      results.size(), fill_value(file_.schema()[transfer.target.variable]));
    if (unfit > missing && weights_.scales(source) && failure_.empty()) {
      failure_ = concat("the weights add up or scale the values of variable '", source.name,
                        "', and the results do not fit the type ", name_of(type_));
    }
    std::ranges::copy(integers, transfer.values);
  }

  void write_ready() {
    const PhaseTimer timed(Phase::write);
    if (type_ != type_of<Real>()) {
      std::ranges::for_each(ready_, [this](const RecordTransfer& each) { round_results(each); });
    }
    bytes_.written += ready_.empty() ? 0 : store_(ready_);
  }

  const CrashSafeFile& file_;
  const BatchIo& store_;
  Weights& weights_;
  Type type_;
  std::span<const std::byte> begun_;
  std::uint64_t capacity_;  // the planes of a batch

  std::map<VariableId, PlaneSource> variables_;
  std::string failure_;  // this aggregator's first; all learn of it in finish()

  Weights::Tile<Real> next_;
  std::vector<std::pair<const RecordTransfer*, std::uint64_t>>
      sources_;  // the planes of `next_`, if ranks sent them
  BatchIo load_;
  std::vector<RecordTransfer> reads_;  // the same, if `load_` reads them
  Weights::Tile<Real> previous_;

  std::vector<RecordTransfer> filling_;  // the batch that gets planes
  std::vector<RecordTransfer> summing_;  // the batch whose last tile is `previous_`
  std::vector<RecordTransfer> ready_;    // the batch that has all its results
  std::size_t buffer_ = 0;               // which of the weights' buffers is for `filling_`
  std::uint64_t planes_in_batch_ = 0;
  const RecordTransfer* last_added_ = nullptr;
  RegriddedBytes bytes_;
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

std::uint64_t write_regridded(const CrashSafeFile& file, const BatchIo& store,
                              std::span<const RecordTransfer> batch, std::vector<std::byte>& partial_plane) {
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
          std::vector<std::byte> rest = writer.add(transfer);
          if (!rest.empty()) {
            partial_plane = std::move(rest);
          }
        }
      }
      bytes += writer.finish().written;
    };
    if (kind.second == Type::float32) {
      write_with(PlaneWriter<float>(file, store, *kind.first, kind.second, begun));
    } else {
      write_with(PlaneWriter<double>(file, store, *kind.first, kind.second, begun));
    }
  }
  return bytes;
}

RegriddedBytes regrid_stored(const Schema& source, const BatchIo& load, CrashSafeFile& file,
                             const BatchIo& store, Weights& weights, const wire::RegridStored& call) {
  std::vector<Target> origins;
  std::vector<Target> targets;
  std::vector<RecordTransfer> transfers;
  std::set<std::pair<VariableId, std::uint64_t>> written;
  for (const wire::RegridStored::Record& each : call.records()) {
    const VariableId from{each.from()};
    const VariableId to{each.to()};
    const std::optional<std::uint64_t> record = record_of(each);
    origins.push_back({.variable = from, .record = record, .shape = source.record_shape(from)});
    targets.push_back({.variable = to, .record = record, .shape = file.schema().record_shape(to)});
    transfers.push_back({.target = targets.back()});
    const Type type = file.schema()[to].type;
    const std::uint64_t planes = element_count(origins.back().shape) / weights.source_cells();
    const bool is_new = written.emplace(to, record.value_or(0)).second;
    if (type != source[from].type || (type != Type::float32 && type != Type::float64) || !is_new ||
        element_count(origins.back().shape) != planes * weights.source_cells() ||
        element_count(targets.back().shape) != checked_product(planes, weights.destination_cells())) {
      fail(ErrorCode::invalid, "variable '", file.schema()[to].name,
           "' does not fit its source and its weights");
    }
  }
  file.prepare_write(targets);
  RegriddedBytes bytes;
  const auto write_with = [&](auto writer, Type type) {
    for (std::size_t i = 0; i < targets.size(); ++i) {
      if (file.schema()[targets[i].variable].type == type) {
        writer.add_stored(transfers[i], load, origins[i]);
      }
    }
    const RegriddedBytes own = writer.finish();
    bytes = {.read = bytes.read + own.read, .written = bytes.written + own.written};
  };
  write_with(PlaneWriter<float>(file, store, weights, Type::float32, {}), Type::float32);
  write_with(PlaneWriter<double>(file, store, weights, Type::float64, {}), Type::float64);
  return bytes;
}

}  // namespace millrace::server
