// The state behind Streams, Grid and Field: the order of a run's definitions, steps and checkpoints.
#pragma once

#include <set>

#include "clientlib/streams/checkpoint.hpp"
#include "clientlib/streams/sample_router.hpp"
#include "millrace/streams.hpp"
#include "proto/base/first_failure.hpp"

namespace millrace::detail {

// An Error about a call's own arguments leaves all as it was. After any other, every later call throws it
// again.
class StreamsState {
 public:
  StreamsState(const std::shared_ptr<JobState>& job, const std::filesystem::path& path,
               const StreamsOptions& options);

  const client::StreamContext& context() const { return context_; }

  // Throws once the first step has ended. Call note_variable() with the id of each variable that is added.
  client::ModelVariables& model_to_define();
  std::uint32_t note_variable(std::uint32_t id);

  bool wanted(std::uint32_t field) const;
  void send(std::uint32_t field, const Input& values);
  void advance(double seconds);
  void checkpoint(const std::filesystem::path& path);
  void close();
  void abandon() { closed_ = true; }

 private:
  void check_open() const;
  void fail_for_good_on_error(const std::function<void()>& work);
  void start();
  void end_step();
  void check_restart_not_forgotten();
  void tell_server(const std::string& due_record);
  void check_ranks_agree() { tell_server(""); }
  void announce_due_record();
  void take_over_files();
  void store_records(const std::function<bool(const client::Stream&)>& is_due);
  void finish_streams();

  std::vector<proto::StreamDefinition> definitions_;
  std::string source_;  // the stream file, as messages name it
  client::StreamContext context_;
  std::optional<client::CheckpointReader> restart_;
  std::set<std::string> wanted_at_start_;
  std::deque<client::Stream> streams_;
  client::SampleRouter router_{context_};
  proto::FirstFailure failure_;
  std::uint64_t fingerprints_ = 0;     // of the advances and sends so far
  std::int64_t checkpoint_step_ = -1;  // of the last checkpoint
  bool started_ = false;
  bool has_taken_over_ = false;
  bool record_is_due_ = false;  // as the server was last told
  bool step_ended_ = false;
  bool closed_ = false;
};

}  // namespace millrace::detail
