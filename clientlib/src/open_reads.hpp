// A rank's reads, from their requests until the model has taken their values.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <vector>

#include "proto/arena.hpp"
#include "proto/messages.hpp"

namespace millrace::client {

// A read is named by its call. Reads begin in the order of their calls, and request their segments in order.
class OpenReads {
 public:
  struct Reply {
    std::uint32_t segment = 0;
    proto::Bytes values;  // empty if the read failed; it holds their room
  };

  void begin(std::uint64_t call) { pieces_.push_back({call}); }
  void requested(const proto::Piece& request, proto::Arena::Buffer room);

  // From the server. The first throws at a reply that was not requested; the second is false for other calls.
  void on_replies(const proto::Batch& batch, const proto::Bytes& payload);
  bool on_failure(std::uint64_t call, const Error& error);
  void on_executed(std::uint64_t calls);

  // Appends those that have come since it was last called.
  void take_replies(std::uint64_t call, std::vector<Reply>& replies);

  // Every request so far is answered, and the outcome is known.
  bool is_over(std::uint64_t call);

  // Returns the read's failure, if it is over. One that is not keeps its room until it is.
  std::optional<Error> end(std::uint64_t call);

 private:
  enum class State : std::uint8_t { idle, requested, answered, ended };

  // A read that has requested nothing has one that is idle.
  struct Piece {
    std::uint64_t call = 0;
    State state = State::idle;
    std::uint32_t bytes = 0;
    proto::Bytes values;
  };
  using Pieces = std::ranges::subrange<std::deque<Piece>::iterator>;

  Pieces pieces_of(std::uint64_t call);
  void forget_unwanted();

  std::deque<Piece> pieces_;  // by call and segment
  std::size_t ended_ = 0;     // of those
  std::size_t found_ = 0;     // where the last search ended, which is usually just before the next
  std::map<std::uint64_t, Error> failures_;
  std::set<std::uint64_t> unwanted_;
  std::uint64_t executed_ = 0;
};

}  // namespace millrace::client
