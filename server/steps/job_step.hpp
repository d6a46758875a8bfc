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
  BatchedFile& file(std::uint64_t id);
  std::shared_ptr<Weights> weights(std::uint64_t id) const;
  void run_with_outcome(const StepCall& step_call, const std::function<std::string(wire::Outcome&)>& action);
  wire::Outcome& add_outcome(std::uint64_t call, proto::Bytes payload = {});
  const wire::Outcome& last_outcome() const { return result_.outcomes.back().body.outcome(); }
  std::vector<std::string> carry_out(wire::Access& access);
  void perform(wire::Access& access);
  void perform(StepCall& step_call);
  void decompose(StepCall& step_call);
  void transfer(const StepCall& step_call);
  std::string pool(const StepCall& step_call) const;
  std::string add_weights(proto::WeightsId id, const wire::LoadWeights& call);
  void note_due_record(const wire::StreamSteps& call);

  // In job_step_files.cpp.
  std::optional<Error> failed_close() const;
  void halt_after_failed_close();
  void note_failed_close(const Error& error);
  void note_writers(proto::FileId id, BatchedFile& opened);
  void offer_if_resident(const BatchedFile& stored, wire::Outcome& outcome) const;
  void open(const StepCall& step_call);
  void perform_file_action(const StepCall& step_call);
  std::string act(BatchedFile& target, const wire::FileAction& call, wire::Outcome& outcome);
  void answer_earlier_syncs(const wire::FileAction& call);
  void leave(const StepCall& step_call);
  std::optional<Error> close_all();
  void abandon_all();

  // In job_step_reads.cpp.
  static std::string within_frame(std::string payload, const BatchedFile& from);
  bool joins_reads(const std::variant<StepCall, wire::Access>& item) const;
  void perform_reads();
  void end_read(const StepCall& step_call, BatchedFile::ReadResult result);
  std::string get_all(const wire::SlabOfVariable& call);

  StepExecutor& executor_;
  const StepContext& context_;
  StepInput& input_;
  JobFiles& job_;
  StepResult result_;
  std::size_t item_ = 0;  // the one being carried out
  bool left_ = false;
  std::set<std::uint64_t> syncs_with_later_flush_ = syncs_with_later_flush(input_);
  std::map<std::uint64_t, std::vector<const StepCall*>> unflushed_syncs_;
  std::vector<const StepCall*> reads_;  // pending consecutive reads of one file
};

}  // namespace millrace::server
