// Decides which of a rank's queued messages may be sent now, and keeps the results that have come back. It
// has no socket, thread or clock.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "clientlib/core/connection/open_reads.hpp"
#include "clientlib/core/connection/piece_queue.hpp"
#include "clientlib/core/connection/staging.hpp"

namespace millrace::client {

// Control messages (calls, maps, puts and gets) go to the rank's home aggregator in order, limited by a
// flow-control window in which each counts with its weight in bytes. A piece is sent only after its call.
class Outbox {
 public:
  // Identifies a collective call. Every piece of the call carries both numbers.
  struct Stamp {
    std::uint64_t call;
    std::uint64_t fingerprint;
  };

  struct Result {
    std::optional<Error> error;
    proto::Bytes payload;
    proto::Shape lengths;
    std::uint64_t stamp = 0;
    std::uint64_t syncs_per_flush = 0;
    std::optional<wire::ResidentFile> resident;
  };

  // The most that any rank has of a decomposition.
  struct RankMaxima {
    std::uint64_t elements = 0;
    std::uint64_t span_cost = 0;
  };

  // What has become of the rank's background closes and syncs.
  struct CloseNews {
    std::uint32_t accepted = 0;
    std::uint32_t ended = 0;
    std::optional<Error> failure;  // of one of them, or of another of the model
  };

  Outbox(proto::JobId job, std::uint32_t rank, std::uint32_t home, bool home_is_shared,
         const wire::JobLimits& job_limits, std::uint64_t staging);

  // Queueing, for the model's thread.
  Stamp call(wire::Call request);
  Stamp call(const wire::Transfer& transfer);                           // only rank 0 copies it
  Stamp call(proto::FileId file, const proto::Definition& definition);  // likewise
  Stamp decompose(wire::Decompose request, const std::vector<proto::Segment>& segments,
                  std::uint32_t aggregators);
  void add_pool_part(wire::PoolPart part);                           // ahead of its call
  void access(wire::Access access, proto::Arena::Buffer room = {});  // one at home has its room and offset
  void report_fault(const Error& error);                             // the server then fails the job
  void stage(StagedPiece staged);
  void note_staging_full();  // the model has found the staging buffer full
  void ask_spill();          // the model has waited long for room, so the aggregators are to copy its pieces
  void say_goodbye(bool finished, const wire::TimeReport& of_job, const wire::TimeReport& of_program);

  // For a job that finds the staging full of other jobs' values, which may wait for anything. It gets room
  // for one piece at a time, so that it can always go on. Null while it has room under way.
  proto::Arena::Buffer try_room_outside_staging(std::size_t bytes) const;

  // Sending and receiving, for the messaging thread.
  std::vector<Outgoing> take_outgoing();
  void on(std::uint32_t aggregator, proto::Message message);
  void delivered(std::uint32_t aggregator, std::size_t parcels);
  void fail(const Error& error);
  void give_up_closes(const Error& error);  // their outcomes will not come, so they count as failed
  CloseNews take_close_news() { return std::exchange(close_news_, {}); }

  // Results and state, for the model's thread.
  std::optional<Result> take_outcome(std::uint64_t call);
  std::optional<Result> take_answer();
  OpenReads& reads() { return reads_; }
  const std::optional<Error>& failure() const { return failure_; }
  bool ended() const { return ended_ || failure_.has_value(); }
  bool is_accepted(std::uint64_t call) const { return call < accepted_; }  // for a background close or sync
  bool said_goodbye() const { return said_goodbye_; }

  // Values that the server announces, and that are the same on every rank. Empty until they arrive.
  std::optional<std::uint64_t> read_ahead_bytes() const { return read_ahead_bytes_; }
  std::optional<RankMaxima> rank_maxima(proto::DecompositionId id) const;

  // The files that this job reads and that the server has since opened for writing, each with the number of
  // this job's calls that had been carried out by then.
  const std::map<proto::FileId, std::uint64_t>& opened_for_writing() const { return opened_for_writing_; }

  // Whether an aggregator may still read or write room that this job has in staging.
  bool lends_staging() const;

  const PieceQueue& pieces() const { return pieces_; }
  std::uint64_t backlog() const { return backlog_; }  // bytes of control messages that wait to be sent
  bool drained() const;                               // all has been sent and delivered
  bool has_unsent() const { return has_news_; }       // the model added something since take_outgoing()
  std::uint64_t events() const { return events_; }    // rises whenever the server is heard from

 private:
  struct Control {
    wire::Body body;
    std::uint64_t weight = 0;
    proto::Bytes payload;
    bool follows_pieces = false;  // it is a background close or sync, or a Leave
  };

  wire::Body& enqueue(std::uint64_t weight);  // returns the message, to be filled in
  wire::Body& send_home();                    // likewise
  Stamp confirm(std::uint64_t fingerprint, bool follows_pieces);
  void track_request(const wire::Call& request, std::uint64_t call);
  bool window_allows(const Control& next) const;
  void send_control(Control control);
  void send_pieces();
  void send_call_that_follows_pieces();
  void accept(std::uint64_t calls);
  void end_close(const std::optional<Error>& failure);
  void on_executed(std::uint64_t calls);
  void on_outcome(const wire::Outcome& outcome, proto::Bytes payload);
  void on_answer(const wire::Answer& answer, proto::Bytes payload);
  void on_replies(std::uint32_t aggregator, const wire::Parcel& parcel, const proto::Bytes& payload);

  proto::JobId job_;
  std::uint32_t rank_;
  std::uint32_t home_;
  std::uint64_t window_;
  Rearranger rearranger_;  // of a decomposition that names none

  std::uint64_t calls_made_ = 0;
  std::uint64_t calls_sent_ = 0;
  std::uint64_t executed_ = 0;  // calls
  proto::Position credit_;
  std::optional<proto::Position> credit_wanted_;
  std::deque<Control> control_;
  std::uint64_t backlog_ = 0;
  std::uint64_t in_window_ = 0;
  std::deque<std::pair<std::uint64_t, std::uint64_t>> unexecuted_;  // call and weight
  std::deque<std::pair<bool, std::uint64_t>> unanswered_;           // whether it is a get, and weight

  PieceQueue pieces_;
  OpenReads reads_;
  bool staging_full_ = false;  // from note_staging_full() until the next piece is staged
  bool spill_wanted_ = false;
  bool leaving_ = false;  // the rank leaves without finish(), and its last spill request is not yet sent

  std::deque<std::uint64_t>
      closes_;                      // the call numbers of the background closes and syncs without an outcome
  std::uint64_t accepted_ = 0;      // calls
  bool last_parcels_sent_ = false;  // for the next call that follows the pieces
  CloseNews close_news_;

  bool said_goodbye_ = false;

  std::vector<Outgoing> outgoing_;
  std::map<std::uint64_t, Result> outcomes_;
  std::string long_payload_;  // the parts so far of an outcome's payload that spans several messages
  std::optional<Result> answer_;
  std::optional<std::uint64_t> read_ahead_bytes_;
  std::map<proto::DecompositionId, RankMaxima> rank_maxima_;
  std::map<proto::FileId, std::uint64_t> opened_for_writing_;
  std::optional<Error> failure_;
  bool ended_ = false;  // by an End
  bool has_news_ = false;
  std::uint64_t events_ = 0;
};

}  // namespace millrace::client
