// Typed views of a model's buffers, and the values of attributes.
#pragma once

#include <initializer_list>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

#include "millrace/types.hpp"

namespace millrace {

// A std::vector, std::array, std::span or array of numbers, or a std::string.
template <class R>
concept Buffer =
    std::ranges::contiguous_range<R> && std::ranges::sized_range<R> && Element<std::ranges::range_value_t<R>>;

// A non-owning view of the values that a call reads.
struct Input {
  Type type;
  const void* data;
  std::size_t count;

  Input(Type element_type, const void* first, std::size_t elements)
      : type(element_type), data(first), count(elements) {}

  template <Buffer R>
  Input(const R& values)
      : Input(type_of<std::ranges::range_value_t<R>>(), std::ranges::data(values),
              std::ranges::size(values)) {}

  template <Element T>
  Input(const T& value) : Input(type_of<T>(), &value, 1) {}

  Input(const char* text) : Input(std::string_view(text)) {}
};

// A non-owning view of the buffer that a call fills.
struct Output {
  Type type;
  void* data;
  std::size_t count;

  Output(Type element_type, void* first, std::size_t elements)
      : type(element_type), data(first), count(elements) {}

  template <Buffer R>
  requires std::ranges::borrowed_range<R> Output(R&& room)
      : Output(type_of<std::ranges::range_value_t<R>>(), std::ranges::data(room), std::ranges::size(room)) {}
};

// The value of an attribute: text, one or more numbers, or (in netCDF-4) a list of strings.
class MILLRACE_API Value {
 public:
  Value(Input values);
  Value(const std::vector<std::string>& strings);

  template <class T>
  requires Element<T> || Buffer<T> || std::is_convertible_v<T, const char*> Value(const T& values)
      : Value(Input(values)) {}

  template <Element T>
  Value(std::initializer_list<T> values) : Value(Input(values)) {}

  Type type() const { return type_; }
  std::size_t count() const;

  // The elements in native order. Each string is followed by a NUL.
  const std::string& bytes() const { return bytes_; }

  std::string text() const;  // of text, or of a single string
  std::vector<std::string> strings() const;

  // Converts to the type of `room`, which has count() elements. Throws if a number does not fit.
  void copy_to(Output room) const;

  template <Element T>
  std::vector<T> as() const {
    std::vector<T> numbers(count());
    copy_to(numbers);
    return numbers;
  }

  bool operator==(const Value&) const = default;

 private:
  Type type_;
  std::string bytes_;
};

}  // namespace millrace
