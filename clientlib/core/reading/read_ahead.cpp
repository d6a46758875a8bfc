#include "clientlib/core/reading/read_ahead.hpp"

#include <algorithm>
#include <utility>

#include "clientlib/core/reading/fetch_list.hpp"

namespace millrace::detail {
namespace {

using client::Outbox;
using client::RecordId;
using proto::VariableId;

// A read that was not foreseen takes about as long as fetching this many bytes. So each such read allows that
// many bytes of guesses, which at most doubles the time of a model whose reads cannot be predicted.
constexpr std::uint64_t allowance_per_miss = 2U << 20;
constexpr std::uint64_t most_allowance = 32U << 20;

constexpr std::uint64_t least_file_bytes = 256;  // the least that one guess takes from the allowance
constexpr std::uint64_t reads_between_sweeps = 32;

constexpr std::uint64_t most_kept_bytes = 64U << 10;  // for one variable, and for those fetched with it
constexpr std::uint64_t most_kept_records = 1024;
constexpr std::size_t most_extra_variables = 64;

bool has_numbers(const proto::Variable& variable) {
  return variable.unsupported.empty() && variable.type != Type::string;
}

bool exists(const proto::Schema& schema, VariableId id, std::optional<std::uint64_t> record,
            const proto::Shape& shape) {
  const proto::Shape whole = schema.shape(id);
  const bool has_record = record ? !whole.empty() && *record < whole.front() : !schema.has_records(id);
  return has_numbers(schema[id]) && has_record &&
         proto::same_order(std::span(whole).subspan(record ? 1 : 0), shape);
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

// A compressed chunk is read whole, however few of its records are wanted.
void ReadAhead::set_use(VariableId id, const Map& map, Type read_as) {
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

void ReadAhead::learn(const proto::Transfer& read, const Map& map) {
  const Use& known = uses_[index_of(read.variable)];
  was_read_[index_of(read.variable)] = true;
  if (known.map == map && known.read_as == read.read_as) {
    return;
  }
  set_use(read.variable, map, *read.read_as);
  const proto::Variable& variable = file_.schema[read.variable];
  for (const VariableId alike : kinds_[{variable.dimensions, variable.type}]) {
    if (!was_read_[index_of(alike)] || use_of(alike) == nullptr) {
      set_use(alike, map, *read.read_as);
    }
  }
}

std::optional<std::uint64_t> ReadAhead::request_with_guesses(const proto::Transfer& read, const Map& map) {
  if (!guessing_ || stopped_ || !exists(file_.schema, read.variable, read.record, map->shape) ||
      cost_of(*map, read.type) > file_.job->read_cache.budget() / 4) {
    return std::nullopt;
  }
  const std::uint64_t call = request_all(read, *map);
  note_read(read, map, false);
  return call;
}

void ReadAhead::guess(bool may_drop) {
  JobState& job = *file_.job;
  client::ReadCache& cache = job.read_cache;
  const std::uint64_t since = cache.clock();
  const bool regular = order_.is_regular();
  FetchList fetches(file_, regular);
  std::uint64_t ahead = 0;
  std::uint64_t records = 0;
  std::vector<VariableId> without_map;
  order_.foresee([&](RecordId record) {
    const Use& use = uses_[index_of(record.variable)];
    if (use.map->freed) {
      without_map.push_back(record.variable);
      return true;
    }
    const std::uint64_t cost = cost_of(*use.map, file_.schema[record.variable].type);
    if (cost > cache.budget()) {
      return !regular;
    }
    if (regular && ahead > 0 && ahead + cost > cache.budget() / 2) {
      return false;
    }
    const bool is_cached = cache.want({.file = file_.id, .decomposition = use.map->id, .record = record});
    if (!is_cached) {
      if (use.file_bytes <= allowance_ && may_drop) {
        job.forget_reads(cache.make_room(cost, since));
      }
      if (use.file_bytes > allowance_ || !cache.has_room(cost)) {
        return false;
      }
      allowance_ -= use.file_bytes;
      fetches.add(record, *use.map, use.read_as);
    }
    ahead += cost;
    ++records;
    return true;
  });
  fetches.send();
  for (const VariableId variable : without_map) {
    order_.set_readable(variable, false);
  }
  reads_until_guess_ = regular ? records / 2 : reads_between_sweeps;
}

void ReadAhead::note_read(const proto::Transfer& read, const Map& map, bool foreseen) {
  if (stopped_) {
    return;
  }
  learn(read, map);
  if (!guessing_) {
    return;
  }
  order_.note({.variable = read.variable, .record = read.record.value_or(0)});
  const std::uint64_t bytes = uses_[index_of(read.variable)].file_bytes;
  allowance_ = std::min(allowance_, most_allowance) + (foreseen ? 4 * bytes : 2 * bytes + allowance_per_miss);
  if (!foreseen || reads_until_guess_ <= 1) {
    guess(!foreseen && order_.is_regular());
  } else {
    --reads_until_guess_;
  }
}

void ReadAhead::prefetch(const Map& map, std::optional<std::uint64_t> record) {
  JobState& job = *file_.job;
  client::ReadCache& cache = job.read_cache;
  const std::uint64_t since = cache.clock();
  FetchList fetches(file_, true);
  for (std::uint32_t number = 0; number < uses_.size() && !stopped_; ++number) {
    const RecordId wanted{.variable = VariableId{number}, .record = record.value_or(0)};
    if (file_.schema.has_records(wanted.variable) != record.has_value() ||
        !exists(file_.schema, wanted.variable, record, map->shape)) {
      continue;
    }
    const bool is_cached = cache.want({.file = file_.id, .decomposition = map->id, .record = wanted});
    if (is_cached) {
      continue;
    }
    const Type type = file_.schema[wanted.variable].type;
    const std::uint64_t cost = cost_of(*map, type);
    job.forget_reads(cache.make_room(cost, since));
    // Doubles are often read as floats, so the server checks that they fit a float. That does no harm to a
    // model that reads them as doubles.
    const Type usual = type == Type::float64 ? Type::float32 : type;
    if (cache.has_room(cost)) {
      fetches.add(wanted, *map, was_read_[number] ? uses_[number].read_as : usual);
    }
  }
  fetches.send();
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
  if (kept_.contains(variable) || !own_bytes) {
    return kept_values(variable);
  }
  const bool reserved = job.read_cache.reserve(*own_bytes);
  if (!reserved) {
    return nullptr;
  }
  proto::GetAhead call{.file = file_.id, .variables = {variable}};
  std::uint64_t total = *own_bytes;
  for (std::size_t step = 1; step < uses_.size() && call.variables.size() <= most_extra_variables; ++step) {
    const auto other = static_cast<VariableId>((index_of(variable) + step) % uses_.size());
    const std::uint64_t bytes =
        kept_.contains(other) || use_of(other) != nullptr ? 0 : keepable_bytes(other).value_or(0);
    if (bytes == 0 || bytes > std::max<std::uint64_t>(1024, 2 * *own_bytes) ||
        total + bytes > *own_bytes + most_kept_bytes) {
      continue;
    }
    const bool other_reserved = job.read_cache.reserve(bytes);
    if (other_reserved) {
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
    const std::string_view values = rest.substr(0, *keepable_bytes(each));
    kept_[each] = values;
    rest.remove_prefix(values.size());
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
