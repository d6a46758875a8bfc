// What a rank has yet to send, what it may send now, and what has come back. It has no socket, thread or
// clock.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "proto/arena.hpp"
#include "proto/messages.hpp"

namespace millrace::client {

// Control goes to the home in order, within a window. Pieces go in (call, round, owner) order, below the
// job's credit. Neither queue waits for the other.
class Outbox {
 public:
  struct Stamp {
    std::uint64_t call;
    std::uint64_t fingerprint;
  };

  struct Staged {
    proto::Piece piece;  // with `staged_at`
    proto::DecompositionId decomposition{};
    std::uint32_t owner = 0;
    bool reading = false;
    proto::Arena::Buffer buffer;
  };

  struct Outgoing {
    std::uint32_t aggregator;
    proto::Message message;  // a Hello opens a line; the transport completes it
  };

  struct Result {
    std::optional<Error> error;
    proto::Bytes payload;
    proto::Shape lengths;
  };

  struct Reply {
    std::uint32_t segment;
    proto::Bytes values;  // empty if the read failed; keeps its staging room
  };

  Outbox(proto::JobId job, std::uint32_t rank, std::uint32_t home, bool home_is_shared,
         const proto::Terms& terms);

  // From the model.
  Stamp call(proto::Request request);
  Stamp decompose(proto::Decompose request, std::vector<proto::Segment> segments);
  void access(proto::Access access);
  void stage(Staged staged);
  void say_goodbye(bool finished, const proto::Timesheet& timesheet = {});

  // To and from the network.
  std::vector<Outgoing> take_outgoing();
  void on(std::uint32_t aggregator, proto::Message message);
  void delivered(std::uint32_t aggregator, std::size_t pieces);
  void fail(const Error& error);

  // For the model.
  std::optional<Result> take_outcome(std::uint64_t call);
  std::optional<Result> take_answer();
  std::vector<Reply> take_replies();
  const std::optional<Error>& failure() const { return failure_; }
  bool ended() const { return ended_ || failure_.has_value(); }

  std::uint64_t backlog() const { return backlog_; }  // bytes of control that wait for the window
  bool drained() const;                               // all has been sent, and every piece delivered
  bool has_news() const { return news_; }             // the model added something since take_outgoing()
  bool awaits_replies() const { return !requested_.empty(); }
  std::uint64_t events() const { return events_; }  // rises whenever the server is heard from

 private:
  struct Control {
    proto::Body body;
    std::uint64_t weight = 0;
  };
  struct Peer {
    std::optional<bool> shared;                  // unknown until it answers
    std::deque<proto::Arena::Buffer> under_way;  // null for the requests of reads
  };
  struct Route {
    std::vector<std::uint32_t> owners;
    std::optional<bool> subset;
  };

  void enqueue(proto::Body body, std::uint64_t weight);
  bool window_allows(const Control& next) const;
  void send_control(Control control);
  bool send_piece(Staged& staged);
  void on_credit(const proto::Credit& credit);
  void on_outcome(proto::Outcome outcome, proto::Bytes payload);
  void on_answer(const proto::Answer& answer, proto::Bytes payload);
  void on_reply(const proto::Piece& piece, proto::Bytes payload);

  proto::JobId job_;
  std::uint32_t rank_;
  std::uint32_t home_;
  std::uint64_t window_;

  std::uint64_t calls_made_ = 0;
  std::uint64_t calls_sent_ = 0;
  proto::Credit credit_;
  std::deque<Control> control_;
  std::uint64_t backlog_ = 0;
  std::uint64_t in_window_ = 0;
  std::deque<std::pair<std::uint64_t, std::uint64_t>> unexecuted_;  // call and weight
  std::deque<std::pair<bool, std::uint64_t>> unanswered_;           // whether it is a get, and weight

  std::deque<Staged> pieces_;
  std::map<std::uint32_t, Peer> peers_;
  std::map<proto::DecompositionId, Route> routes_;
  std::deque<std::pair<std::uint64_t, proto::DecompositionId>> freed_;
  std::map<std::uint32_t, Staged> requested_;  // by segment; one read runs at a time

  std::vector<Outgoing> outgoing_;
  std::map<std::uint64_t, Result> outcomes_;
  std::optional<Result> answer_;
  std::vector<Reply> replies_;
  std::optional<Error> failure_;
  bool ended_ = false;
  bool news_ = false;
  std::uint64_t events_ = 0;
};

}  // namespace millrace::client
