// A half-open interval of elements or bytes.
#pragma once

#include <cstdint>

namespace millrace::proto {

struct Range {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;

  std::uint64_t size() const { return end - begin; }
  bool empty() const { return end <= begin; }
  bool operator==(const Range&) const = default;
};

}  // namespace millrace::proto
