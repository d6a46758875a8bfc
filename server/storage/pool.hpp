// Limits the number of open files, by closing the least recently used.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace millrace::server {

// Closing a file is collective, so every aggregator must evict the same file. The choice therefore depends
// only on the order of calls, which is the same on all of them.
class Pool {
 public:
  class Member {
   public:
    // Closes the file's handles. The evicted file keeps a failure, and reports it at its next call.
    virtual void evict() noexcept = 0;

   protected:
    ~Member() = default;
  };

  explicit Pool(std::size_t capacity) : capacity_(capacity) {}

  // Makes `member` the most recently used. If it is new and the pool is full, first evicts the least recently
  // used.
  void use(Member& member);
  void remove(Member& member);

  std::size_t size() const { return members_.size(); }
  std::uint64_t evictions() const { return evictions_; }

 private:
  std::size_t capacity_;
  std::vector<Member*> members_;  // the least recently used first
  std::uint64_t evictions_ = 0;
};

}  // namespace millrace::server
