// Shared by the files of the codec. Nothing else includes the generated header.
#pragma once

#include "millrace.pb.h"
#include "proto/codec.hpp"
#include "proto/errors.hpp"

namespace millrace::proto {

[[noreturn]] inline void malformed(std::string_view what) {
  fail(ErrorCode::connection, "a malformed message: ", what);
}

template <class Enum>
std::uint32_t number_of(Enum value) {
  return static_cast<std::uint32_t>(value);
}

template <class Enum>
Enum enum_from(std::uint32_t number, Enum last, Enum first = Enum{}) {
  if (number < number_of(first) || number > number_of(last)) {
    malformed("an unknown enumeration value");
  }
  return static_cast<Enum>(number);
}

inline Type type_from(std::uint32_t number) {
  return enum_from(number, Type::string, Type::int8);
}

template <class Number>
void store(const std::vector<Number>& numbers, google::protobuf::RepeatedField<Number>* field) {
  field->Add(numbers.begin(), numbers.end());
}

template <class Number>
std::vector<Number> load(const google::protobuf::RepeatedField<Number>& field) {
  return {field.begin(), field.end()};
}

template <class Wire>
Wire parse(std::string_view bytes) {
  Wire parsed;
  if (bytes.size() > INT32_MAX || !parsed.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    malformed("it is not a Millrace message");
  }
  return parsed;
}

void store(const Definition& definition, wire::Define* out);
Definition load_definition(const wire::Define& in);

void store(const GetAll& region, wire::Region* out);
GetAll load(const wire::Region& in);

void store(const Call& call, wire::Call* out);
Call load(const wire::Call& in);

}  // namespace millrace::proto
