#include "proto/link.hpp"

#include <utility>

#include "proto/errors.hpp"

namespace millrace::proto {
namespace {

constexpr std::size_t batch_bytes = 512U << 10;
constexpr std::size_t most_unprompted_bytes = 64U << 10;

// An acknowledgement wakes a thread, so most wait for the next packet. These have somebody waiting.
bool wants_prompt_answer(const Body& body) {
  return std::holds_alternative<Piece>(body) || std::holds_alternative<Goodbye>(body) ||
         std::holds_alternative<End>(body) || std::holds_alternative<Exit>(body) ||
         std::holds_alternative<Stop>(body);
}

}  // namespace

void Link::send(const Message& message) {
  if (acknowledged_ + kept_.size() == sealed_ || kept_.back().bytes >= batch_bytes) {
    kept_.emplace_back();
  }
  Batch& batch = kept_.back();
  const std::string encoded = encode(message);
  const std::size_t bytes = encoded.size() + message.payload.view.size();
  batch.messages += encoded;
  if (!message.payload.view.empty()) {
    batch.payloads.push_back(message.payload);
  }
  if (const auto* piece = std::get_if<Piece>(&message.body)) {
    batch.pieces.emplace_back(message.job, *piece);
    if (!message.payload.view.empty()) {
      batch.of_pieces.push_back(batch.payloads.size() - 1);
    }
    batch.bytes += piece->staged_at ? piece->bytes : 0;  // the receiver's work, if not the wire's
  }
  batch.bytes += bytes;
  unprompted_bytes_ += bytes;
  if (wants_prompt_answer(message.body) || unprompted_bytes_ > most_unprompted_bytes) {
    batch.prompt = true;
    unprompted_bytes_ = 0;
  }
}

void Link::confirm() {
  if (kept_.empty() && confirmed_ < received_) {
    kept_.emplace_back().prompt = true;
  }
}

void Link::drop_pieces() {
  for (Batch& batch : kept_) {
    for (const std::size_t index : batch.of_pieces) {
      batch.payloads[index] = {};
    }
  }
}

Link::Arrival Link::receive(Envelope envelope) {
  const Header& in = envelope.header;
  if (in.refusal) {
    fail(ErrorCode::connection, *in.refusal);
  }
  if (in.received > sealed_) {
    fail(ErrorCode::connection, "a malformed message: it acknowledges what was never sent");
  }
  Arrival arrival;
  for (; acknowledged_ < in.received; ++acknowledged_) {
    arrival.delivered.insert(arrival.delivered.end(), kept_.front().pieces.begin(),
                             kept_.front().pieces.end());
    kept_.pop_front();
  }
  sent_ = in.resend && in.received == acknowledged_ ? acknowledged_ : std::max(sent_, acknowledged_);
  answer_ = answer_ || in.prompt;
  announced_ = std::max(announced_, in.sent);

  if (in.number == received_ + 1) {
    ++received_;
    asked_ = false;
    arrival.messages = std::move(envelope.messages);
  } else if (in.sent > received_ && (in.number == 0 || (in.number > received_ && !asked_))) {
    // The packets behind a gap ask only once. If that request is lost too, the next ping asks again.
    ask_resend_ = true;
    asked_ = true;
  }
  return arrival;
}

Header Link::header(std::uint64_t number, bool prompt) {
  answer_ = false;
  return {number, received_, sent_, prompt, std::exchange(ask_resend_, false)};
}

std::vector<Packet> Link::take_packets() {
  std::vector<Packet> packets;
  const bool pinging = std::exchange(ping_, false);
  while (sent_ < acknowledged_ + kept_.size()) {
    const Batch& batch = kept_[sent_++ - acknowledged_];
    Packet& packet = packets.emplace_back();
    packet.push_back(Bytes::of(encode(header(sent_, batch.prompt)) + batch.messages));
    packet.insert(packet.end(), batch.payloads.begin(), batch.payloads.end());
  }
  if (sent_ > sealed_) {
    sealed_ = sent_;
    confirmed_ = received_;
  }
  if (pinging || answer_ || ask_resend_) {
    packets.push_back({Bytes::of(encode(header(0, pinging)))});
  }
  return packets;
}

Packet refusal(const std::string& reason) {
  return {Bytes::of(encode(Header{.refusal = reason}))};
}

}  // namespace millrace::proto
