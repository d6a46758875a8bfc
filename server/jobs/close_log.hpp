// The background closes and syncs among one job's calls, and the names of their files.
#pragma once

#include <deque>
#include <map>
#include <span>
#include <vector>

#include "proto/wire/messages.hpp"

namespace millrace::server {

class CloseLog {
 public:
  struct Close {
    std::uint64_t call;
    std::vector<proto::NameHash> names;
  };

  // The closes that somebody has to wait for: all, or those of files with one of these names.
  struct Choice {
    bool all;
    std::span<const proto::NameHash> names;
  };

  // Takes the job's calls in order. Returns the close if the call is one.
  const Close* describe(const wire::Call& call);
  // In place of describe() and accept(). A job of one rank needs nothing more once it has made the call.
  const Close& add_accepted(const wire::LocalClose& close);
  void accept(std::uint64_t calls) { accepted_ = calls; }
  std::vector<Close> forget_before(std::uint64_t call);

  std::uint64_t described() const { return described_; }
  std::uint64_t accepted() const { return accepted_; }

  // The number of calls up to and with the last chosen close among the first `calls`. 0 if there is none.
  std::uint64_t end_of_last(const Choice& choice, std::uint64_t calls) const;

  bool has_any_before(std::uint64_t call) const { return !closes_.empty() && closes_.front().call < call; }

 private:
  std::map<proto::FileId, std::vector<proto::NameHash>> names_;  // of the files that are open for writing
  std::deque<Close> closes_;
  std::uint64_t described_ = 0;
  std::uint64_t accepted_ = 0;
};

}  // namespace millrace::server
