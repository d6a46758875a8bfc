// How a JobStep reads.
#include <algorithm>
#include <utility>

#include "proto/base/errors.hpp"
#include "proto/base/limits.hpp"
#include "proto/base/spelling.hpp"
#include "server/steps/job_step.hpp"

namespace millrace::server {

using namespace proto;

std::string StepExecutor::JobStep::within_frame(std::string payload, const BatchedFile& from) {
  if (payload.size() > limits::frame_bytes) {
    fail(ErrorCode::unsupported, "'", from.path(), "': ", format_size(payload.size()),
         " of strings are beyond the limit of ", format_size(limits::frame_bytes));
  }
  return payload;
}

// Whether the pending reads can be put off until after this item, to be read in one batch.
bool StepExecutor::JobStep::joins_reads(const std::variant<StepCall, wire::Access>& item) const {
  const auto* step_call = std::get_if<StepCall>(&item);
  if (reads_.empty() || (step_call != nullptr && step_call->call->has_cached_reads())) {
    return true;
  }
  return step_call != nullptr && step_call->transfer().has_read_as() &&
         step_call->transfer().file() == reads_.front()->transfer().file();
}

void StepExecutor::JobStep::perform_reads() {
  const std::vector<const StepCall*> step_calls = std::exchange(reads_, {});
  if (step_calls.empty()) {
    return;
  }
  std::vector<BatchedFile::ReadResult> results;
  try {
    results = file(step_calls.front()->transfer().file()).read(step_calls);
  } catch (const Error& error) {
    results.assign(step_calls.size(), {.failure = error});
  }
  for (std::size_t i = 0; i < step_calls.size(); ++i) {
    job_.read.failure = job_.read.failure ? job_.read.failure : results[i].failure;
    job_.read.out_of_range += results[i].out_of_range;
    if (job_.read.failure) {
      result_.failed_reads.push_back(step_calls[i]->number);
    }
    if (step_calls[i]->run.is_last()) {
      end_read(*step_calls[i], std::exchange(job_.read, {}));
    }
  }
}

void StepExecutor::JobStep::end_read(const StepCall& step_call, BatchedFile::ReadResult result) {
  const wire::Transfer& call = step_call.transfer();
  if (!result.failure && result.out_of_range > 0) {
    result.failure.emplace(ErrorCode::range, concat("'", file(call.file()).path(), "': ", result.out_of_range,
                                                    result.out_of_range == 1 ? " value" : " values",
                                                    " of variable '", call.name(), "' did not fit the type ",
                                                    name_of(read_type(call)), " and became the fill value"));
  }
  if (result.failure) {
    set_error(add_outcome(step_call.number), result.failure);
  }
}

std::string StepExecutor::JobStep::get_all(const wire::SlabOfVariable& call) {
  BatchedFile& source = file(call.file());
  std::string values = source.get(VariableId{call.variable()}, from_wire(call.slab()));
  std::uint64_t elements = 0;
  for (const std::uint32_t variable : call.further()) {
    const Shape shape = source.schema().shape(VariableId{variable});
    elements = checked_sum(elements, element_count(shape));
    if (elements > limits::frame_bytes / sizeof(double)) {
      fail(ErrorCode::invalid, "too many values are asked for ahead");
    }
    values += source.get(VariableId{variable}, whole_slab(shape));
  }
  context_.group.broadcast(values);
  return within_frame(std::move(values), source);
}

}  // namespace millrace::server
