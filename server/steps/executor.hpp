// Carries out steps. It runs on the one thread that calls MPI, and never waits for a rank.
#pragma once

#include <map>

#include "server/steps/files/batched_file.hpp"
#include "server/system/settings.hpp"

namespace millrace::server {

class StepExecutor {
 public:
  StepExecutor(const AggregatorGroup& group, const Settings& settings, bool spans_machines,
               const Timeline& timeline, ForkServer* inspector);

  // Collective. The result is the same on every aggregator, except for the routes and the answers.
  StepResult run(StepInput input);

  StorageStatus status() const;
  const std::deque<FileStatus>& closed_files() const { return closed_; }
  bool cannot_shut_down() const { return storage_.cannot_shut_down(); }

 private:
  struct JobFiles {
    std::map<proto::FileId, BatchedFile> files;
    BatchedFile::ReadResult read;  // the result so far of a read that has further rounds
    std::map<proto::WeightsId, std::shared_ptr<Weights>> weights;
    std::map<std::string, std::string> due_records;  // StreamSteps::due_record, by stream file

    std::uint64_t weights_bytes() const;
  };
  class JobStep;

  std::uint64_t weights_bytes() const;  // of all jobs
  bool spans_machines_;
  const Timeline* timeline_;
  Storage storage_;
  BlockExchange exchange_;
  ThreadPool regridding_threads_;
  StorageStatus status_;
  std::deque<FileStatus> closed_;
  double cpu_at_start_s_ = thread_cpu_s();
  StepContext context_;
  std::map<proto::JobId, JobFiles> jobs_;
  std::map<proto::ModelId, Error> failed_closes_;  // such a model stores nothing more
};

}  // namespace millrace::server
