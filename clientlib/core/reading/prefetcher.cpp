#include "clientlib/core/reading/prefetcher.hpp"

#include <algorithm>

#include "clientlib/core/reading/fetch.hpp"
#include "clientlib/core/transfers.hpp"
#include "proto/base/limits.hpp"

namespace millrace::detail {
namespace {

using client::Outbox;
using client::RecordId;
using proto::VariableId;

// A read that was not foreseen takes about as long as fetching this many bytes. So each such read allows that
// many bytes of guesses, which at most doubles the time of a model whose reads cannot be predicted.
constexpr std::uint64_t allowance_per_miss = 2U << 20;
constexpr std::uint64_t most_allowance = 32U << 20;

// For a model whose order is known. Going further ahead would only take more pages, on the ranks and on the
// aggregators that map them.
constexpr std::uint64_t file_bytes_ahead_per_aggregator = 32U << 20;
constexpr std::uint64_t ample_bytes_ahead =
    4U << 20;  // on a rank; beyond it, half the cache is left to other files

constexpr std::uint64_t least_file_bytes = 256;  // the least that one guess takes from the allowance
constexpr std::uint64_t reads_between_sweeps = 32;

bool exists(const proto::Schema& schema, VariableId id, std::optional<std::uint64_t> record,
            const proto::Shape& shape) {
  const proto::Shape whole = schema.shape(id);
  const bool has_record = record ? !whole.empty() && *record < whole.front() : !schema.has_records(id);
  return has_numbers(schema[id]) && has_record &&
         proto::same_order(std::span(whole).subspan(record ? 1 : 0), shape);
}

// Whether the decomposition covers one index of the variable's first dimension, and not all of it. Those
// indices then count as its records, even if the dimension is fixed.
bool is_read_by_records(const proto::Schema& schema, VariableId variable, const DecompositionState& map) {
  return schema.has_records(variable) || map.shares.elements() < proto::element_count(schema.shape(variable));
}

// The bytes that one record takes in the read cache.
std::uint64_t cost_of(DecompositionState& map, Type type) {
  constexpr std::uint64_t entry_bytes = 64;
  return map.await_maxima().elements * size_of(type) + entry_bytes;
}

// Puts records into the read cache, and asks for them in few calls: whole records of one decomposition and
// type share a call.
class FetchPlan {
 public:
  // With `may_drop`, older ones make way.
  FetchPlan(FileState& file, bool may_drop) : file_(file), cache_(file.job->read_cache), may_drop_(may_drop) {
    cache_.begin_plan();
  }

  // Returns false if the cache has no room for the record.
  bool add(RecordId record, DecompositionState& map, Type read_as) {
    const Type type = file_.schema[record.variable].type;
    const std::uint64_t cost = cost_of(map, type);
    if (may_drop_) {
      cache_.make_room(cost);
    }
    if (!cache_.has_room(cost)) {
      return false;
    }
    const auto alike = std::find_if(calls_.rbegin(), calls_.rend(), [&](const Planned& each) {
      return each.map == &map && proto::stored_type(each.bundle->call) == type &&
             proto::read_type(each.bundle->call) == read_as;
    });
    if (alike != calls_.rend() && proto::records_in(alike->bundle->call) < alike->most_records) {
      cache_.extend(alike->bundle, record);
    } else {
      calls_.push_back({.bundle = cache_.add(call_for(record, map, read_as), cost),
                        .map = &map,
                        .most_records = map.whole ? most_records(map, type) : 1});
    }
    return true;
  }

  void send() {
    for (const Planned& each : calls_) {
      each.bundle->result = Fetch(each.bundle->call, *each.map).request_all();
    }
    if (!calls_.empty()) {
      file_.job->membership().post(client::Membership::Urgency::now, [](Outbox&) {});
    }
  }

 private:
  struct Planned {
    client::ReadCache::BundleRef bundle;
    const DecompositionState* map;
    std::uint64_t most_records;
  };

