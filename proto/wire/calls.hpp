// Fingerprints and descriptions of the calls of calls.proto, and typed access to their fields.
#pragma once

#include <optional>
#include <string>

#include "proto/model/schema.hpp"
#include "proto/paths/file_names.hpp"
#include "proto/paths/seen_directory.hpp"
#include "proto/wire/calls.pb.h"
#include "proto/wire/values.hpp"

namespace millrace::proto {

// A hash of all that the ranks must agree on. It leaves out what rank 0 decides: paths, attribute values, and
// a file's options other than its format.
std::uint64_t fingerprint(const wire::Call& call);
std::uint64_t fingerprint(const wire::Transfer& call);
std::uint64_t fingerprint(FileId file, const Definition& definition);

// Counts one more call, with this fingerprint.
void add_cached(wire::CachedReads& reads, std::uint64_t fingerprint);

// A hash of a file's dimensions and variables, without their attributes and encodings.
std::uint64_t outline(const Schema& schema);

std::uint64_t hash_of(std::initializer_list<std::uint64_t> numbers);

std::string describe(const wire::Call& call);         // "write of T, record 4"
std::string_view kind_of(std::uint64_t fingerprint);  // "write"

wire::Call call_of(const wire::Transfer& transfer);
wire::Call call_of(FileId file, const Definition& definition);
wire::Call call_of(FileId file, wire::FileAction::How how, bool background = false);
wire::Call leave_call(bool finish);

// Whether the call is a background close or sync, or an Open with an assumed outline. That is pending as a
// close is, so that the model does not rename the file before the server has opened it.
inline bool is_background(const wire::Call& call) {
  return call.file_action().background() || call.open().has_assumed();
}

inline bool ends_file(const wire::Call& call) {
  return call.file_action().how() >= wire::FileAction::CLOSE;
}

inline bool is_for_writing(const wire::Open& call) {
  return !call.has_mode() || call.mode() != index_of(Mode::read);
}

inline Type stored_type(const wire::Transfer& call) {
  return static_cast<Type>(call.type());
}

// The type of the ranks' buffers in a read. For a write it is the stored type.
inline Type read_type(const wire::Transfer& call) {
  return static_cast<Type>(call.has_read_as() ? call.read_as() : call.type());
}

inline std::size_t records_in(const wire::Transfer& call) {
  return 1 + call.further_size() / 2;
}

RecordId record_at(const wire::Transfer& call, std::size_t place);

template <class Request>
std::optional<std::uint64_t> record_of(const Request& request) {
  return request.has_record() ? std::optional(request.record()) : std::nullopt;
}

template <class Request>
void set_record(Request& request, std::optional<std::uint64_t> record) {
  if (record) {
    request.set_record(*record);
  }
}

}  // namespace millrace::proto
