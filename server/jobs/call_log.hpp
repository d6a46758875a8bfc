// A job's calls that are not yet carried out, and whether this aggregator's own ranks agree on them.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "proto/wire/calls.hpp"

namespace millrace::server {

// Rank 0's description of a call and the ranks' fingerprints of it may arrive in either order. The log's size
// does not depend on the number of ranks.
class CallLog {
 public:
  void describe(wire::Call call);

  // Throws if the rank is further ahead than the protocol allows.
  void confirm(std::uint32_t rank, std::uint64_t number, std::uint64_t fingerprint);

  // The number of calls that are described, and for which all `ranks` ranks sent the same fingerprint.
  std::uint64_t agreed(std::size_t ranks);

  std::uint64_t described() const { return described_; }
  const std::shared_ptr<const wire::Call>& operator[](std::uint64_t number) const;

  // The error for a call that the ranks made differently. It appears once all earlier calls are forgotten.
  std::optional<Error> disagreement() const;

  // Whether rank 0, or one of this aggregator's ranks, has left the job at this call without finish().
  bool has_leaver(std::uint64_t number) const;

  void forget_before(std::uint64_t number);

 private:
  struct Claim {
    std::uint32_t rank;
    std::uint64_t fingerprint;
  };
  struct Entry {
    std::shared_ptr<const wire::Call> call;
    std::vector<Claim> claims;  // the first two distinct fingerprints: if any is wrong, one of these is
    std::size_t confirmations = 0;
    std::optional<Claim> mismatch;  // the first claim that differs from the call's fingerprint
  };

  Entry& entry(std::uint64_t number);
  void compare(std::uint64_t number);

  std::deque<Entry> entries_;
  std::uint64_t first_ = 0;
  std::uint64_t described_ = 0;
  std::uint64_t agreed_ = 0;
};

}  // namespace millrace::server
