// Messages and calls that several tests need.
#pragma once

#include "proto/model/elements.hpp"
#include "proto/wire/messages.hpp"

namespace millrace::test {

inline proto::Message join_message(const std::string& name, std::uint32_t rank, std::uint32_t size,
                                   std::uint64_t staging = 0) {
  proto::Message message;
  wire::Join& join = *message.body.mutable_join();
  join.set_name(name);
  join.set_rank(rank);
  join.set_size(size);
  join.set_closing(proto::index_of(proto::Closing::by_call));
  join.set_read_ahead_bytes(staging / 2);
  return message;
}

inline proto::Message outcome_message(proto::JobId job, std::uint64_t call, bool subset = false) {
  proto::Message message{.job = job};
  message.body.mutable_outcome()->set_call(call);
  message.body.mutable_outcome()->set_subset(subset);
  return message;
}

inline proto::Message answer_message(proto::JobId job, std::uint32_t rank) {
  proto::Message message{.job = job};
  message.body.mutable_answer()->set_rank(rank);
  return message;
}

inline proto::Message parcel_message(std::uint64_t number = 0, proto::Bytes payload = {}) {
  proto::Message message{.job = proto::JobId{1}, .payload = std::move(payload)};
  message.body.mutable_parcel()->set_number(number);
  return message;
}

inline wire::Call create_call(const std::string& path) {
  wire::Call call;
  call.mutable_open()->set_path(path);
  return call;
}

// Sets a text attribute of the root group.
inline wire::Call attribute_call(proto::FileId file, const std::string& name, const std::string& text) {
  return proto::call_of(file,
                        proto::SetAttribute{.owner = proto::GroupId::root,
                                            .attribute = {.name = name, .type = Type::text, .bytes = text}});
}

inline wire::Decompose decompose_request(const proto::Shape& shape, Rearranger rearranger,
                                         bool whole = false) {
  wire::Decompose request;
  wire::to_wire(shape, request.mutable_shape());
  request.set_rearranger(proto::index_of(rearranger));
  request.set_whole(whole);
  return request;
}

inline wire::Transfer transfer_request(Type type, bool reading) {
  wire::Transfer request;
  request.set_type(proto::index_of(type));
  request.set_fill(proto::default_fill(type));
  if (reading) {
    request.set_read_as(proto::index_of(type));
  }
  return request;
}

}  // namespace millrace::test
