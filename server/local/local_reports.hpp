// Gathers along the tree what the aggregators report of their local jobs.
#pragma once

#include <algorithm>
#include <deque>

#include "proto/wire/messages.hpp"

namespace millrace::server {

class LocalReports {
 public:
  explicit LocalReports(std::size_t children) : children_(children) {}

  void from_child(std::size_t child, const wire::LocalReport& report) { children_[child] = report; }

  // Joins this aggregator's report with its children's. Returns whether that has changed all().
  bool update(wire::LocalReport own) {
    for (const wire::LocalReport& child : children_) {
      own.set_closes_heard(std::min(own.closes_heard(), child.closes_heard()));
      own.set_has_jobs(own.has_jobs() || child.has_jobs());
      own.set_has_stopped(own.has_stopped() && child.has_stopped());
    }
    std::swap(own, all_);
    return own.closes_heard() != all_.closes_heard() || own.has_jobs() != all_.has_jobs() ||
           own.has_stopped() != all_.has_stopped();
  }
  const wire::LocalReport& all() const { return all_; }

  // For aggregator 0, as it passes a LocalClose on. The close's home is answered when all have heard of it.
  void await_hearing(const proto::Message& close) {
    answers_.emplace_back(proto::Message{.job = close.job, .home = close.home})
        .body.set_local_closes_known(close.body.local_close().call() + 1);
  }
  std::vector<proto::Message> take_answers() {
    std::vector<proto::Message> due;
    for (; !answers_.empty() && answered_ < all_.closes_heard(); ++answered_, answers_.pop_front()) {
      due.push_back(std::move(answers_.front()));
    }
    return due;
  }

 private:
  std::vector<wire::LocalReport> children_;
  wire::LocalReport all_;
  std::deque<proto::Message> answers_;
  std::uint64_t answered_ = 0;
};

}  // namespace millrace::server
