// A rank's reads, from their requests until the model has taken their values.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "proto/base/arena.hpp"
#include "proto/wire/messages.hpp"

namespace millrace::client {

class OpenReads {
 public:
  struct Reply {
    std::uint32_t segment;
    proto::Bytes values;  // empty if the read failed
    proto::Arena::Buffer room;
  };

  // A read is identified by the number of its call. Its segments are requested in order.
  void begin(std::uint64_t call) { reads_[call]; }
  void requested(const proto::Piece& request, proto::Arena::Buffer room);

  // Events from the server. on_replies() throws at a reply that was not requested. on_failure() returns false
  // if the call is not an open read.
  void on_replies(const proto::Parcel& parcel, const proto::Bytes& payload);
  bool on_failure(std::uint64_t call, const Error& error);
  void on_executed(std::uint64_t calls);

  std::vector<Reply> take_replies(std::uint64_t call) { return std::exchange(reads_.at(call).replies, {}); }

  // Whether every request so far has been answered and the read's outcome is known.
  bool is_over(std::uint64_t call) const { return call < executed_ && reads_.at(call).unanswered == 0; }

  // Ends the read, and returns its failure if it is over. A read that is not over yet keeps its staging until
  // it is, and is then forgotten.
  std::optional<Error> end(std::uint64_t call);

 private:
  struct Room {
    proto::Arena::Buffer buffer;
    std::uint32_t bytes = 0;  // 0 once it is answered
  };
  struct Read {
    std::vector<Room> rooms;  // by segment
    std::size_t unanswered = 0;
    std::vector<Reply> replies;
    std::optional<Error> failure;
  };

  void forget_unwanted();

  std::map<std::uint64_t, Read> reads_;
  std::set<std::uint64_t> unwanted_;
  std::uint64_t executed_ = 0;
};

}  // namespace millrace::client
