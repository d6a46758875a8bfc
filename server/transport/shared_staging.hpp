// The interface through which an aggregator reads and writes a rank's staging buffer.
#pragma once

#include <cstddef>
#include <cstdint>

#include "proto/model/shares.hpp"

namespace millrace::server {

// A rank's staging buffer, as an aggregator on its machine sees it.
class SharedStaging {
 public:
  SharedStaging() = default;
  SharedStaging(const SharedStaging&) = delete;
  SharedStaging& operator=(const SharedStaging&) = delete;
  virtual ~SharedStaging() = default;

  // The address of these bytes, which holds for as long as this object lives. Throws outside the buffer.
  virtual std::byte* use(proto::Range bytes) = 0;

  // The aggregator has no more use for these bytes, so their pages need not stay in its resident memory.
  virtual void done_with(proto::Range bytes) = 0;
};

}  // namespace millrace::server
