// Decomposed writes and reads.
#include "clientlib/src/states.hpp"
#include "proto/elements.hpp"

namespace millrace {
namespace {

using client::Courier;
using client::Outbox;
using detail::DecompositionState;
using detail::FileState;
using proto::fail;

constexpr std::uint64_t urgent_bytes = 256U << 10;

// Checks all that this rank can, and describes the call.
proto::Transfer prepare(const FileState& file, proto::VariableId id, const DecompositionState& map, Type type,
                        std::size_t count, std::optional<std::int64_t> record) {
  const proto::Variable& variable = file.schema[id];
  if (map.job != file.job || map.freed) {
    fail(ErrorCode::invalid, "the decomposition for variable '", variable.name,
         map.freed ? "' has been freed" : "' belongs to another connection");
  }
  if (record && *record < 0) {
    fail(ErrorCode::bounds, "variable '", variable.name, "' has no record ", *record);
  }
  file.schema.check_decomposed(id, record, map.shape);
  detail::check_convertible(variable, type);
  if (count != map.local_size) {
    fail(ErrorCode::invalid, "the buffer for variable '", variable.name, "' has ", count,
         " elements, but the decomposition has ", map.local_size);
  }
  return {file.id,      id, record, map.id, variable.type, std::nullopt, proto::fill_value(variable),
          variable.name};
}

Outbox::Staged staged_for(const proto::Transfer& call, Outbox::Stamp stamp, const proto::Segment& segment) {
  const auto bytes = static_cast<std::uint32_t>(segment.cells.size() * size_of(call.type));
  return {{{stamp.call, segment.round}, stamp.fingerprint, segment.index, bytes},
          call.decomposition,
          segment.owner,
          call.read_as.has_value()};
}

bool try_room(proto::Arena& staging, Outbox::Staged& staged) {
  staged.buffer = staging.try_allocate(staged.piece.bytes);
  if (staged.buffer) {
    staged.piece.staged_at = staging.offset_of(staged.buffer);
  }
  return staged.buffer != nullptr;
}

// Returns the number of values that did not fit.
std::size_t pack(const Input& values, const proto::Selection& local, const proto::Transfer& call,
                 std::byte* packed, std::vector<std::byte>& scratch) {
  const auto* source = static_cast<const std::byte*>(values.data);
  const std::size_t width = size_of(values.type);
  if (values.type == call.type) {
    local.gather(source, packed, width);
    return 0;
  }
  if (const auto first = local.contiguous()) {
    source += *first * width;
  } else {
    scratch.resize(std::max<std::size_t>(scratch.size(), local.size() * width));
    local.gather(source, scratch.data(), width);
    source = scratch.data();
  }
  return proto::convert(values.type, source, call.type, packed, local.size(), call.fill);
}

// Values that do not fit are the server's to report, so that every rank hears of them.
void unpack(const std::byte* packed, Type type, const proto::Selection& local, const Output& values,
            std::vector<std::byte>& scratch) {
  const std::size_t width = size_of(values.type);
  if (values.type != type) {
    scratch.resize(std::max<std::size_t>(scratch.size(), local.size() * width));
    proto::convert(type, packed, values.type, scratch.data(), local.size(), proto::default_fill(values.type));
    packed = scratch.data();
  }
  local.scatter(packed, static_cast<std::byte*>(values.data), width);
}

}  // namespace

void Variable::write(const Decomposition& decomposition, Input values, std::optional<std::int64_t> record) {
  detail::JobState& job = *file_->job;
  const detail::Blocked blocked(job);
  const DecompositionState& map = *decomposition.state_;
  const proto::VariableId id{id_};
  const proto::Transfer call = file_->local([&] {
    file_->check_writable();
    proto::Transfer checked = prepare(*file_, id, map, values.type, values.count, record);
    file_->schema.note_write(id, checked.record, map.shape);
    return checked;
  });

  const Outbox::Stamp stamp = job.call(call);
  Courier& courier = job.courier();
  std::vector<std::byte> scratch;
  std::size_t misfits = 0;
  for (const auto& [segment, local] : map.segments) {
    Outbox::Staged staged = staged_for(call, stamp, segment);
    const std::uint32_t bytes = staged.piece.bytes;
    if (!try_room(courier.staging(), staged)) {
      courier.wait([&](const Outbox&) { return try_room(courier.staging(), staged); },
                   Courier::Awaited::staging);
    }
    misfits += pack(values, local, call, staged.buffer.get(), scratch);
    courier.post(bytes >= urgent_bytes ? Courier::Haste::now : Courier::Haste::soon,
                 [&](Outbox& outbox) { outbox.stage(std::move(staged)); });
    job.statistics.bytes_written += bytes;
  }
  file_->note_misfits(id, misfits);
}

void Variable::read(const Decomposition& decomposition, Output values,
                    std::optional<std::int64_t> record) const {
  detail::JobState& job = *file_->job;
  const detail::Blocked blocked(job);
  const DecompositionState& map = *decomposition.state_;
  proto::Transfer call = file_->local([&] {
    file_->check_open();
    return prepare(*file_, proto::VariableId{id_}, map, values.type, values.count, record);
  });
  call.read_as = values.type;

  const Outbox::Stamp stamp = job.call(call);
  Courier& courier = job.courier();
  std::vector<std::byte> scratch;
  std::size_t asked = 0;
  const auto ask = [&](Outbox& outbox) {
    for (; asked < map.segments.size(); ++asked) {
      Outbox::Staged staged = staged_for(call, stamp, map.segments[asked].segment);
      if (!try_room(courier.staging(), staged)) {
        return;
      }
      outbox.stage(std::move(staged));
    }
  };
  for (std::size_t answered = 0; answered < map.segments.size();) {
    std::vector<Outbox::Reply> replies;
    courier.wait([&](Outbox& outbox) {
      replies = outbox.take_replies();
      if (replies.empty()) {
        ask(outbox);
      }
      return !replies.empty();
    });
    for (const auto& [segment, packed] : replies) {
      if (!packed.view.empty()) {
        unpack(packed.view.data(), call.type, map.segments[segment].local, values, scratch);
      }
      job.statistics.bytes_read += packed.view.size();
    }
    answered += replies.size();
  }
  if (const auto error = job.await(stamp.call).error) {
    throw Error(*error);
  }
}

}  // namespace millrace
