// Maps the staging buffers of the ranks on this machine into the aggregator.
#pragma once

#include <atomic>
#include <deque>
#include <memory>

#include "proto/base/arena.hpp"
#include "proto/wire/messages.hpp"
#include "server/transport/shared_staging.hpp"

namespace millrace::server {

// The pages belong to the ranks, but once touched they show in the aggregator's resident memory too. So pages
// that are no longer needed stay mapped only while they fit into the unused part of the arena's capacity,
// and an eighth of it more.
class StagingMapper {
 public:
  explicit StagingMapper(proto::Arena& arena) : pages_(std::make_shared<Pages>(&arena)) {}

  // Null if the rank offers none, or this process cannot reach it.
  std::shared_ptr<SharedStaging> map(const wire::Hello& hello) const;

  void unmap_idle() const { pages_->unmap_idle(); }  // as far as those pages fit no longer

 private:
  class Mapping;

  struct Pages {
    explicit Pages(proto::Arena* beside) : arena(beside) {}

    bool fit(std::uint64_t slack) const {
      return mapped_bytes + arena->resident() + arena->adopted() <= arena->capacity() + slack;
    }
    void unmap_idle();

    proto::Arena* arena;
    std::deque<std::weak_ptr<Mapping>> with_idle_pages;
    // Atomic, because a job's last step may destroy a mapping on the MPI thread.
    std::atomic<std::uint64_t> mapped_bytes = 0;
  };

  std::shared_ptr<Pages> pages_;
};

}  // namespace millrace::server