  wire::Transfer call_for(RecordId first, const DecompositionState& map, Type read_as) {
    const bool by_records = is_read_by_records(file_.schema, first.variable, map);
    wire::Transfer call = transfer_of(file_, first.variable, map,
                                      by_records ? std::optional(first.record) : std::nullopt, read_as);
    call.set_ahead(true);
    if (map.whole) {
      call.set_owner(file_.job->fetches % proto::owners_of_whole_records(file_.job->aggregators));
      ++file_.job->fetches;
    }
    return call;
  }

  // A call has to fit one piece on each rank and one round on its aggregator, and should be a small part of
  // the cache, because it stays there until its last record is read.
  std::uint64_t most_records(DecompositionState& map, Type type) const {
    constexpr std::uint64_t most_file_bytes = 1U << 20;
    const std::uint64_t cost = cost_of(map, type);
    const std::uint64_t elements = std::max(
        {map.shares.elements(), map.await_maxima().elements * file_.job->settings.size, std::uint64_t{1}});
    return std::min({proto::limits::records_per_read, proto::limits::piece_bytes / cost,
                     cache_.budget() / 8 / cost,
                     file_.job->membership().job_limits().reserved_bytes() / 2 / (elements * size_of(type)),
                     most_file_bytes / std::max<std::uint64_t>(1, map.shares.elements() * size_of(type))});
  }

