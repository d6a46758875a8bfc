// Brings the values of one read call from the server, whether the model waits for them or they are for later.
#pragma once

#include <functional>

#include "clientlib/core/states.hpp"

namespace millrace::detail {

class Fetch {
 public:
  using Replies = std::span<const client::ReadResult::Reply>;

  // Makes the call, which leaves when the rank next waits or posts. `call` and `map` must outlive this
  // object.
  Fetch(const wire::Transfer& call, const DecompositionState& map);

  // Requests every piece, without waiting for replies. The result may be kept until the model wants it.
  std::shared_ptr<const client::ReadResult> request_all();

  // Gives the replies to `unpack` as they come, and returns the read's failure. Pieces that are not requested
  // yet follow as earlier ones make room, so a read may be larger than the staging.
  std::optional<Error> receive(const std::function<void(Replies)>& unpack);

 private:
  enum class Room : std::uint8_t { until_unpacked, in_cache };

  bool request(client::Outbox& outbox, Room kind);

  const wire::Transfer& call_;
  const DecompositionState& map_;
  client::Outbox::Stamp stamp_;
  std::shared_ptr<client::ReadResult> result_;
  std::size_t requested_ = 0;  // pieces
  std::size_t unpacked_ = 0;
};

}  // namespace millrace::detail
