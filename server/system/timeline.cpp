#include "server/system/timeline.hpp"

#include <algorithm>
#include <utility>

namespace millrace::server {
namespace {

// Phases begin deep in storage and in AggregatorGroup's collectives, which should not need a timeline
// argument.
thread_local Timeline* this_threads_timeline = nullptr;

// A step has many agreements, and most are too short to be worth a span.
constexpr double shortest_wait_s = 50e-6;

}  // namespace

void Profile::cover(double end_s) {
  while (end_s >= interval_s * most_intervals) {
    std::vector<PhaseSeconds> wider((intervals.size() + 1) / 2);
    for (std::size_t index = 0; index < intervals.size(); ++index) {
      std::ranges::transform(wider[index / 2], intervals[index], wider[index / 2].begin(), std::plus());
    }
    intervals = std::move(wider);
    interval_s *= 2;
  }
  intervals.resize(std::max(intervals.size(), static_cast<std::size_t>(end_s / interval_s) + 1));
}

void Profile::add(Phase phase, double begin_s, double end_s) {
  cover(end_s);
  for (auto index = static_cast<std::size_t>(begin_s / interval_s); begin_s < end_s; ++index) {
    const double until_s = std::min(end_s, static_cast<double>(index + 1) * interval_s);
    intervals[index][index_of(phase)] += until_s - begin_s;
    begin_s = until_s;
  }
}

Timeline::Timeline(bool profiled, std::uint64_t span_bytes) : profiled_(profiled), span_bytes_(span_bytes) {
  this_threads_timeline = this;
}

Timeline::~Timeline() {
  this_threads_timeline = nullptr;
}

double Timeline::now_s() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - epoch_).count();
}

double Timeline::charge() {
  const double begin_s = std::exchange(charged_s_, now_s());
  if (innermost_ != nullptr) {
    totals_[index_of(innermost_->phase_)] += charged_s_ - begin_s;
    if (profiled_) {
      profile_.add(innermost_->phase_, begin_s, charged_s_);
    }
  }
  return charged_s_;
}

void Timeline::keep(Span span) {
  weight_ += span.weight();
  spans_.push_back(std::move(span));
  for (; weight_ > span_bytes_; spans_.pop_front()) {
    weight_ -= spans_.front().weight();
    ++dropped_;
  }
}

PhaseTimer::PhaseTimer(Phase phase, std::string_view file, std::string_view job)
    : timeline_(this_threads_timeline), phase_(phase), file_(file), job_(job) {
  if (timeline_ == nullptr || (timeline_->innermost_ == nullptr && phase != Phase::step)) {
    timeline_ = nullptr;
    return;
  }
  begin_s_ = timeline_->charge();
  outer_ = std::exchange(timeline_->innermost_, this);
  if (outer_ != nullptr) {
    file_ = file.empty() ? outer_->file_ : file;
    job_ = job.empty() ? outer_->job_ : job;
  }
}

PhaseTimer::~PhaseTimer() {
  if (timeline_ == nullptr) {
    return;
  }
  const double end_s = timeline_->charge();
  timeline_->innermost_ = outer_;
  if (outer_ != nullptr && (phase_ == Phase::write || phase_ == Phase::read)) {
    outer_->count(bytes_);
  }
  if (timeline_->span_bytes_ > 0 && (phase_ != Phase::wait || end_s - begin_s_ >= shortest_wait_s)) {
    timeline_->keep({.phase = phase_,
                     .begin_s = begin_s_,
                     .end_s = end_s,
                     .job = std::string(job_),
                     .file = std::string(file_),
                     .bytes = bytes_});
  }
}

}  // namespace millrace::server
