// Undecomposed puts.
#include "clientlib/core/internal.hpp"
#include "clientlib/core/slabs.hpp"
#include "clientlib/core/transfers.hpp"
#include "proto/base/limits.hpp"
#include "proto/model/elements.hpp"

namespace millrace {
namespace {

using detail::check_count;
using detail::FileState;
using detail::for_each_part;
using detail::resolve;
using proto::fail;
using proto::VariableId;

std::uint64_t put_bytes(detail::JobState& job) {
  const wire::JobLimits& job_limits = job.membership().job_limits();
  return (job.settings.rank == 0 ? job_limits.root_window() : job_limits.window()) / 2;
}

// Checks a put, and notes it in the schema. The number of values is checked only on a rank that `sends` them.
proto::Slab begin_put(FileState& file, VariableId id, const Slab& given, Type type, std::uint64_t count,
                      bool sends) {
  return file.with_error_context([&] {
    file.check_writable();
    // Empty text still fills one record, with NULs.
    const bool is_text = type == Type::text && file.schema[id].dimensions.size() > 1;
    proto::Slab slab = resolve(file.schema, id, given, is_text ? std::max<std::uint64_t>(count, 1) : count);
    detail::check_convertible(file.schema[id], type);
    if (sends) {
      // Text may be shorter than its slab. But text that runs into part of a further record is refused,
      // unless the caller's count includes that record.
      const bool overruns_record =
          given.count.empty() && file.schema.has_records(id) && slab.count.front() > 1;
      check_count(file.schema[id], slab, count, type == Type::text && !overruns_record);
    }
    file.schema.note_put(id, slab);
    return slab;
  });
}

// The `bytes` of values are either in the string or in the room.
void send(FileState& file, VariableId id, const proto::Slab& part, std::uint64_t bytes, std::string values,
          proto::Arena::Buffer room = {}) {
  file.job->statistics.bytes_written += bytes;
  wire::Access access;
  set_slab(access, file, id, part);
  access.set_kind(wire::Access::PUT);
  access.set_values(std::move(values));
  access.set_bytes(bytes);
  file.job->access(std::move(access), std::move(room));
}

void mark_put_all(FileState& file, VariableId id, const proto::Slab& slab) {
  wire::Call call;
  set_slab(*call.mutable_put_all(), file, id, slab);
  file.job->call(std::move(call));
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
  std::size_t out_of_range = 0;
  const auto send_part = [&](const proto::Slab& part, std::uint64_t first, std::uint64_t count,
                             proto::Arena::Buffer room) {
    std::string converted(room ? 0 : count * width, '\0');
    if (first < values.count) {
      out_of_range += proto::convert(
          values.type, static_cast<const std::byte*>(values.data) + first * size_of(values.type),
          variable.type, room ? room.get() : reinterpret_cast<std::byte*>(converted.data()),
          std::min(count, values.count - first), fill);
    }
    send(file, id, part, count * width, std::move(converted), std::move(room));
  };
  client::Membership& membership = file.job->membership();
  const std::uint64_t at_home = detail::elements_at_home(file, id, slab, put_bytes(*file.job));
  const std::uint64_t within_window = put_bytes(*file.job) / width;
  for_each_part(slab, at_home > 0 ? at_home : within_window,
                [&](const proto::Slab& part, std::uint64_t first, std::uint64_t count) {
                  auto room = at_home > 0 ? membership.await_room(count * width, 0) : nullptr;
                  if (membership.staging().arena().offset_of(room)) {
                    send_part(part, first, count, std::move(room));
                    return;
                  }
                  // Values outside staging take the server's memory, so they keep to the window.
                  for_each_part(part, within_window,
                                [&](const proto::Slab& smaller, std::uint64_t offset, std::uint64_t size) {
                                  send_part(smaller, first + offset, size, nullptr);
                                });
                });
  file.note_out_of_range(id, out_of_range);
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
    return put_numbers(file, id, file.with_error_context([&] { return as_rows(file, id, strings, given); }),
                       given, sends);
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
                    std::string joined = proto::join_strings(strings.subspan(first, count));
                    const std::uint64_t bytes = joined.size();
                    send(file, id, part, bytes, std::move(joined));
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

// Writes many numbers through staging, and returns whether it has. All ranks decide alike.
bool put_as_transfer(const std::shared_ptr<FileState>& file, VariableId id, const Input& values,
                     const Slab& given, bool is_collective) {
  const Type type = file->schema[id].type;
  if (type == Type::text || type == Type::string) {
    return false;
  }
  const bool sends = file->job->settings.rank == 0;
  const proto::Slab slab =
      file->with_error_context([&] { return resolve(file->schema, id, given, values.count); });
  const std::uint64_t cells = proto::element_count(slab.count);
  if (!detail::is_worth_a_transfer(*file, cells * size_of(type), is_collective)) {
    return false;
  }
  begin_put(*file, id, given, values.type, values.count, sends);
  Variable(file, index_of(id))
      .write(detail::held_by_first_rank(file->job, cells),
             {values.type, values.data, sends ? values.count : 0},
             Slab{.start = slab.start, .count = slab.count, .stride = slab.stride});
  return true;
}

}  // namespace

void Variable::put(Input values, const Slab& slab) {
  const detail::BlockedTimer blocked(*file_->job, client::CallKind::put);
  const bool is_written =
      file_->job->settings.size == 1 && put_as_transfer(file_, VariableId{id_}, values, slab, false);
  if (!is_written) {
    put_values(*file_, VariableId{id_}, values, slab, true);
  }
}

void Variable::put(const std::vector<std::string>& strings, const Slab& slab) {
  const detail::BlockedTimer blocked(*file_->job, client::CallKind::put);
  put_strings(*file_, VariableId{id_}, strings, slab, true);
}

void detail::Internal::end_puts(const Variable& variable, const Slab& slab) {
  FileState& file = *variable.file_;
  const BlockedTimer blocked(*file.job, client::CallKind::put);
  const VariableId id{variable.id_};
  mark_put_all(file, id, begin_put(file, id, slab, file.schema[id].type, 0, false));
}

void detail::Internal::lengthen(const Variable& variable, const Slab& slab) {
  FileState& file = *variable.file_;
  const VariableId id{variable.id_};
  begin_put(file, id, slab, file.schema[id].type, 0, false);
}

void Variable::put_all(Input values, const Slab& slab) {
  const detail::BlockedTimer blocked(*file_->job, client::CallKind::put);
  const bool is_written = put_as_transfer(file_, VariableId{id_}, values, slab, true);
  if (is_written) {
    return;
  }
  const proto::Slab place = put_values(*file_, VariableId{id_}, values, slab, file_->job->settings.rank == 0);
  mark_put_all(*file_, VariableId{id_}, place);
}

void Variable::put_all(const std::vector<std::string>& strings, const Slab& slab) {
  const detail::BlockedTimer blocked(*file_->job, client::CallKind::put);
  const proto::Slab place =
      put_strings(*file_, VariableId{id_}, strings, slab, file_->job->settings.rank == 0);
  mark_put_all(*file_, VariableId{id_}, place);
}

}  // namespace millrace
