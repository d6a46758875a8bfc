#include "millrace/values.hpp"

#include "clientlib/core/states.hpp"
#include "proto/base/errors.hpp"
#include "proto/base/spelling.hpp"
#include "proto/model/elements.hpp"

namespace millrace {

using proto::fail;

Value::Value(Input values) : type_(values.type) {
  detail::check_known(type_, Type::int8, Type::string, "type");
  if (type_ == Type::string) {
    fail(ErrorCode::invalid, "strings are given as a vector of std::string");
  }
  if (values.count > 0) {
    bytes_.assign(static_cast<const char*>(values.data),
                  proto::checked_product(values.count, size_of(type_)));
  }
}

Value::Value(const std::vector<std::string>& strings)
    : type_(Type::string), bytes_(proto::join_strings(strings)) {}

std::size_t Value::count() const {
  return proto::count_elements(type_, bytes_);
}

std::string Value::text() const {
  if (type_ == Type::text) {
    return bytes_;
  }
  if (type_ != Type::string || count() != 1) {
    fail(ErrorCode::invalid, "the value is not text: it is ", count(), " of ", proto::name_of(type_));
  }
  return strings().front();
}

std::vector<std::string> Value::strings() const {
  return type_ == Type::string ? proto::split_strings(bytes_) : std::vector{text()};
}

void Value::copy_to(Output room) const {
  if (room.count != count() || type_ == Type::string || !proto::convertible(type_, room.type)) {
    fail(ErrorCode::invalid, "a value that is ", count(), " of ", proto::name_of(type_),
         " does not convert to ", room.count, " of ", proto::name_of(room.type));
  }
  if (room.count == 0) {
    return;
  }
  const std::size_t out_of_range =
      proto::convert(type_, reinterpret_cast<const std::byte*>(bytes_.data()), room.type,
                     static_cast<std::byte*>(room.data), room.count, proto::default_fill(room.type));
  if (out_of_range > 0) {
    fail(ErrorCode::range, "a value of type ", proto::name_of(type_), " does not fit the type ",
         proto::name_of(room.type));
  }
}

}  // namespace millrace
