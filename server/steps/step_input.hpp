// What passes between an aggregator's network thread and the thread that calls MPI.
#pragma once

#include <map>
#include <memory>
#include <variant>
#include <vector>

#include "proto/wire/messages.hpp"
#include "server/rearrange/block.hpp"
#include "server/transport/shared_staging.hpp"

namespace millrace::server {

// A call, or those rounds of it that a step covers.
struct StepCall {
  std::uint64_t number = 0;
  std::shared_ptr<const wire::Call> call;
  std::vector<proto::Segment> segments;    // of a Decompose: those of this aggregator's own ranks
  std::vector<wire::PoolPart> pool_parts;  // likewise, of a Pool
  BlockRun run;                            // of a Transfer

  const wire::Transfer& transfer() const { return call->transfer(); }
};

// The ranks' accesses that this one stands for. Only aggregator 0 has the parts of a merged access.
inline std::vector<const wire::Access*> parts_of(const wire::Access& access) {
  return access.merged()
             ? std::vector<const wire::Access*>(access.parts().pointer_begin(), access.parts().pointer_end())
             : std::vector{&access};
}

// The values of a put at home, or the room for those of a get, as the rank's home holds them.
struct HeldValues {
  proto::Bytes bytes;
  std::shared_ptr<SharedStaging> staging;  // null if they came as a payload
  proto::Range room;                       // in the staging
};

// One step, with all its input. Every aggregator gets the same items in the same order.
struct StepInput {
  proto::JobId job{};
  std::string name;
  proto::ModelId model{};
  wire::JobLimits job_limits;
  bool ranks_are_near = false;  // all of this aggregator's own ranks share its machine
  proto::Position limit;
  std::vector<std::variant<StepCall, wire::Access>> items;
  std::optional<Error> abort;
  std::optional<Error> failed_close;                    // of the model, if another executor has met it
  std::vector<std::shared_ptr<SharedStaging>> lenders;  // keeps the staging that blocks use mapped
  std::map<std::size_t, HeldValues> held;               // by item, for this aggregator's own ranks
};

struct StepResult {
  proto::JobId job{};
  proto::Position limit;
  std::vector<proto::Message> outcomes;                           // for this aggregator's own ranks
  std::vector<std::pair<std::uint32_t, proto::Message>> answers;  // with their homes; only on aggregator 0
  std::vector<std::pair<proto::DecompositionId, std::shared_ptr<const Route>>> routes;  // null if freed
  std::vector<std::uint64_t> failed_reads;                                              // ascending
  // The files that some job reads, and that have now been opened for writing.
  std::vector<std::pair<proto::JobId, proto::FileId>> rewritten;
  std::optional<std::uint64_t> weights_bytes;  // the job's, if the step has changed that
  std::map<std::size_t, HeldValues> held;      // the input's, which the network thread gives back
  std::optional<Error> fault;
  std::optional<Error> failed_close;  // the first background close or sync of the model that has failed
};

}  // namespace millrace::server
