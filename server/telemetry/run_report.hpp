// What the server tells of its work when it ends: the summary, the trace and the report.
#pragma once

#include "server/system/aggregator_group.hpp"
#include "server/system/settings.hpp"
#include "server/system/wording.hpp"
#include "server/telemetry/status.hpp"

namespace millrace::server {

// Make it on the thread that calls MPI, whose timeline it holds. Aggregator 0 does all the writing.
class RunReport {
 public:
  // Collective. Throws if a file could not be written, and leaves one that exists as it is.
  RunReport(const AggregatorGroup& group, const Settings& settings);

  const Timeline& timeline() const { return timeline_; }

  // Collective. A file that cannot be written after all is logged.
  void render(const AggregatorStatus& status) const;

 private:
  struct Wishes {
    bool summary;
    bool report;
    std::uint64_t trace_memory;  // 0 for no trace
  };

  static Wishes agree_on(const AggregatorGroup& group, const Settings& settings);
  void gather(std::string mine, const std::function<void(const std::string&)>& take) const;
  std::vector<Profile> gather_profiles() const;
  Table write_trace(const AggregatorStatus& status) const;

  const AggregatorGroup& group_;
  const ReportSettings& settings_;
  Wishes wishes_;
  Timeline timeline_;  // made right after a collective, so that the aggregators' times begin together
};

}  // namespace millrace::server
