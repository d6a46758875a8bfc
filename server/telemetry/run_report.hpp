// Writes the summary, the trace and the HTML report when the server ends.
#pragma once

#include "server/system/aggregator_group.hpp"
#include "server/system/settings.hpp"
#include "server/system/wording.hpp"
#include "server/telemetry/status.hpp"

namespace millrace::server {

// Make it on the thread that calls MPI, whose timeline it holds. Aggregator 0 does all the writing.
class RunReport {
 public:
  // Collective. Throws if the trace or the report would not be writable. An existing file is left unchanged.
  RunReport(const AggregatorGroup& group, const Settings& settings);

  const Timeline& timeline() const { return timeline_; }

  // Collective. A failure to write a file is logged, and not thrown.
  void render(const AggregatorStatus& status) const;

 private:
  struct Outputs {
    bool summary;
    bool report;
    std::uint64_t trace_memory;  // 0 for no trace
  };

  static Outputs agree_on(const AggregatorGroup& group, const Settings& settings);
  void gather(std::string mine, const std::function<void(const std::string&)>& take) const;
  std::vector<Profile> gather_profiles() const;
  Table write_trace(const AggregatorStatus& status) const;

  const AggregatorGroup& group_;
  const ReportSettings& settings_;
  Outputs outputs_;
  Timeline timeline_;  // made right after a collective, so that the aggregators' times begin together
};

}  // namespace millrace::server
