// One step of one job. Only StepExecutor uses it.
#pragma once

#include <functional>
#include <set>

#include "server/steps/executor.hpp"
#include "server/steps/shared_flushes.hpp"

namespace millrace::server {

class StepExecutor::JobStep {
 public:
  JobStep(StepExecutor& executor, StepInput& input)
      : executor_(executor),
        context_(executor.context_),
        input_(input),
        job_(executor.jobs_[input.job]),
        result_{.job = input.job, .limit = input.limit} {}

  StepResult run() &&;

 private:
  void fault_on_error(const std::function<void()>& action);
  BatchedFile& file(proto::FileId id);
  std::shared_ptr<Weights> weights(proto::WeightsId id) const;
  void run_with_outcome(const StepCall& step_call, const std::function<std::string(proto::Outcome&)>& action);
  proto::Outcome& last_outcome();
  std::vector<std::string> carry_out(proto::Access& access);
  void perform(proto::Access& access);
  void perform(StepCall& step_call);
  void perform(StepCall& step_call, proto::Decompose call);
  void perform(const StepCall&, const proto::Free& call);
  void perform(const StepCall&, const proto::Define& call);
  void perform(const StepCall& step_call, const proto::Transfer& call);
  void perform(const StepCall& step_call, const proto::Inspect& call);
  void perform(const StepCall& step_call, const proto::LoadWeights& call);
  void perform(const StepCall&, const proto::FreeWeights& call);
  void perform(const StepCall&, const proto::RegridStored& call);
  void perform(const StepCall& step_call, const proto::SeriesAction& call);
  void perform(const StepCall&, const proto::StreamSteps& call);
  void perform(const StepCall&, const proto::CachedReads&);
  void perform(const StepCall&, const proto::PutAll&);

  // In job_step_files.cpp.
  std::optional<Error> failed_close() const;
  void halt_after_failed_close();
  void note_failed_close(const Error& error);
  void note_writers(proto::FileId id, BatchedFile& opened);
  void perform(const StepCall& step_call, const proto::Open& call);
  void perform(const StepCall& step_call, const proto::FileAction& call);
  std::string act(BatchedFile& target, const proto::FileAction& call, proto::Outcome& outcome);
  void answer_earlier_syncs(const proto::FileAction& call);
  void perform(const StepCall& step_call, const proto::Leave& call);
  std::optional<Error> close_all();
  void abandon_all();

  // In job_step_reads.cpp.
  static std::string within_frame(std::string payload, const BatchedFile& from);
  bool joins_reads(const std::variant<StepCall, proto::Access>& item) const;
  void perform_reads();
  void end_read(const StepCall& step_call, BatchedFile::ReadResult result);
  void perform(const StepCall& step_call, const proto::GetAll& call);

  StepExecutor& executor_;
  const StepContext& context_;
  StepInput& input_;
  JobFiles& job_;
  StepResult result_;
  std::size_t item_ = 0;  // the one being carried out
  bool left_ = false;
  std::set<std::uint64_t> syncs_with_later_flush_ = syncs_with_later_flush(input_);
  std::map<proto::FileId, std::vector<const StepCall*>> unflushed_syncs_;
  std::vector<const StepCall*> reads_;  // pending consecutive reads of one file
};

}  // namespace millrace::server
