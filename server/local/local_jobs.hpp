// The jobs that one aggregator serves alone, and their order among the background closes of all jobs. It has
// no socket, MPI call or clock.
#pragma once

#include "server/jobs/pending_closes.hpp"
#include "server/sequencer/sequencer.hpp"

namespace millrace::server {

// Such a job has one rank, and a sequencer on its home. The other aggregators hear only of its background
// closes, because any process of the model may have to wait for one. A close is accepted when all aggregators
// have heard of it, and is carried out after those that its model made before it.
class LocalJobs {
 public:
  LocalJobs(const Settings& settings, std::uint32_t aggregator, proto::Instant now);

  // A Join, a request to stop, or a message of one of these jobs.
  void on(proto::Message message, proto::Instant now);

  // News from aggregator 0, of any aggregator's local jobs. `closes` has not been told of it yet.
  void note_begun(proto::JobId job, const wire::LocalClose& close, const PendingCloses& closes);
  void note_ended(proto::JobId job, std::uint64_t calls);

  void note_known(proto::JobId job, std::uint64_t calls);
  void note_carried_out(proto::JobId job, std::uint64_t calls, const std::optional<Error>& failure);
  void note_failed_close(proto::ModelId model, const Error& failure) {
    sequencer_.note_failed_close(model, failure);
  }

  std::uint64_t acceptable(proto::JobId job) const { return jobs_.at(job).known; }
  wire::LocalReport report() const;

  // Orders for this aggregator, and news for aggregator 0.
  std::vector<proto::Message> take_orders(const PendingCloses& closes, proto::Instant now);
  std::vector<proto::Message> take_news() { return std::exchange(news_, {}); }

 private:
  // What a close waits for.
  struct Gate {
    std::uint64_t call;
    std::uint64_t heard;  // this many local closes had begun when it was made
    std::optional<std::map<proto::JobId, std::uint64_t>> shared_closes;  // once aggregator 0 has its news
  };
  struct LocalJob {
    std::string name;
    proto::ModelId model{};
    CloseLog log;
    std::deque<Gate> gates;
    std::uint64_t known = 0;  // calls, up to the last close that all aggregators have heard of
  };
  struct Begun {
    std::uint64_t number;
    proto::JobId job;
    proto::ModelId model;
    std::uint64_t call;
  };

  void describe(proto::JobId id, const wire::Calls& calls);
  bool is_open(const Gate& gate, proto::JobId id, const PendingCloses& closes) const;

  std::uint32_t aggregator_;
  Sequencer sequencer_;
  std::map<proto::JobId, LocalJob> jobs_;
  std::deque<Begun> unended_;  // of all aggregators
  std::uint64_t heard_ = 0;
  std::vector<proto::Message> news_;
  bool has_stopped_ = false;
};

}  // namespace millrace::server
