// Undecomposed puts and gets. Large ones travel in parts that fit the job's windows.
#include <algorithm>
#include <cstring>

#include "clientlib/src/states.hpp"
#include "proto/elements.hpp"
#include "proto/limits.hpp"

namespace millrace {
namespace {

using detail::FileState;
using proto::fail;
using proto::VariableId;

constexpr std::uint64_t strings_per_get = 1024;

enum class Callers : std::uint8_t { one, all };

// Fills in what the caller left out. `supplied` is the number of values, if this is a put.
proto::Slab resolve(const proto::Schema& schema, VariableId id, const Slab& given,
                    std::optional<std::uint64_t> supplied) {
  const proto::Shape shape = schema.shape(id);
  proto::Slab slab{
      given.start.empty() ? proto::Shape(shape.size()) : client::to_shape(given.start, "the start"),
      given.count.empty() ? proto::Shape(shape.size()) : client::to_shape(given.count, "the count"),
      given.stride.empty() ? proto::Shape(shape.size(), 1) : client::to_shape(given.stride, "the stride")};
  schema.check_slab(id, slab, supplied.has_value());
  if (!given.count.empty()) {
    return slab;
  }
  for (std::size_t d = 0; d < shape.size(); ++d) {
    slab.count[d] = proto::divide_up(shape[d] - std::min(shape[d], slab.start[d]), slab.stride[d]);
  }
  if (supplied && schema.has_records(id)) {
    const std::uint64_t per_record = proto::element_count(std::span(slab.count).subspan(1));
    slab.count[0] = per_record == 0 ? 0 : proto::divide_up(*supplied, per_record);
    schema.check_slab(id, slab, true);
  }
  return slab;
}

// Calls `visit(part, first, count)` for slabs of at most `most` elements that together are `slab`.
template <class Visit>
void for_each_part(const proto::Slab& slab, std::uint64_t most, Visit visit) {
  const std::uint64_t total = proto::element_count(slab.count);
  for (std::uint64_t first = 0; first < total;) {
    const proto::Slab part = proto::part_of_slab(slab, first, std::min(most, total - first)).front();
    const std::uint64_t count = proto::element_count(part.count);
    visit(part, first, count);
    first += count;
  }
}

void check_count(const proto::Variable& variable, const proto::Slab& slab, std::uint64_t count,
                 bool may_be_short) {
  const std::uint64_t needed = proto::element_count(slab.count);
  if (count > needed || (count < needed && !may_be_short)) {
    fail(ErrorCode::invalid, "the buffer for variable '", variable.name, "' has ", count,
         " elements, but the slab is ", proto::describe(slab.count));
  }
}

std::uint64_t put_bytes(detail::JobState& job) {
  const proto::Terms& terms = job.courier().terms();
  return (job.settings.rank == 0 ? terms.root_window : terms.window) / 2;
}

// Checks a put, and accounts for it. Only a rank that sends values has them checked.
proto::Slab begin_put(FileState& file, VariableId id, const Slab& given, Type type, std::uint64_t count,
                      bool sends) {
  return file.local([&] {
    file.check_writable();
    // Even empty text stands for one record, of NULs.
    const bool is_text = type == Type::text && file.schema[id].dimensions.size() > 1;
    proto::Slab slab = resolve(file.schema, id, given, is_text ? std::max<std::uint64_t>(count, 1) : count);
    detail::check_convertible(file.schema[id], type);
    if (sends) {
      // Text that spills into part of another record is too long, unless the caller asked for that record.
      const bool spills = given.count.empty() && file.schema.has_records(id) && slab.count.front() > 1;
      check_count(file.schema[id], slab, count, type == Type::text && !spills);
    }
    file.schema.note_put(id, slab);
    return slab;
  });
}

void send(FileState& file, VariableId id, const proto::Slab& part, std::string values) {
  file.job->statistics.bytes_written += values.size();
  file.job->access({proto::Access::Kind::put, file.id, id, part, std::move(values)});
}

proto::Slab put_numbers(FileState& file, VariableId id, const Input& values, const Slab& given, bool sends) {
  const proto::Slab slab = begin_put(file, id, given, values.type, values.count, sends);
  const proto::Variable& variable = file.schema[id];
  const std::size_t width = size_of(variable.type);
  if (width == 0) {
    throw file.locate({ErrorCode::invalid, "strings are given as a vector of std::string"});
  }
  if (!sends) {
    return slab;
  }
  const std::string fill = proto::fill_value(variable);
  std::size_t misfits = 0;
  for_each_part(
      slab, put_bytes(*file.job) / width, [&](const auto& part, std::uint64_t first, std::uint64_t count) {
        std::string converted(count * width, '\0');
        if (first < values.count) {
          misfits += proto::convert(values.type,
                                    static_cast<const std::byte*>(values.data) + first * size_of(values.type),
                                    variable.type, reinterpret_cast<std::byte*>(converted.data()),
                                    std::min(count, values.count - first), fill);
        }
        send(file, id, part, std::move(converted));
      });
  file.note_misfits(id, misfits);
  return slab;
}

// In a variable of characters each string takes one row: its extent along the last dimension.
std::string as_rows(const FileState& file, VariableId id, std::span<const std::string> strings,
                    const Slab& given) {
  const proto::Slab slab = resolve(file.schema, id, given, strings.empty() ? 0 : strings.front().size());
  const std::uint64_t row = slab.count.empty() ? 1 : slab.count.back();
  std::string rows;
  for (const std::string& text : strings) {
    if (text.size() > row) {
      fail(ErrorCode::bounds, "a string of ", text.size(), " bytes does not fit the rows of variable '",
           file.schema[id].name, "', which have ", row);
    }
    rows.append(text).append(row - text.size(), '\0');
  }
  return rows;
}

proto::Slab put_strings(FileState& file, VariableId id, std::span<const std::string> strings,
                        const Slab& given, bool sends) {
  if (file.schema[id].type == Type::text) {
    return put_numbers(file, id, file.local([&] { return as_rows(file, id, strings, given); }), given, sends);
  }
  std::uint64_t longest = 1;
  for (const std::string& text : strings) {
    longest = std::max<std::uint64_t>(longest, text.size() + 1);
    if (text.size() > proto::limits::value_bytes || text.find('\0') != std::string::npos) {
      throw file.locate({ErrorCode::invalid, proto::concat("a string for variable '", file.schema[id].name,
                                                           "' holds a NUL, or is beyond the limit of ",
                                                           proto::limits::value_bytes, " bytes")});
    }
  }
  const proto::Slab slab = begin_put(file, id, given, Type::string, strings.size(), sends);
  if (sends) {
    for_each_part(slab, proto::divide_up(put_bytes(*file.job), longest),
                  [&](const auto& part, std::uint64_t first, std::uint64_t count) {
                    send(file, id, part, proto::join_strings(strings.subspan(first, count)));
                  });
  }
  return slab;
}

proto::Slab put_values(FileState& file, VariableId id, const Input& values, const Slab& given, bool sends) {
  if (values.type == Type::text && file.schema[id].type == Type::string) {
    const std::string text(static_cast<const char*>(values.data), values.count);
    return put_strings(file, id, {&text, 1}, given, sends);
  }
  return put_numbers(file, id, values, given, sends);
}

proto::Bytes fetch(const FileState& file, VariableId id, const proto::Slab& part, Callers callers) {
  detail::JobState& job = *file.job;
  std::optional<client::Outbox::Result> result;
  if (callers == Callers::all) {
    result = job.await(job.call(proto::GetAll{file.id, id, part}).call);
  } else {
    job.access({proto::Access::Kind::get, file.id, id, part});
    job.courier().wait([&](client::Outbox& outbox) { return (result = outbox.take_answer()).has_value(); });
  }
  if (result->error) {
    throw Error(*result->error);
  }
  if (proto::count_elements(file.schema[id].type, result->payload.text()) !=
      proto::element_count(part.count)) {
    throw file.locate({ErrorCode::connection, "the server sent the wrong number of values"});
  }
  job.statistics.bytes_read += result->payload.view.size();
  return result->payload;
}

proto::Slab begin_get(const FileState& file, VariableId id, const Slab& given, Type type) {
  return file.local([&] {
    file.check_open();
    proto::Slab slab = resolve(file.schema, id, given, std::nullopt);
    detail::check_convertible(file.schema[id], type);
    return slab;
  });
}

void get_numbers(const FileState& file, VariableId id, const Output& values, const Slab& given,
                 Callers callers) {
  const detail::Blocked blocked(*file.job);
  const proto::Slab slab = begin_get(file, id, given, values.type);
  const Type type = file.schema[id].type;
  if (type == Type::string) {
    throw file.locate({ErrorCode::invalid, "strings are read by get_strings"});
  }
  file.local([&] { check_count(file.schema[id], slab, values.count, false); });
  const std::uint64_t most = file.job->courier().terms().root_window / size_of(type);
  std::size_t misfits = 0;
  for_each_part(slab, most, [&](const auto& part, std::uint64_t first, std::uint64_t count) {
    misfits += proto::convert(type, fetch(file, id, part, callers).view.data(), values.type,
                              static_cast<std::byte*>(values.data) + first * size_of(values.type), count,
                              proto::default_fill(values.type));
  });
  if (misfits > 0) {
    throw file.range_error(id, misfits, values.type);
  }
}

std::vector<std::string> get_rows(const FileState& file, VariableId id, const Slab& given, Callers callers) {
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

std::vector<std::string> get_texts(const FileState& file, VariableId id, const Slab& given, Callers callers) {
  const detail::Blocked blocked(*file.job);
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

void Variable::put(Input values, const Slab& slab) {
  const detail::Blocked blocked(*file_->job);
  put_values(*file_, VariableId{id_}, values, slab, true);
}

void Variable::put(const std::vector<std::string>& strings, const Slab& slab) {
  const detail::Blocked blocked(*file_->job);
  put_strings(*file_, VariableId{id_}, strings, slab, true);
}

void Variable::put_all(Input values, const Slab& slab) {
  const detail::Blocked blocked(*file_->job);
  const proto::Slab place = put_values(*file_, VariableId{id_}, values, slab, file_->job->settings.rank == 0);
  file_->job->call(proto::PutAll{file_->id, VariableId{id_}, place});
}

void Variable::put_all(const std::vector<std::string>& strings, const Slab& slab) {
  const detail::Blocked blocked(*file_->job);
  const proto::Slab place =
      put_strings(*file_, VariableId{id_}, strings, slab, file_->job->settings.rank == 0);
  file_->job->call(proto::PutAll{file_->id, VariableId{id_}, place});
}

void Variable::get(Output values, const Slab& slab) const {
  get_numbers(*file_, VariableId{id_}, values, slab, Callers::one);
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
  return file_->local([&] {
    return proto::element_count(resolve(file_->schema, VariableId{id_}, slab, std::nullopt).count);
  });
}

}  // namespace millrace
