// The memory that the codecs keep between calls.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <new>
#include <span>

namespace millrace::server::codec {

// Memory that is kept between uses and never cleared, since fresh pages cost more than compressing them.
class Buffer {
 public:
  // Returns `size` bytes. The earlier contents are lost if the buffer has to grow.
  std::span<std::byte> take(std::size_t size) {
    if (size > capacity_) {
      *this = {};
      bytes_ = std::make_unique_for_overwrite<std::byte[]>(size);
      capacity_ = size;
    }
    return {bytes_.get(), size};
  }

  void release_above(std::size_t size) {
    if (capacity_ > size) {
      *this = {};
    }
  }

 private:
  std::unique_ptr<std::byte[]> bytes_;
  std::size_t capacity_ = 0;
};

// A library's working memory, with the function that frees it.
template <class State>
using LibraryState = std::unique_ptr<State, std::function<void(State*)>>;

template <class State, class Free>
LibraryState<State> allocated(State* state, Free free) {
  if (state == nullptr) {
    throw std::bad_alloc();
  }
  return {state, free};
}

}  // namespace millrace::server::codec