  FileState& file_;
  client::ReadCache& cache_;
  bool may_drop_;
  std::vector<Planned> calls_;
};

}  // namespace

Prefetcher::Prefetcher(FileState& file)
    : file_(file), order_(file.schema), uses_(file.schema.variables().size()), was_read_(uses_.size()) {
  for (std::uint32_t number = 0; file.read_ahead && number < uses_.size(); ++number) {
    if (const proto::Variable& variable = file.schema[VariableId{number}]; has_numbers(variable)) {
      kinds_[{variable.dimensions, variable.type}].push_back(VariableId{number});
    }
  }
}

bool Prefetcher::is_guessing() const {
  return file_.read_ahead && !stopped_;
}

bool Prefetcher::has_ample_room() const {
  return file_.job->read_cache.budget() >= ample_bytes_ahead;
}

bool Prefetcher::expects_reads_of(VariableId variable) const {
  const Use& use = uses_[index_of(variable)];
  return use.map && !use.map->freed;
}

// A compressed chunk is read whole, however few of its records are wanted.
void Prefetcher::set_use(VariableId id, const Map& map, Type read_as) {
  const proto::Variable& variable = file_.schema[id];
  const bool by_records = is_read_by_records(file_.schema, id, *map);
  std::uint64_t elements = map->shares.elements();
  order_.set_records(file_.schema, id, by_records);
  if (variable.encoding.compression.codec != Codec::none && by_records && !variable.encoding.chunks.empty()) {
    elements *= variable.encoding.chunks.front();
  }
  uses_[index_of(id)] = {.map = map,
                         .read_as = read_as,
                         .file_bytes = std::max(least_file_bytes, elements * size_of(variable.type))};
  order_.set_readable(id, true);
}

void Prefetcher::learn(const wire::Transfer& read, const Map& map) {
  const Use& known = uses_[read.variable()];
  was_read_[read.variable()] = true;
  if (known.map == map && known.read_as == proto::read_type(read)) {
    return;
  }
  set_use(VariableId{read.variable()}, map, proto::read_type(read));
  const proto::Variable& variable = file_.schema[VariableId{read.variable()}];
  for (const VariableId alike : kinds_[{variable.dimensions, variable.type}]) {
    if (!was_read_[index_of(alike)] || !expects_reads_of(alike)) {
      set_use(alike, map, proto::read_type(read));
    }
  }
}

bool Prefetcher::can_guess_during(const wire::Transfer& read, DecompositionState& map) const {
  return is_guessing() &&
         exists(file_.schema, VariableId{read.variable()}, proto::record_of(read), map.shape) &&
         cost_of(map, proto::stored_type(read)) <= file_.job->read_cache.budget() / 4;
}

void Prefetcher::guess(bool may_drop) {
  client::ReadCache& cache = file_.job->read_cache;
  const bool regular = order_.is_regular();
  if (!regular && !cache.has_room(cache.budget() / 32)) {
    return;  // so that guesses share their calls
  }
  const std::uint64_t most_ahead =
      std::max(cache.budget() / 2, std::min(cache.budget() / 4 * 3, ample_bytes_ahead));
  const std::uint64_t most_file_bytes = file_bytes_ahead_per_aggregator * file_.job->aggregators;
  FetchPlan plan(file_, may_drop);
  std::uint64_t ahead = 0;
  std::uint64_t file_bytes = 0;
  std::uint64_t records = 0;
  order_.foresee([&](RecordId record) {
    const Use& use = uses_[index_of(record.variable)];
    if (use.map->freed) {
      order_.set_readable(record.variable, false);
      return true;
    }
    const std::uint64_t cost = cost_of(*use.map, file_.schema[record.variable].type);
    if (cost > cache.budget()) {
      return !regular;
    }
    if (regular && ((records > 0 && ahead + cost > most_ahead) ||
                    (records > 1 && file_bytes >= most_file_bytes && ahead >= ample_bytes_ahead / 2))) {
      return false;
    }
    const bool is_cached = cache.want({.file = file_.id, .decomposition = use.map->id, .record = record});
    if (!is_cached) {
      const bool is_added = use.file_bytes <= allowance_ && plan.add(record, *use.map, use.read_as);
      if (!is_added) {
        return false;
      }
      allowance_ -= use.file_bytes;
    }
    ahead += cost;
    file_bytes += use.file_bytes;
    ++records;
    return true;
  });
  plan.send();
  reads_until_guess_ = regular ? records / 2 : reads_between_sweeps;
}

void Prefetcher::note_read_without_guessing(const wire::Transfer& read, const Map& map, bool foreseen) {
  if (stopped_) {
    return;
  }
  learn(read, map);
  if (!is_guessing()) {
    return;
  }
  order_.note(proto::record_at(read, 0));
  const std::uint64_t bytes = uses_[read.variable()].file_bytes;
  allowance_ = std::min(allowance_, std::max(most_allowance, 16 * bytes)) +
               (foreseen ? 4 * bytes : 2 * bytes + allowance_per_miss);
}

void Prefetcher::guess_now() {
  if (is_guessing()) {
    guess(order_.is_regular());
  }
}

void Prefetcher::note_read(const wire::Transfer& read, const Map& map, bool foreseen) {
  note_read_without_guessing(read, map, foreseen);
  if (!is_guessing()) {
    return;
  }
  // Guesses in a resident file take no time from storage, so one that came true is reason enough for many.
  if (foreseen && !has_hit_ && order_.is_regular() && file_.job->resident_files.find(file_.id) != nullptr) {
    has_hit_ = true;
    allowance_ = std::max(allowance_, most_allowance);
    reads_until_guess_ = 0;
  }
  if (!foreseen || reads_until_guess_ <= 1) {
    guess(!foreseen && order_.is_regular());
  } else {
    --reads_until_guess_;
  }
}

void Prefetcher::prefetch(const Map& map, std::optional<std::uint64_t> record) {
  client::ReadCache& cache = file_.job->read_cache;
  FetchPlan plan(file_, true);
  for (std::uint32_t number = 0; number < uses_.size() && !stopped_; ++number) {
    const RecordId wanted{.variable = VariableId{number}, .record = record.value_or(0)};
    if (file_.schema.has_records(wanted.variable) != record.has_value() ||
        !exists(file_.schema, wanted.variable, record, map->shape)) {
      continue;
    }
    // Doubles are often read as floats, so the server checks that they fit a float. That does no harm to a
    // model that reads them as doubles.
    const Type type = file_.schema[wanted.variable].type;
    const Type usual = type == Type::float64 ? Type::float32 : type;
    const bool is_cached = cache.want({.file = file_.id, .decomposition = map->id, .record = wanted});
    if (!is_cached) {
      plan.add(wanted, *map, was_read_[number] ? uses_[number].read_as : usual);
    }
  }
  plan.send();
}

void Prefetcher::stop() {
  stopped_ = true;
  file_.job->read_cache.drop(file_.id);
  uses_.assign(uses_.size(), {});
}

}  // namespace millrace::detail
