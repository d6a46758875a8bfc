// A rank's reads, from their calls until the server has answered them in full.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "proto/base/arena.hpp"
#include "proto/wire/messages.hpp"

namespace millrace::client {

// What has come back for one read. Until it is over, it belongs to the outbox and is under its lock.
struct ReadResult {
  struct Reply {
    std::uint32_t segment;
    proto::Bytes values;  // empty if the read failed
    proto::Arena::Buffer room;
  };

  std::vector<Reply> replies;
  std::optional<Error> failure;
  bool over = false;  // every piece has been answered, and the server has carried out the call
};

// A read is identified by the number of its call. To give one up, drop its result: the room in staging is
// kept for as long as the server may still write there.
class OpenReads {
 public:
  void begin(std::uint64_t call) { reads_[call]; }
  std::shared_ptr<ReadResult> expect(std::uint64_t call, std::size_t pieces);  // once, before any request
  void requested(const proto::Piece& request, proto::Arena::Buffer room);

  // Events from the server. on_replies() throws at a reply that was not requested. on_failure() returns false
  // if the call is not an open read.
  void on_replies(const wire::Parcel& parcel, const proto::Bytes& payload);
  bool on_failure(std::uint64_t call, const Error& error);
  void on_executed(std::uint64_t calls);

 private:
  struct Room {
    proto::Arena::Buffer buffer;
    std::uint32_t bytes = 0;  // 0 once it is answered
  };
  struct Read {
    std::vector<Room> rooms;                // by segment
    std::optional<std::size_t> unanswered;  // pieces, from expect() on
    std::shared_ptr<ReadResult> result = std::make_shared<ReadResult>();
  };
  using Reads = std::map<std::uint64_t, Read>;

  void end_if_over(Reads::iterator read);

  Reads reads_;
  std::uint64_t executed_ = 0;
};

}  // namespace millrace::client
