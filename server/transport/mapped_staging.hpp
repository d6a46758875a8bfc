#pragma once

#include <atomic>
#include <memory>

#include "proto/base/arena.hpp"
#include "proto/wire/messages.hpp"
#include "server/transport/shared_staging.hpp"

namespace millrace::server {

// Maps the staging buffers of the ranks on this machine. Their pages are the ranks', but once they have been
// touched they show in the aggregator's resident memory too. So pages that are done with stay mapped only
// while they fit into the part of the arena's capacity that the arena has not taken.
class StagingMapper {
 public:
  explicit StagingMapper(proto::Arena& arena) : pages_(std::make_shared<Pages>(&arena)) {}

  // Null if the rank offers none, or this process cannot reach it.
  std::shared_ptr<SharedStaging> map(const proto::Hello& hello) const;

 private:
  class Mapping;

  struct Pages {
    explicit Pages(proto::Arena* beside) : arena(beside) {}

    proto::Arena* arena;
    std::atomic<std::uint64_t> mapped_bytes =
        0;  // the last step of a job may end a mapping, on its own thread
  };

  std::shared_ptr<Pages> pages_;
};

}  // namespace millrace::server
