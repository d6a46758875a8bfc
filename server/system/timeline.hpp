// Where the time of an aggregator's MPI thread goes.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <deque>
#include <numeric>
#include <string>
#include <string_view>
#include <vector>

namespace millrace::server {

enum class Phase : std::uint8_t { write, read, flush, open, codec, exchange, wait, decompose, regrid, step };

struct PhaseName {
  std::string_view key;
  std::string_view doing;
};

// In the order of Phase. A step's own time is what none of the phases within it claims.
constexpr std::array<PhaseName, 10> phase_names{{{.key = "write", .doing = "writing"},
                                                 {.key = "read", .doing = "reading"},
                                                 {.key = "flush", .doing = "flushing"},
                                                 {.key = "open", .doing = "opening"},
                                                 {.key = "codec", .doing = "compression"},
                                                 {.key = "exchange", .doing = "exchanging"},
                                                 {.key = "wait", .doing = "waiting for each other"},
                                                 {.key = "decompose", .doing = "checking maps"},
                                                 {.key = "regrid", .doing = "regridding"},
                                                 {.key = "step", .doing = "other"}}};

// By phase. Time in an inner phase does not count for the one around it.
using PhaseSeconds = std::array<double, phase_names.size()>;

constexpr std::size_t index_of(Phase phase) {
  return static_cast<std::size_t>(phase);
}

inline double total(const PhaseSeconds& seconds) {
  return std::accumulate(seconds.begin(), seconds.end(), 0.0);
}

// A whole run in a bounded number of equal intervals, which widen as it goes on.
struct Profile {
  static constexpr std::size_t most_intervals = 400;

  double interval_s = 1.0 / 1024;
  std::vector<PhaseSeconds> intervals;

  void add(Phase phase, double begin_s, double end_s);
  void cover(double end_s);  // afterwards the intervals reach this far
};

struct Span {
  Phase phase;
  double begin_s;
  double end_s;
  std::string job;
  std::string file;
  std::uint64_t bytes;

  std::uint64_t weight() const { return 128 + job.size() + file.size(); }  // in memory, or as text
};

// Records the PhaseTimer scopes of the thread that made it, for as long as it lives. Totals are always kept.
class Timeline {
 public:
  // Once the spans take more than `span_bytes`, the oldest are dropped. With 0, no span is kept.
  Timeline(bool profiled, std::uint64_t span_bytes);
  Timeline(const Timeline&) = delete;
  Timeline& operator=(const Timeline&) = delete;
  ~Timeline();

  double now_s() const;  // since it was made
  const PhaseSeconds& totals() const { return totals_; }
  const Profile& profile() const { return profile_; }
  const std::deque<Span>& spans() const { return spans_; }  // in the order in which they ended
  std::uint64_t dropped_spans() const { return dropped_; }

 private:
  friend class PhaseTimer;

  double charge();  // adds the time since the last call to the innermost scope; returns the time now
  void keep(Span span);

  std::chrono::steady_clock::time_point epoch_ = std::chrono::steady_clock::now();
  bool profiled_;
  std::uint64_t span_bytes_;
  class PhaseTimer* innermost_ = nullptr;
  double charged_s_ = 0;
  PhaseSeconds totals_{};
  Profile profile_;
  std::deque<Span> spans_;
  std::uint64_t weight_ = 0;
  std::uint64_t dropped_ = 0;
};

// Counts its lifetime as a phase. It does nothing on a thread without a Timeline, or outside a step. A name
// that is not given is that of the scope around it; one that is given must outlive the scope.
class PhaseTimer {
 public:
  explicit PhaseTimer(Phase phase, std::string_view file = {}, std::string_view job = {});
  PhaseTimer(const PhaseTimer&) = delete;
  PhaseTimer& operator=(const PhaseTimer&) = delete;
  ~PhaseTimer();

  // Bytes that this phase moved. Those written or read also count for the step.
  void count(std::uint64_t bytes) { bytes_ += bytes; }

 private:
  friend class Timeline;

  Timeline* timeline_;
  PhaseTimer* outer_ = nullptr;
  Phase phase_;
  std::string_view file_;
  std::string_view job_;
  double begin_s_ = 0;
  std::uint64_t bytes_ = 0;
};

}  // namespace millrace::server
