// Invents values at random and writes them out, by visiting their fields.
#pragma once

#include <string>

#include "proto/base/limits.hpp"
#include "proto/streams/stream_definition.hpp"
#include "proto/wire/codec.hpp"
#include "tests/unit/dice.hpp"

namespace millrace::test {

struct AnyMember {
  template <class T>
  operator T() const;
};

template <class T, class... Members>
constexpr std::size_t count_members() {
  if constexpr (requires { T{Members{}..., AnyMember{}}; }) {
    return count_members<T, Members..., AnyMember>();
  } else {
    return sizeof...(Members);
  }
}

// All members of an aggregate, as the compiler knows them, so that one that a conversion forgets is found.
template <class T>
auto members_of(T& value) {
// clang-format off
#define MILLRACE_MEMBERS(count, ...) \
  if constexpr (count_members<T>() == (count)) { auto& [__VA_ARGS__] = value; return std::tie(__VA_ARGS__); }
  MILLRACE_MEMBERS(1, a)
  MILLRACE_MEMBERS(2, a, b)
  MILLRACE_MEMBERS(3, a, b, c)
  MILLRACE_MEMBERS(4, a, b, c, d)
  MILLRACE_MEMBERS(5, a, b, c, d, e)
  MILLRACE_MEMBERS(6, a, b, c, d, e, f)
  MILLRACE_MEMBERS(7, a, b, c, d, e, f, g)
  MILLRACE_MEMBERS(8, a, b, c, d, e, f, g, h)
  MILLRACE_MEMBERS(9, a, b, c, d, e, f, g, h, i)
  MILLRACE_MEMBERS(10, a, b, c, d, e, f, g, h, i, j)
  MILLRACE_MEMBERS(11, a, b, c, d, e, f, g, h, i, j, k)
  MILLRACE_MEMBERS(12, a, b, c, d, e, f, g, h, i, j, k, l)
  MILLRACE_MEMBERS(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
  MILLRACE_MEMBERS(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
  MILLRACE_MEMBERS(15, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
  MILLRACE_MEMBERS(16, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
  MILLRACE_MEMBERS(17, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q)
  MILLRACE_MEMBERS(18, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r)
  MILLRACE_MEMBERS(19, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s)
  MILLRACE_MEMBERS(20, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t)
  MILLRACE_MEMBERS(25, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, y)
#undef MILLRACE_MEMBERS
  // clang-format on
}

template <class Visitor>
struct Fields {
  template <class... Each>
  void all(Each&... each) {
    (static_cast<Visitor&>(*this)(each), ...);
  }

  template <class T>
  void of(T& value) {
    if constexpr (!std::is_empty_v<T>) {
      std::apply([this](auto&... each) { all(each...); }, members_of(value));
    }
  }

  void of(proto::Envelope& m) { all(m.header, m.messages); }
  void of(proto::Message& m) { all(m.job, m.body, m.payload, m.home); }
};

template <class T>
concept Scalar = std::is_arithmetic_v<T> || std::is_enum_v<T>;

using Hints = std::map<std::string, std::string>;

// Fills a value at random, within what the decoder accepts.
class Inventor : public Fields<Inventor> {
 public:
  explicit Inventor(Dice& dice) : dice_(&dice) {}

  template <class T>
  void operator()(T& value) {
    if constexpr (Scalar<T>) {
      value = static_cast<T>(dice_->bits() >> dice_->below(64U));
    } else {
      of(value);
      mend(value);
    }
  }

  template <class T>
  void operator()(std::vector<T>& values) {
    values.resize(dice_->below(4U));
    for (T& value : values) {
      (*this)(value);
    }
  }

  template <class T>
  void operator()(std::optional<T>& value) {
    if (dice_->one_in(2)) {
      (*this)(value.emplace(blank<T>()));
    }
  }

  template <class... T>
  void operator()(std::variant<T...>& value) {
    int left = dice_->below(static_cast<int>(sizeof...(T)));
    ((left-- == 0 ? (*this)(value.template emplace<T>(blank<T>())) : void()), ...);
  }

  void operator()(bool& value) { value = dice_->one_in(2); }
  void operator()(double& value) { value = dice_->below(1000) / 8.0; }
  void operator()(std::string& value) { value = dice_->bytes(dice_->below(12U)); }
  void operator()(Hints& value) { value[dice_->bytes(3)] = dice_->bytes(4); }
  void operator()(Error& value) { value = {up_to(ErrorCode::connection, 1), std::to_string(dice_->bits())}; }
  void operator()(Type& value) { value = up_to(Type::uint64, 1); }
  void operator()(Format& value) { value = up_to(Format::netcdf4_classic); }
  void operator()(Mode& value) { value = up_to(Mode::append); }
  void operator()(Codec& value) { value = up_to(Codec::zstd); }
  void operator()(Rearranger& value) { value = up_to(Rearranger::subset); }
  void operator()(proto::Operation& value) { value = up_to(proto::Operation::standard_deviation); }
  void operator()(proto::Levels::Method& value) { value = up_to(proto::Levels::Method::conservative); }
  void operator()(proto::Period::Unit& value) { value = up_to(proto::Period::Unit::months); }

  void operator()(wire::Envelope& value) {
    value.set_version(proto::protocol_version);
    value.set_number(dice_->bits());
    value.set_prompt(dice_->one_in(2));
  }

  void operator()(proto::Selection& value) {
    const proto::Run run{.start = dice_->bits() >> 20U,
                         .stride = dice_->bits() >> 30U,
                         .length = dice_->between(1, 99),
                         .repeats = dice_->between(1, 99)};
    value = dice_->one_in(2)
                ? proto::Selection({run, proto::Run{.start = 7, .stride = 5, .length = 3, .repeats = 2}})
                : proto::Selection(std::vector{run.length, UINT32_MAX, run.repeats});
  }

  template <class T>
  static T blank() {
    if constexpr (std::is_same_v<T, Error>) {
      return Error(ErrorCode::invalid, "");
    } else {
      return T{};
    }
  }

 private:
  template <class Enum>
  Enum up_to(Enum last, std::uint32_t first = 0) {
    return static_cast<Enum>(dice_->between(first, static_cast<std::uint32_t>(last)));
  }

  template <class T>
  void mend(T&) {}
  void mend(proto::Piece& m) { m.bytes %= proto::limits::piece_bytes; }
  void mend(proto::StreamDefinition& m) { m.compression.shuffle = true; }

  // Each process counts revisions for itself.
  void mend(proto::Group& m) { m.revision = 0; }
  void mend(proto::Variable& m) { m.revision = 0; }
  void mend(proto::Attribute& m) {
    m.revision = 0;
    m.bytes = dice_->bytes(dice_->below(4U) * size_of(m.type));
  }

  Dice* dice_;
};

template <class T>
T invent(Dice& dice) {
  T value = Inventor::blank<T>();
  Inventor{dice}(value);
  return value;
}

// Writes a value out, so that two differ as text if they differ in any field.
struct Speller : Fields<Speller> {
  template <class T>
  void operator()(T& value) {
    if constexpr (Scalar<T>) {
      text += std::to_string(static_cast<std::uint64_t>(value)) + ' ';
    } else {
      of(value);
    }
  }

  template <class T>
  void operator()(std::vector<T>& values) {
    text += '[';
    for (T& value : values) {
      (*this)(value);
    }
    text += "] ";
  }

  template <class T>
  void operator()(std::optional<T>& value) {
    if (value) {
      (*this)(*value);
    }
    text += "? ";
  }

  template <class... T>
  void operator()(std::variant<T...>& value) {
    copies(value.index());
    std::visit(*this, value);
  }

  void operator()(Hints& hints) {
    for (const auto& [key, value] : hints) {
      copies(key, value);
    }
  }

  void operator()(std::string& value) { text += '"' + value + "\" "; }
  void operator()(proto::Bytes& value) { copies(std::string(value.text())); }
  void operator()(Error& value) { copies(value.code(), std::string(value.what())); }
  void operator()(wire::Body& value) { copies(proto::encode(value)); }
  void operator()(wire::Envelope& value) { copies(proto::encode(value)); }
  void operator()(proto::Selection& value) { copies(value.runs(), value.offsets()); }

  template <class... Each>
  void copies(Each... each) {
    all(each...);
  }

  std::string text;
};

template <class T>
std::string spelled(T value) {
  Speller speller;
  speller(value);
  return speller.text;
}

}  // namespace millrace::test
