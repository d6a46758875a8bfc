// Values to bytes and back, between processes of one release.
//
// A number is a varint. A string or a vector is its size and then its content. An optional is a flag
// and its value, a variant its index and its value, and a structure its MILLRACE_FIELDS in order.
// What values.proto describes is the string of its message.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <variant>
#include <vector>

#include "proto/wire/checks.hpp"

namespace millrace::proto {

template <class T>
concept Number = std::is_integral_v<T> || std::is_enum_v<T>;

// Never defined: they name the message that stands for each type.
wire::Error message_for(const Error&);
wire::Slab message_for(const Slab&);
wire::RecordId message_for(const RecordId&);
wire::Segment message_for(const Segment&);
wire::FileOptions message_for(const FileOptions&);
wire::MissingValues message_for(const MissingValues&);
wire::Definition message_for(const Definition&);

template <class T>
concept Converted = requires(const T& value) {
  message_for(value);
};

// Counts the bytes that values take, and stores them too if it has a target.
class Serialiser {
 public:
  explicit Serialiser(char* target = nullptr) : target_(target) {}

  std::size_t size() const { return size_; }

  template <class T>
  void write(const T& value) {
    if constexpr (Number<T>) {
      write_number(static_cast<std::uint64_t>(value));
    } else if constexpr (Converted<T>) {
      write(encode(wire::make<decltype(message_for(value))>(value)));
    } else if constexpr (!std::is_empty_v<T>) {
      write(value.fields());
    }
  }

  template <class... T>
  void write(const std::tuple<T...>& values) {
    std::apply([this](const auto&... each) { (write(each), ...); }, values);
  }

  template <class T>
  void write(const std::vector<T>& values) {
    write(values.size());
    for (const T& value : values) {
      write(value);
    }
  }

  template <class T>
  void write(const std::optional<T>& value) {
    write(value.has_value());
    if (value) {
      write(*value);
    }
  }

  template <class... T>
  void write(const std::variant<T...>& value) {
    write(value.index());
    std::visit([this](const auto& held) { write(held); }, value);
  }

  void write(double real);
  void write(const std::string& bytes);
  void write(const Definition& definition) { write<Definition>(definition); }
  void write(const SeenDirectory& directory) { write(encode(directory)); }
  void write(std::chrono::milliseconds time);

 private:
  void write_number(std::uint64_t number);

  char* target_;
  std::size_t size_ = 0;
};

// Throws an Error at anything malformed, and at a value that checks.hpp refuses.
class Deserialiser {
 public:
  explicit Deserialiser(std::string_view bytes) : rest_(bytes) {}

  bool at_end() const { return rest_.empty(); }

  template <class T>
  void read(T& value) {
    if constexpr (Number<T>) {
      const std::uint64_t number = read_number();
      value = static_cast<T>(number);
      if (static_cast<std::uint64_t>(value) != number) {
        malformed("a number is too large for its field");
      }
    } else if constexpr (Converted<T>) {
      value = from_wire(parse<decltype(message_for(value))>(read_bytes()));
    } else if constexpr (!std::is_empty_v<T>) {
      read_all(value.fields());
    }
    if constexpr (requires { check_received(value); }) {
      check_received(value);
    }
  }

  template <class... T>
  void read_all(const std::tuple<T&...>& values) {
    std::apply([this](auto&... each) { (read(each), ...); }, values);
  }

  // The vector grows as elements are decoded, so a false size in a message cannot cause a large allocation.
  template <class T>
  void read(std::vector<T>& values) {
    for (std::uint64_t left = read_number(); left > 0; --left) {
      read(values.emplace_back());
    }
  }

  template <class T>
  void read(std::optional<T>& value) {
    const bool present = read_number() != 0;
    if (present) {
      read(value.emplace());
    }
  }

  template <class... T>
  void read(std::variant<T...>& value) {
    const std::uint64_t index = read_number();
    if (index >= sizeof...(T)) {
      malformed("an unknown kind");
    }
    std::size_t alternative = 0;
    ((read_if_chosen<T>(alternative == index, value), ++alternative), ...);
  }

  void read(double& real);
  void read(std::string& bytes) { bytes = read_bytes(); }
  void read(Definition& definition) { read<Definition>(definition); }
  void read(SeenDirectory& directory) { directory = parse<SeenDirectory>(read_bytes()); }
  void read(std::optional<Error>& error);
  void read(std::chrono::milliseconds& time);

 private:
  template <class Alternative, class Variant>
  void read_if_chosen(bool chosen, Variant& value) {
    if (chosen) {
      read(value.template emplace<Alternative>());
    }
  }

  std::uint64_t read_number();
  std::string_view read_bytes();

  std::string_view rest_;
};

// The first pass finds the size, so that large attributes are copied once.
template <class... T>
std::string serialise(const T&... values) {
  Serialiser counter;
  counter.write(std::tie(values...));
  std::string bytes(counter.size(), '\0');
  Serialiser(bytes.data()).write(std::tie(values...));
  return bytes;
}

template <class... T>
void deserialise_into(std::string_view bytes, T&... values) {
  Deserialiser in(bytes);
  in.read_all(std::tie(values...));
  if (!in.at_end()) {
    malformed("it goes on past its end");
  }
}

}  // namespace millrace::proto
