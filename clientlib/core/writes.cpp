// Variable::write(): packs the model's values into the staging buffer, and queues them for the messaging
// thread.
#include "clientlib/core/transfers.hpp"
#include "proto/model/elements.hpp"

namespace millrace {
namespace {

using client::Membership;
using client::Outbox;

// Copies one segment's values to `packed`, in file order and in the variable's type. Returns the number of
// values that are out of range for that type.
std::size_t pack(const Input& values, const proto::Selection& local, const proto::Variable& variable,
                 std::byte* packed, std::vector<std::byte>& scratch) {
  const auto* source = static_cast<const std::byte*>(values.data);
  const std::size_t width = size_of(values.type);
  if (values.type == variable.type) {
    local.gather(source, packed, width, proto::Stores::streaming);
    return 0;
  }
  if (const auto first = local.contiguous()) {
    source += *first * width;
  } else {
    scratch.resize(std::max<std::size_t>(scratch.size(), local.size() * width));
    local.gather(source, scratch.data(), width);
    source = scratch.data();
  }
  return proto::convert(values.type, source, variable.type, packed, local.size(),
                        proto::fill_value(variable));
}

void send_transfer(detail::FileState& file, const wire::Transfer& call, const detail::DecompositionState& map,
                   const Input& values) {
  detail::JobState& job = *file.job;
  job.resident_files.leave_to_server();  // output pushes files out of the page cache
  const Outbox::Stamp stamp = job.call(call);
  Membership& membership = job.membership();
  std::vector<std::byte> scratch;
  std::size_t out_of_range = 0;
  for (const auto& [segment, local] : map.segments) {
    const std::size_t bytes = detail::bytes_of(segment, call);
    proto::Arena::Buffer room = membership.await_room(bytes, detail::owner_of(call, map, segment));
    client::StagedPiece staged = detail::piece_of(call, stamp, map, segment, std::move(room));
    out_of_range +=
        pack(values, local, file.schema[proto::VariableId{call.variable()}], staged.buffer.get(), scratch);
    membership.post(Membership::Urgency::soon, [&](Outbox& outbox) { outbox.stage(std::move(staged)); });
    job.statistics.bytes_written += bytes;
  }
  file.note_out_of_range(proto::VariableId{call.variable()}, out_of_range);
}

}  // namespace

void Variable::write(const Decomposition& decomposition, Input values, std::optional<std::int64_t> record) {
  const detail::BlockedTimer blocked(*file_->job, client::CallKind::write);
  const detail::DecompositionState& map = *decomposition.state_;
  const proto::VariableId id{id_};
  file_->with_error_context([&] {
    file_->check_writable();
    detail::check_transfer(*file_, id, map, values.type, values.count, record);
    file_->schema.note_write(id, record, map.stored_shape());
  });
  send_transfer(*file_, detail::transfer_of(*file_, id, map, record), map, values);
}

void Variable::write_region(const Decomposition& decomposition, Input values, const Slab& region) {
  const detail::BlockedTimer blocked(*file_->job, client::CallKind::write);
  const detail::DecompositionState& map = *decomposition.state_;
  const proto::VariableId id{id_};
  const proto::Slab slab = file_->with_error_context([&] {
    file_->check_writable();
    proto::Slab checked = detail::checked_region(*file_, id, map, values.type, values.count, region);
    file_->schema.note_put(id, checked);
    return checked;
  });
  send_transfer(*file_, detail::transfer_of(*file_, id, map, slab), map, values);
}

}  // namespace millrace
