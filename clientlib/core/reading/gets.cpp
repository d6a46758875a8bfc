// Undecomposed gets.
#include <cstring>

#include "clientlib/core/slabs.hpp"
#include "clientlib/core/transfers.hpp"
#include "proto/model/elements.hpp"

namespace millrace {
namespace {

using detail::check_count;
using detail::FileState;
using detail::for_each_part;
using detail::resolve;
using proto::VariableId;

constexpr std::uint64_t strings_per_get = 1024;

enum class Callers : std::uint8_t { one, one_at_home, all };

proto::Bytes fetch(const FileState& file, VariableId id, const proto::Slab& part, Callers callers) {
  detail::JobState& job = *file.job;
  const std::uint64_t bytes = proto::element_count(part.count) * size_of(file.schema[id].type);
  const auto room =
      callers == Callers::one_at_home ? detail::await_staging(job.messaging_thread(), bytes, 0) : nullptr;
  std::optional<client::Outbox::Result> result;
  if (callers == Callers::all) {
    result = job.await(job.call(proto::GetAll{.file = file.id, .variable = id, .slab = part}).call);
  } else {
    job.access(
        {.kind = proto::Access::Kind::get, .file = file.id, .variable = id, .slab = part, .bytes = bytes},
        room);
    job.messaging_thread().wait([&](client::Outbox& outbox) {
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

// All values of a small variable from the read-ahead, or null. A collective get fetches them if they are not
// there yet.
const std::string* kept_values(FileState& file, VariableId id, Callers callers) {
  if (!file.read_ahead) {
    return nullptr;
  }
  return callers == Callers::all ? file.read_ahead->whole_values(id) : file.read_ahead->kept_values(id);
}

std::string slab_of(const std::string& all, const proto::Shape& shape, const proto::Slab& slab,
                    std::size_t width) {
  std::string values;
  proto::Shape at(shape.size());
  for (std::uint64_t left = proto::element_count(slab.count); left > 0; --left) {
    std::uint64_t index = 0;
    for (std::size_t d = 0; d < shape.size(); ++d) {
      index = index * shape[d] + slab.start[d] + at[d] * slab.stride[d];
    }
    values.append(all, index * width, width);
    for (std::size_t d = shape.size(); d > 0; --d) {
      ++at[d - 1];
      if (at[d - 1] != slab.count[d - 1]) {
        break;
      }
      at[d - 1] = 0;
    }
  }
  return values;
}

bool lies_within(const proto::Slab& slab, const proto::Shape& shape) {
  for (std::size_t d = 0; d < shape.size(); ++d) {
    if (slab.start[d] + (slab.count[d] - 1) * slab.stride[d] >= shape[d]) {
      return false;
    }
  }
  return true;
}

// Gets numbers, from the read-ahead if it has them. If the file has since been opened for writing, each rank
// gets them again independently, because the ranks learn of that at different times.
proto::Bytes fetch_numbers(FileState& file, VariableId id, const proto::Slab& part, Callers callers) {
  const proto::Shape shape = file.schema.shape(id);
  const std::string* const all = lies_within(part, shape) ? kept_values(file, id, callers) : nullptr;
  if (all == nullptr) {
    return fetch(file, id, part, callers);
  }
  if (callers == Callers::all) {
    file.job->note_cached(proto::GetAll{.file = file.id, .variable = id, .slab = part}, file.schema[id].name);
  }
  if (file.job->is_opened_for_writing(file.id)) {
    return fetch(file, id, part, Callers::one);
  }
  proto::Bytes values = proto::Bytes::of(slab_of(*all, shape, part, size_of(file.schema[id].type)));
  file.job->statistics.bytes_read += values.view.size();
  return values;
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
  std::uint64_t most = file.job->messaging_thread().job_limits().root_window / size_of(type);
  if (const std::uint64_t at_home = detail::elements_at_home(file, id, slab, 0);
      at_home > 0 && callers == Callers::one) {
    most = at_home;
    callers = Callers::one_at_home;
  }
  std::size_t out_of_range = 0;
  for_each_part(slab, most, [&](const auto& part, std::uint64_t first, std::uint64_t count) {
    out_of_range += proto::convert(type, fetch_numbers(file, id, part, callers).view.data(), values.type,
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
                  std::ranges::move(proto::split_strings(fetch(file, id, part, callers).text()),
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
