// A reusable scratch buffer for the codecs.
#pragma once

#include <cstddef>
#include <memory>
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

}  // namespace millrace::server::codec
