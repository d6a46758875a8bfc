#include "clientlib/src/staging.hpp"

#include <algorithm>
#include <utility>

#include "proto/errors.hpp"
#include "proto/limits.hpp"

namespace millrace::client {

std::uint64_t Staging::piece_elements() const {
  return std::min<std::uint64_t>(proto::limits::piece_elements, arena_.capacity() / 4 / sizeof(double));
}

Staging::Buffer Staging::try_room(std::size_t bytes) {
  const std::size_t page_bytes = std::min<std::size_t>(256U << 10, arena_.capacity() / 8);
  const std::size_t aligned = proto::divide_up(bytes, sizeof(double)) * sizeof(double);
  if (aligned <= page_bytes / 4) {
    if (!page_ || page_used_ + aligned > page_bytes) {
      page_.reset();
      page_ = arena_.try_allocate(page_bytes);
      page_used_ = 0;
    }
    if (page_) {
      return {page_, page_.get() + std::exchange(page_used_, page_used_ + aligned)};
    }
  }
  Buffer own = arena_.try_allocate(bytes);
  if (!own) {
    page_.reset();
    own = arena_.try_allocate(bytes);
  }
  return own;
}

Staging::Buffer Staging::try_lasting_room(std::size_t bytes) {
  return arena_.try_allocate(bytes, arena_.capacity() / 4 * 3);
}

}  // namespace millrace::client
