#include "server/steps/executor.hpp"

#include "server/regrid/weights.hpp"
#include "server/steps/job_step.hpp"

namespace millrace::server {

using namespace proto;

StepExecutor::StepExecutor(const AggregatorGroup& group, const Settings& settings, bool spans_machines,
                           const Timeline& timeline, ForkServer* inspector)
    : spans_machines_(spans_machines),
      timeline_(&timeline),
      storage_(group, settings.storage, MemoryPlan(settings.memory).scratch, inspector),
      exchange_(group, MemoryPlan(settings.memory).exchange),
      regridding_threads_(threads_per_aggregator(group)),
      context_{.group = group,
               .settings = settings,
               .storage = storage_,
               .exchange = exchange_,
               .regridding_threads = regridding_threads_,
               .status = status_,
               .closed = closed_} {}

StepResult StepExecutor::run(StepInput input) {
  const PhaseTimer timed(Phase::step, {}, input.name);
  ++status_.steps;
  if (input.failed_close) {
    failed_closes_.emplace(input.model, *input.failed_close);
  }
  return JobStep(*this, input).run();
}

std::uint64_t StepExecutor::JobFiles::weights_bytes() const {
  std::uint64_t bytes = 0;
  for (const auto& [id, each] : weights) {
    bytes += each->bytes();
  }
  return bytes;
}

std::uint64_t StepExecutor::weights_bytes() const {
  std::uint64_t bytes = 0;
  for (const auto& [id, job] : jobs_) {
    bytes += job.weights_bytes();
  }
  return bytes;
}

StorageStatus StepExecutor::status() const {
  StorageStatus status = status_;
  status.phases_s = timeline_->totals();
  status.steps_cpu_s = thread_cpu_s() - cpu_at_start_s_;
  status.open_files = storage_.open_files();
  status.evictions = storage_.evictions();
  status.weights_bytes = weights_bytes();
  for (const auto& [job, each] : jobs_) {
    for (const auto& [id, file] : each.files) {
      status.files.push_back(file.status());
    }
  }
  return status;
}

}  // namespace millrace::server
