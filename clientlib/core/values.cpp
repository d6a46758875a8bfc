#include "millrace/values.hpp"

#include "clientlib/core/internal.hpp"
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
  const std::size_t out_of_range = detail::Internal::convert({type_, bytes_.data(), room.count}, room, {});
  if (out_of_range > 0) {
    fail(ErrorCode::range, "a value of type ", proto::name_of(type_), " does not fit the type ",
         proto::name_of(room.type));
  }
}

std::size_t detail::Internal::convert(Input from, Output to, std::string_view fill) {
  if (from.count == 0) {
    return 0;
  }
  return proto::convert(from.type, static_cast<const std::byte*>(from.data), to.type,
                        static_cast<std::byte*>(to.data), from.count,
                        fill.empty() ? proto::default_fill(to.type) : std::string(fill));
}

bool detail::Internal::always_fits(Type from, Type to) {
  return proto::always_fits(from, to);
}

}  // namespace millrace
