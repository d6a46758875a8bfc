// Carries out steps. It runs on the one thread that calls MPI, and never waits for a rank.
#pragma once

#include <map>

#include "server/steps/open_file.hpp"
#include "server/system/settings.hpp"

namespace millrace::server {

class StepExecutor {
 public:
  StepExecutor(const AggregatorGroup& group, const Settings& settings, bool spans_machines,
               const Timeline& timeline, ForkServer* inspector);

  // Collective. The result is the same on every aggregator, but for the routes and the answers.
  StepResult run(StepInput work);

  StorageStatus status() const;
  const std::deque<FileStatus>& closed_files() const { return closed_; }
  bool wedged() const { return storage_.wedged(); }

 private:
  struct JobFiles {
    std::map<proto::FileId, OpenFile> files;
    OpenFile::ReadResult read;  // so far, of the read whose rounds are under way
  };
  class JobStep;

  const Settings* settings_;
  bool spans_machines_;
  const Timeline* timeline_;
  Storage storage_;
  BlockExchange exchange_;
  StorageStatus status_;
  std::deque<FileStatus> closed_;
  double cpu_at_birth_s_ = thread_cpu_s();
  StepContext context_;
  std::map<proto::JobId, JobFiles> jobs_;
};

}  // namespace millrace::server
