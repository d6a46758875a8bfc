#include "server/jobs/call_log.hpp"

#include <algorithm>

#include "proto/base/errors.hpp"
#include "proto/base/limits.hpp"

namespace millrace::server {
namespace {

using namespace proto;

Error disagreement_error(std::uint64_t number, const wire::Call& call, std::uint32_t rank,
                         std::uint64_t theirs) {
  const std::uint64_t exit = fingerprint(leave_call(false));
  if (theirs == exit) {
    return {
        ErrorCode::connection,
        concat("rank ", rank, " left the job without finish(), where rank 0 went on to ", describe(call))};
  }
  if (call.fingerprint() == exit) {
    return {ErrorCode::connection, concat("rank 0 left the job without finish(), where rank ", rank,
                                          " went on to ", kind_of(theirs))};
  }
  const bool same_kind = kind_of(theirs) == kind_of(call.fingerprint());
  return {ErrorCode::disagreement, concat("rank ", rank, " disagrees with rank 0 at collective call ", number,
                                          ": rank 0 called ", describe(call), ", and rank ", rank, " called ",
                                          kind_of(theirs), same_kind ? " with other arguments" : "")};
}

}  // namespace

CallLog::Entry& CallLog::entry(std::uint64_t number) {
  if (number - first_ >= entries_.size()) {
    entries_.resize(number - first_ + 1);
  }
  return entries_[number - first_];
}

void CallLog::describe(wire::Call call) {
  entry(described_).call = std::make_shared<const wire::Call>(std::move(call));
  compare(described_++);
}

void CallLog::confirm(std::uint32_t rank, std::uint64_t number, std::uint64_t fingerprint) {
  if (number > first_ + limits::calls_ahead) {
    fail(ErrorCode::connection, "more than ", limits::calls_ahead, " calls were sent ahead of the server");
  }
  Entry& confirmed = entry(number);
  ++confirmed.confirmations;
  if (confirmed.claims.empty() ||
      (confirmed.claims.size() == 1 && confirmed.claims[0].fingerprint != fingerprint)) {
    confirmed.claims.push_back({.rank = rank, .fingerprint = fingerprint});
    compare(number);
  }
}

void CallLog::compare(std::uint64_t number) {
  Entry& compared = entry(number);
  for (const Claim& claim : compared.claims) {
    if (compared.call && !compared.mismatch && claim.fingerprint != compared.call->fingerprint()) {
      compared.mismatch = claim;
    }
  }
}

std::optional<Error> CallLog::disagreement() const {
  if (entries_.empty()) {
    return std::nullopt;
  }
  const Entry& next = entries_.front();
  return next.mismatch ? std::optional(disagreement_error(first_, *next.call, next.mismatch->rank,
                                                          next.mismatch->fingerprint))
                       : std::nullopt;
}

std::uint64_t CallLog::agreed(std::size_t ranks) {
  while (agreed_ < described_ && entry(agreed_).confirmations == ranks && !entry(agreed_).mismatch) {
    ++agreed_;
  }
  return agreed_;
}

const std::shared_ptr<const wire::Call>& CallLog::operator[](std::uint64_t number) const {
  return entries_.at(number - first_).call;
}

bool CallLog::has_leaver(std::uint64_t number) const {
  if (number - first_ >= entries_.size()) {
    return false;
  }
  const Entry& asked = entries_[number - first_];
  const std::uint64_t exit = fingerprint(leave_call(false));
  return (asked.call && asked.call->fingerprint() == exit) ||
         std::ranges::count(asked.claims, exit, &Claim::fingerprint) > 0;
}

void CallLog::forget_before(std::uint64_t number) {
  for (; first_ < number; ++first_) {
    entries_.pop_front();
  }
}

}  // namespace millrace::server
