#include "clientlib/src/reading/read_ahead.hpp"

#include <algorithm>
#include <utility>

#include "clientlib/src/transfers.hpp"
#include "proto/elements.hpp"

namespace millrace::detail {
namespace {

using client::IoThread;
using client::Outbox;
using client::RecordId;
using proto::VariableId;

// A read that was not foreseen takes about as long as fetching this much. So each allows as much guessing,
// which at most doubles the time of a model that nobody could follow.
constexpr std::uint64_t allowance_per_miss = 2U << 20;
constexpr std::uint64_t most_allowance = 32U << 20;

constexpr std::uint64_t entry_overhead = 256;
constexpr std::uint64_t reads_between_sweeps = 32;

constexpr std::uint64_t most_kept_bytes = 64U << 10;  // of one variable, and of its companions together
constexpr std::uint64_t most_kept_records = 1024;
constexpr std::size_t most_companions = 64;

bool has_numbers(const proto::Variable& variable) {
  return variable.unsupported.empty() && variable.type != Type::string;
}

bool exists(const proto::Schema& schema, VariableId id, std::optional<std::uint64_t> record,
            const proto::Shape& shape) {
  return has_numbers(schema[id]) && schema.has_records(id) == record.has_value() &&
         (!record || *record < schema[schema[id].dimensions.front()].length) &&
         proto::same_order(schema.record_shape(id), shape);
}

}  // namespace

ReadAhead::ReadAhead(FileState& file, bool guessing)
    : file_(file),
      guessing_(guessing),
      order_(file.schema),
      uses_(file.schema.variables().size()),
      was_read_(uses_.size()) {
  for (std::uint32_t number = 0; guessing && number < uses_.size(); ++number) {
    if (const proto::Variable& variable = file.schema[VariableId{number}]; has_numbers(variable)) {
      kinds_[{variable.dimensions, variable.type}].push_back(VariableId{number});
    }
  }
}

const ReadAhead::Use* ReadAhead::use_of(VariableId variable) const {
  const Use& use = uses_[index_of(variable)];
  return use.map && !use.map->freed ? &use : nullptr;
}

void ReadAhead::learn(const proto::Transfer& read, const Map& map) {
  const Use use{map, *read.read_as};
  Use& known = uses_[index_of(read.variable)];
  was_read_[index_of(read.variable)] = true;
  if (known.map == use.map && known.read_as == use.read_as) {
    return;
  }
  known = use;
  order_.set_readable(read.variable, true);
  const proto::Variable& variable = file_.schema[read.variable];
  for (const VariableId alike : kinds_[{variable.dimensions, variable.type}]) {
    if (!was_read_[index_of(alike)] || use_of(alike) == nullptr) {
      uses_[index_of(alike)] = use;
      order_.set_readable(alike, true);
    }
  }
}

// The first time, this waits until every rank has made the decomposition.
std::uint64_t ReadAhead::cost_of(VariableId variable, DecompositionState& map) {
  if (!map.most_rank_elements) {
    file_.job->io_thread().wait([&](const Outbox& outbox) {
      return (map.most_rank_elements = outbox.most_rank_elements(map.id)).has_value();
    });
  }
  return *map.most_rank_elements * size_of(file_.schema[variable].type) + entry_overhead;
}

// A compressed chunk is read whole, however few of its records are wanted.
std::uint64_t ReadAhead::file_bytes_of(VariableId id) const {
  const proto::Variable& variable = file_.schema[id];
  std::uint64_t elements = uses_[index_of(id)].map->shares.elements();
  if (variable.encoding.compression.codec != Codec::none && file_.schema.has_records(id) &&
      !variable.encoding.chunks.empty()) {
    elements *= variable.encoding.chunks.front();
  }
  return std::max(entry_overhead, elements * size_of(variable.type));
}

// Where the free room is too scattered, the values come through the socket instead.
Outbox::Stamp ReadAhead::request(const proto::Transfer& call, const DecompositionState& map) {
  const Outbox::Stamp stamp = file_.job->call(call);
  IoThread& io_thread = file_.job->io_thread();
  for (const client::LocalSegment& each : map.segments) {
    io_thread.wait(
        [&](Outbox& outbox) {
          proto::Arena::Buffer room = io_thread.staging().try_lasting_room(bytes_of(each.segment, call.type),
                                                                           owner_of(call, map, each.segment));
          if (!room && outbox.pieces().holds_values()) {
            return false;
          }
          outbox.stage(piece_of(call, stamp, map, each.segment, std::move(room)));
          return true;
        },
        IoThread::Awaited::staging);
  }
  return stamp;
}

void ReadAhead::fetch(RecordId record, const Use& use, std::uint64_t cost) {
  const bool has_records = file_.schema.has_records(record.variable);
  proto::Transfer call = transfer_of(file_, record.variable, *use.map,
                                     has_records ? std::optional(record.record) : std::nullopt, use.read_as);
  call.ahead = true;
  file_.job->read_cache.add({file_.id, use.map->id, record}, request(call, *use.map).call, use.read_as, cost);
}

std::optional<std::uint64_t> ReadAhead::request_with_guesses(const proto::Transfer& read, const Map& map) {
  const proto::Schema& schema = file_.schema;
  if (!guessing_ || stopped_ || !exists(schema, read.variable, read.record, map->shape) ||
      cost_of(read.variable, *map) > file_.job->read_cache.budget() / 4) {
    return std::nullopt;
  }
  const std::uint64_t call = request(read, *map).call;
  note_read(read, map, false);
  return call;
}

void ReadAhead::guess(bool may_drop) {
  JobState& job = *file_.job;
  client::ReadCache& cache = job.read_cache;
  const std::uint64_t since = cache.clock();
  const bool regular = order_.is_regular();
  std::uint64_t ahead = 0;
  std::uint64_t records = 0;
  bool fetched = false;
  std::vector<VariableId> freed;  // whose decompositions are
  order_.foresee([&](RecordId record) {
    const Use& use = uses_[index_of(record.variable)];
    if (use.map->freed) {
      freed.push_back(record.variable);
      return true;
    }
    const std::uint64_t cost = cost_of(record.variable, *use.map);
    if (cost > cache.budget()) {
      return !regular;
    }
    if (regular && ahead > 0 && ahead + cost > cache.budget() / 2) {
      return false;
    }
    if (!cache.want({file_.id, use.map->id, record})) {
      const std::uint64_t bytes = file_bytes_of(record.variable);
      if (bytes <= allowance_ && may_drop) {
        job.forget_reads(cache.make_room(cost, since));
      }
      if (bytes > allowance_ || !cache.has_room(cost)) {
        return false;
      }
      allowance_ -= bytes;
      fetch(record, use, cost);
      fetched = true;
    }
    ahead += cost;
    ++records;
    return true;
  });
  for (const VariableId variable : freed) {
    order_.set_readable(variable, false);
  }
  reads_until_guess_ = regular ? records / 2 : reads_between_sweeps;
  if (fetched) {
    job.io_thread().post(IoThread::Haste::now, [](Outbox&) {});
  }
}

void ReadAhead::note_read(const proto::Transfer& read, const Map& map, bool foreseen) {
  if (stopped_) {
    return;
  }
  learn(read, map);
  if (!guessing_) {
    return;
  }
  order_.note({read.variable, read.record.value_or(0)});
  const std::uint64_t bytes = file_bytes_of(read.variable);
  allowance_ = std::min(allowance_, most_allowance) + (foreseen ? 4 * bytes : 2 * bytes + allowance_per_miss);
  if (!foreseen || reads_until_guess_ <= 1) {
    guess(!foreseen && order_.is_regular());
  } else {
    --reads_until_guess_;
  }
}

void ReadAhead::prefetch(const Map& map, std::optional<std::uint64_t> record) {
  JobState& job = *file_.job;
  const proto::Schema& schema = file_.schema;
  const std::uint64_t since = job.read_cache.clock();
  for (std::uint32_t number = 0; number < uses_.size() && !stopped_; ++number) {
    const RecordId wanted{VariableId{number}, record.value_or(0)};
    const proto::Variable& variable = schema[wanted.variable];
    if (!exists(schema, wanted.variable, record, map->shape) ||
        job.read_cache.want({file_.id, map->id, wanted})) {
      continue;
    }
    // Doubles are often read as floats, and a check for those does no harm to a model that reads doubles.
    const Type usual = variable.type == Type::float64 ? Type::float32 : variable.type;
    const std::uint64_t cost = cost_of(wanted.variable, *map);
    job.forget_reads(job.read_cache.make_room(cost, since));
    if (job.read_cache.has_room(cost)) {
      fetch(wanted, {map, was_read_[number] ? uses_[number].read_as : usual}, cost);
    }
  }
  job.io_thread().post(IoThread::Haste::now, [](Outbox&) {});
}

std::optional<std::uint64_t> ReadAhead::keepable_bytes(VariableId id) const {
  const proto::Shape shape = file_.schema.shape(id);
  std::uint64_t bytes = has_numbers(file_.schema[id]) ? size_of(file_.schema[id].type) : 0;
  for (const std::uint64_t length : shape) {
    bytes = std::min(bytes * std::min(length, most_kept_bytes + 1), most_kept_bytes + 1);
  }
  const bool scattered = file_.schema.has_records(id) && shape.front() > most_kept_records;
  return bytes > 0 && bytes <= most_kept_bytes && !scattered ? std::optional(bytes) : std::nullopt;
}

const std::string* ReadAhead::kept_values(VariableId variable) const {
  const auto found = kept_.find(variable);
  return found == kept_.end() ? nullptr : &found->second;
}

const std::string* ReadAhead::whole_values(VariableId variable) {
  JobState& job = *file_.job;
  const std::optional<std::uint64_t> own_bytes =
      guessing_ && !stopped_ ? keepable_bytes(variable) : std::nullopt;
  if (kept_.contains(variable) || !own_bytes || !job.read_cache.reserve(*own_bytes)) {
    return kept_values(variable);
  }
  proto::GetAhead call{file_.id, {variable}};
  std::uint64_t total = *own_bytes;
  for (std::size_t step = 1; step < uses_.size() && call.variables.size() <= most_companions; ++step) {
    const auto other = static_cast<VariableId>((index_of(variable) + step) % uses_.size());
    const std::uint64_t bytes =
        kept_.contains(other) || use_of(other) != nullptr ? 0 : keepable_bytes(other).value_or(0);
    if (bytes > 0 && bytes <= std::max<std::uint64_t>(1024, 2 * *own_bytes) &&
        total + bytes <= *own_bytes + most_kept_bytes && job.read_cache.reserve(bytes)) {
      call.variables.push_back(other);
      total += bytes;
    }
  }
  const Outbox::Result result = job.await(job.call(call).call);
  if (result.error || result.payload.view.size() != total) {
    job.read_cache.release(total);
    stop();
    return nullptr;
  }
  std::string_view rest = result.payload.text();
  for (const VariableId each : call.variables) {
    rest.remove_prefix((kept_[each] = rest.substr(0, *keepable_bytes(each))).size());
  }
  return kept_values(variable);
}

void ReadAhead::stop() {
  stopped_ = true;
  JobState& job = *file_.job;
  for (const auto& [variable, values] : std::exchange(kept_, {})) {
    job.read_cache.release(values.size());
  }
  job.forget_reads(job.read_cache.drop(file_.id));
  uses_.assign(uses_.size(), {});
}

}  // namespace millrace::detail
