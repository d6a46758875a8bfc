// A half-open interval of elements or bytes.
#pragma once

#include <cstdint>

#include "proto/base/fields.hpp"

namespace millrace::proto {

struct Range {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;

  std::uint64_t size() const { return end - begin; }
  bool empty() const { return end <= begin; }
  bool operator==(const Range&) const = default;

  MILLRACE_FIELDS(begin, end)
};

}  // namespace millrace::proto
