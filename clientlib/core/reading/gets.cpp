// Undecomposed gets.
#include <cstring>

#include "clientlib/core/slabs.hpp"
#include "clientlib/core/transfers.hpp"
#include "proto/model/elements.hpp"
#include "proto/model/region.hpp"

namespace millrace {
namespace {

using detail::check_count;
using detail::FileState;
using detail::for_each_part;
using detail::resolve;
using proto::VariableId;

constexpr std::uint64_t strings_per_get = 1024;

constexpr std::uint64_t most_kept_bytes = 64U << 10;  // for one variable, and for those that come with it
constexpr std::uint64_t most_kept_records = 1024;
constexpr std::size_t most_further_variables = 64;

enum class Callers : std::uint8_t { one, one_at_home, all };

wire::Call get_all_call(const FileState& file, VariableId id, const proto::Slab& slab) {
  wire::Call call;
  set_slab(*call.mutable_get_all(), file, id, slab);
  return call;
}

proto::Bytes get_from_server(const FileState& file, VariableId id, const proto::Slab& part, Callers callers) {
  detail::JobState& job = *file.job;
  const std::uint64_t bytes = proto::element_count(part.count) * size_of(file.schema[id].type);
  const auto room = callers == Callers::one_at_home ? job.membership().staging().try_room(bytes, 0) : nullptr;
  std::optional<client::Outbox::Result> result;
  if (callers == Callers::all) {
    result = job.await(job.call(get_all_call(file, id, part)).call);
  } else {
    wire::Access access;
    set_slab(access, file, id, part);
    access.set_kind(wire::Access::GET);
    access.set_bytes(bytes);
    job.access(std::move(access), room);
    job.membership().wait([&](client::Outbox& outbox) {
      result = outbox.take_answer();
      return result.has_value();
    });
  }
  if (result->error) {
    throw Error(*result->error);
  }
  if (room) {
    result->payload = {.view = {room.get(), bytes}, .owner = room};
  }
  if (proto::count_elements(file.schema[id].type, result->payload.text()) !=
      proto::element_count(part.count)) {
    throw file.locate({ErrorCode::connection, "the server sent the wrong number of values"});
  }
  job.statistics.bytes_read += result->payload.view.size();
  return result->payload;
}

// The bytes of the whole variable, or 0 if it is too large or too scattered to be kept.
std::uint64_t keepable_bytes(const proto::Schema& schema, VariableId id) {
  const proto::Shape shape = schema.shape(id);
  std::uint64_t bytes = detail::has_numbers(schema[id]) ? size_of(schema[id].type) : 0;
  for (const std::uint64_t length : shape) {
    bytes = std::min(bytes * std::min(length, most_kept_bytes + 1), most_kept_bytes + 1);
  }
  const bool scattered = schema.has_records(id) && shape.front() > most_kept_records;
  return bytes <= most_kept_bytes && !scattered ? bytes : 0;
}

// Collective. Puts a small variable into the read cache, with some others that are not much larger.
void keep_whole(FileState& file, VariableId id) {
  client::ReadCache& cache = file.job->read_cache;
  const std::uint64_t own_bytes = keepable_bytes(file.schema, id);
  if (own_bytes == 0 || !cache.can_keep(own_bytes)) {
    return;
  }
  wire::Call call = get_all_call(file, id, proto::whole_slab(file.schema.shape(id)));
  std::vector<VariableId> further;
  std::uint64_t total = own_bytes;
  const std::size_t variables = file.schema.variables().size();
  for (std::size_t step = 1; step < variables && further.size() < most_further_variables; ++step) {
    const auto other = static_cast<VariableId>((index_of(id) + step) % variables);
    const bool is_wanted = cache.kept(file.id, other) == nullptr && !file.prefetcher->expects_reads_of(other);
    const std::uint64_t bytes = is_wanted ? keepable_bytes(file.schema, other) : 0;
    if (bytes > 0 && bytes <= std::max<std::uint64_t>(1024, 2 * own_bytes) &&
        total + bytes <= own_bytes + most_kept_bytes && cache.can_keep(total + bytes)) {
      further.push_back(other);
      call.mutable_get_all()->add_further(index_of(other));
      total += bytes;
    }
  }
  const client::Outbox::Result result = file.job->await(file.job->call(call).call);
  if (result.error || result.payload.view.size() != total) {
    file.prefetcher->stop();
    return;
  }
  std::size_t offset = own_bytes;
  cache.keep(file.id, id, result.payload.text().substr(0, offset));
  for (const VariableId other : further) {
    const std::uint64_t bytes = keepable_bytes(file.schema, other);
    cache.keep(file.id, other, result.payload.text().substr(offset, bytes));
    offset += bytes;
  }
}

// All values of a small variable, or null. A collective get brings them if they are not here yet.
const std::string* kept_values(FileState& file, VariableId id, Callers callers) {
  const client::ReadCache& cache = file.job->read_cache;
  if (callers == Callers::all && file.prefetcher && file.prefetcher->is_guessing() &&
      cache.kept(file.id, id) == nullptr) {
    keep_whole(file, id);
  }
  return cache.kept(file.id, id);
}

bool lies_within(const proto::Slab& slab, const proto::Shape& shape) {
  for (std::size_t d = 0; d < shape.size(); ++d) {
    if (slab.start[d] + (slab.count[d] - 1) * slab.stride[d] >= shape[d]) {
      return false;
    }
  }
  return true;
}

// Gets numbers, from the read cache if it has them. If the file has since been opened for writing, each rank
// gets them again independently, because the ranks learn of that at different times.
proto::Bytes numbers_of(FileState& file, VariableId id, const proto::Slab& part, Callers callers) {
  const proto::Shape shape = file.schema.shape(id);
  const std::string* const all = lies_within(part, shape) ? kept_values(file, id, callers) : nullptr;
  if (all == nullptr) {
    return get_from_server(file, id, part, callers);
  }
  if (callers == Callers::all) {
    file.job->note_cached(proto::fingerprint(get_all_call(file, id, part)), file.schema[id].name);
  }
  if (file.job->is_opened_for_writing(file.id)) {
    return get_from_server(file, id, part, Callers::one);
  }
  const std::size_t width = size_of(file.schema[id].type);
  std::string values;
  proto::Region(shape, part).for_each_run([&](proto::Range run) {
    values.append(*all, run.begin * width, run.size() * width);
  });
  file.job->statistics.bytes_read += values.size();
  return proto::Bytes::of(std::move(values));
}

proto::Slab begin_get(const FileState& file, VariableId id, const Slab& given, Type type) {
  return file.with_error_context([&] {
    file.check_open();
    proto::Slab slab = resolve(file.schema, id, given, std::nullopt);
    detail::check_convertible(file.schema[id], type);
    return slab;
  });
}

void get_numbers(FileState& file, VariableId id, const Output& values, const Slab& given, Callers callers) {
  const detail::BlockedTimer blocked(*file.job, client::CallKind::get);
  const proto::Slab slab = begin_get(file, id, given, values.type);
  const Type type = file.schema[id].type;
  if (type == Type::string) {
    throw file.locate({ErrorCode::invalid, "strings are read by get_strings"});
  }
  file.with_error_context([&] { check_count(file.schema[id], slab, values.count, false); });
  std::uint64_t most = file.job->membership().job_limits().root_window() / size_of(type);
  if (const std::uint64_t at_home = detail::elements_at_home(file, id, slab, 0);
      at_home > 0 && callers == Callers::one) {
    most = at_home;
    callers = Callers::one_at_home;
  }
  std::size_t out_of_range = 0;
  for_each_part(slab, most, [&](const auto& part, std::uint64_t first, std::uint64_t count) {
    out_of_range += proto::convert(type, numbers_of(file, id, part, callers).view.data(), values.type,
                                   static_cast<std::byte*>(values.data) + first * size_of(values.type), count,
                                   proto::default_fill(values.type));
  });
  if (out_of_range > 0) {
    throw file.range_error(id, out_of_range, values.type);
  }
}

std::vector<std::string> get_rows(FileState& file, VariableId id, const Slab& given, Callers callers) {
  const proto::Slab slab = begin_get(file, id, given, Type::text);
  std::string rows(proto::element_count(slab.count), '\0');
  get_numbers(file, id, rows, given, callers);
  std::vector<std::string> strings;
  const std::uint64_t row = slab.count.empty() ? 1 : slab.count.back();
  for (std::uint64_t first = 0; first < rows.size(); first += row) {
    strings.emplace_back(rows, first, strnlen(&rows[first], row));
  }
  return strings;
}

std::vector<std::string> get_texts(FileState& file, VariableId id, const Slab& given, Callers callers) {
  const detail::BlockedTimer blocked(*file.job, client::CallKind::get);
  if (file.schema[id].type == Type::text) {
    return get_rows(file, id, given, callers);
  }
  std::vector<std::string> strings;
  for_each_part(begin_get(file, id, given, Type::string), strings_per_get,
                [&](const auto& part, std::uint64_t, std::uint64_t) {
                  std::ranges::move(proto::split_strings(get_from_server(file, id, part, callers).text()),
                                    std::back_inserter(strings));
                });
  return strings;
}

}  // namespace

// A job of one rank reads many numbers through staging.
void Variable::get(Output values, const Slab& slab) const {
  const VariableId id{id_};
  const Type type = file_->schema[id].type;
  if (type == Type::string || !detail::is_worth_a_transfer(*file_, values.count * size_of(type), false)) {
    get_numbers(*file_, id, values, slab, Callers::one);
    return;
  }
  const detail::BlockedTimer blocked(*file_->job, client::CallKind::get);
  const proto::Slab whole = begin_get(*file_, id, slab, values.type);
  file_->with_error_context([&] { check_count(file_->schema[id], whole, values.count, false); });
  read(detail::held_by_first_rank(file_->job, values.count), values,
       Slab{.start = whole.start, .count = whole.count, .stride = whole.stride});
}

void Variable::get_all(Output values, const Slab& slab) const {
  get_numbers(*file_, VariableId{id_}, values, slab, Callers::all);
}

std::vector<std::string> Variable::get_strings(const Slab& slab) const {
  return get_texts(*file_, VariableId{id_}, slab, Callers::one);
}

std::vector<std::string> Variable::get_strings_all(const Slab& slab) const {
  return get_texts(*file_, VariableId{id_}, slab, Callers::all);
}

std::size_t Variable::count(const Slab& slab) const {
  return file_->with_error_context([&] {
    return proto::element_count(resolve(file_->schema, VariableId{id_}, slab, std::nullopt).count);
  });
}

}  // namespace millrace
