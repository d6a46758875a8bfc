// Converts between generated messages, their bytes, and the C++ types that have behaviour or many users.
// Whatever reads a message throws an Error if it is malformed.
#pragma once

#include <optional>
#include <string_view>
#include <tuple>

#include "proto/base/closing.hpp"
#include "proto/base/errors.hpp"
#include "proto/model/file_options.hpp"
#include "proto/model/missing.hpp"
#include "proto/model/selection.hpp"
#include "proto/model/subset.hpp"
#include "proto/wire/values.pb.h"

namespace millrace::proto {

[[noreturn]] void malformed(std::string_view what);

// Throws, naming `what`, if the message would take 2 GiB or more.
std::string encode(const google::protobuf::MessageLite& message, std::string_view what = "a message");

template <class T>
T parse(std::string_view bytes) {
  T message;
  if (bytes.size() > INT32_MAX || !message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    malformed("it is not a Millrace message");
  }
  return message;
}

constexpr std::tuple last_enumerators{Type::string,    Format::netcdf4_classic, Mode::append,
                                      Codec::zstd,     Rearranger::subset,      ErrorCode::connection,
                                      Closing::by_call};

// The reverse of index_of().
template <class Enum>
Enum enum_of(std::uint32_t number, Enum last = std::get<Enum>(last_enumerators)) {
  constexpr bool begins_at_one = std::is_same_v<Enum, Type> || std::is_same_v<Enum, ErrorCode>;
  if ((begins_at_one && number == 0) || number > index_of(last)) {
    malformed("an unknown enumeration value");
  }
  return static_cast<Enum>(number);
}

// For a message with an optional field `error`.
template <class T>
std::optional<Error> error_of(const T& message) {
  return message.has_error() ? std::optional(from_wire(message.error())) : std::nullopt;
}

template <class T>
void set_error(T& message, const std::optional<Error>& error) {
  if (error) {
    to_wire(*error, message.mutable_error());
  }
}

template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace millrace::proto

// The conversions share the messages' namespace, so that a call finds them by its arguments. `out` is empty.
namespace millrace::wire {

void to_wire(const millrace::Error& in, Error* out);
void to_wire(const proto::Range& in, Range* out);
void to_wire(const proto::Slab& in, Slab* out);
void to_wire(const proto::Segment& in, Segment* out);
void to_wire(const proto::FileOptions& in, FileOptions* out);
void to_wire(const proto::MissingValues& in, MissingValues* out);
void to_wire(const proto::Attribute& in, Attribute* out);
void to_wire(const proto::Cut& in, Cut* out);
void to_wire(const proto::Encoding& in, Encoding* out);
void to_wire(const proto::Schema& in, Schema* out);
void to_wire(const proto::Definition& in, Definition* out);

millrace::Error from_wire(const Error& in);
proto::Range from_wire(const Range& in);
proto::Slab from_wire(const Slab& in);
proto::Segment from_wire(const Segment& in);
proto::FileOptions from_wire(const FileOptions& in);
proto::MissingValues from_wire(const MissingValues& in);
proto::Attribute from_wire(const Attribute& in);
proto::Cut from_wire(const Cut& in);
proto::Encoding from_wire(const Encoding& in);
proto::Schema from_wire(const Schema& in);
proto::Definition from_wire(const Definition& in);

// Lists of numbers and of strings.
template <class T, class Field>
requires std::is_same_v<T, typename Field::value_type>
void to_wire(const std::vector<T>& in, Field* out) {
  *out = Field(in.begin(), in.end());
}

template <class Field, class T = typename Field::value_type>
requires(!std::is_base_of_v<google::protobuf::MessageLite, T>) std::vector<T> from_wire(const Field& in) {
  return {in.begin(), in.end()};
}

// Lists of values that are converted.
template <class T, std::derived_from<google::protobuf::MessageLite> Message>
void to_wire(const std::vector<T>& in, google::protobuf::RepeatedPtrField<Message>* out) {
  for (const T& each : in) {
    to_wire(each, out->Add());
  }
}

template <std::derived_from<google::protobuf::MessageLite> Message>
auto from_wire(const google::protobuf::RepeatedPtrField<Message>& in) {
  std::vector<decltype(from_wire(in[0]))> values;
  values.reserve(in.size());
  for (const Message& each : in) {
    values.push_back(from_wire(each));
  }
  return values;
}

template <class Message, class T>
Message make(const T& value) {
  Message message;
  to_wire(value, &message);
  return message;
}

}  // namespace millrace::wire
