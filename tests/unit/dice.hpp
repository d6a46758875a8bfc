// Seeded choices. The standard distributions differ between libraries, and a seed must replay anywhere.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <initializer_list>
#include <random>
#include <string>
#include <utility>
#include <vector>

namespace millrace::test {

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}

  std::uint64_t bits() { return engine_(); }
  bool one_in(std::uint64_t times) { return below(times) == 0; }

  template <class Number>
  Number below(Number end) {
    return static_cast<Number>(bits() % static_cast<std::uint64_t>(end));
  }

  // Both ends included.
  std::uint32_t between(std::uint32_t least, std::uint32_t most) { return least + below(most - least + 1); }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

  template <class T>
  void shuffle(std::vector<T>& items) {
    for (std::size_t left = items.size(); left > 1; --left) {
      std::swap(items[left - 1], items[below(left)]);
    }
  }

  std::string bytes(std::size_t count) {
    std::string text(count, '\0');
    std::uint64_t word = 0;
    for (std::size_t at = 0; at < count; ++at, word >>= 8U) {
      word = at % 8 == 0 ? bits() : word;
      text[at] = static_cast<char>(word);
    }
    return text;
  }

 private:
  std::mt19937_64 engine_;
};

inline std::uint64_t number_from_environment(const char* name, std::uint64_t otherwise) {
  const char* const text = std::getenv(name);
  return text != nullptr ? std::stoull(text) : otherwise;
}

inline std::byte* bytes_of(std::string& text) {
  return reinterpret_cast<std::byte*>(text.data());
}

}  // namespace millrace::test
