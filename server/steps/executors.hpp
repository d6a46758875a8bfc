// The two executors of an aggregator: one for the jobs that all aggregators share, and one for its local
// jobs.
#pragma once

#include "server/steps/executor.hpp"

namespace millrace::server {

class Executors {
 public:
  // Collective.
  Executors(const AggregatorGroup& group, const Settings& settings, bool spans_machines,
            const Timeline& timeline, ForkServer* inspector);

  StepResult run(StepInput input);

  StorageStatus status() const;
  std::vector<FileStatus> closed_files() const;
  bool cannot_shut_down() const {
    return shared_.cannot_shut_down() || (local_ && local_->cannot_shut_down());
  }

 private:
  void add_local_file(std::vector<FileStatus>& files, FileStatus file) const;

  std::uint32_t aggregator_;
  const Settings& settings_;
  const Timeline& timeline_;
  ForkServer* inspector_;
  StepExecutor shared_;
  AggregatorGroup alone_{MPI_COMM_SELF};
  std::optional<StepExecutor> local_;  // from its first step on
};

}  // namespace millrace::server
