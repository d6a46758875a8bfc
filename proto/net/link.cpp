#include "proto/net/link.hpp"

#include <algorithm>
#include <utility>

#include "proto/base/errors.hpp"

namespace millrace::proto {
namespace {

constexpr std::size_t packet_bytes = 512U << 10;
constexpr std::size_t most_unprompted_bytes = 64U << 10;

// An acknowledgement wakes a thread, so most wait for the next packet. These have somebody waiting.
bool wants_prompt_answer(const Message& message) {
  const Body& body = message.body;
  if (const auto* batch = std::get_if<Batch>(&body)) {
    return !message.payload.view.empty() || batch->kind == Batch::Kind::spill;
  }
  return std::holds_alternative<Goodbye>(body) || std::holds_alternative<End>(body) ||
         std::holds_alternative<Exit>(body) || std::holds_alternative<Stop>(body);
}

}  // namespace

void Link::send(const Message& message) {
  if (acknowledged_ + kept_.size() == sealed_ || kept_.back().bytes >= packet_bytes) {
    kept_.emplace_back();
  }
  Kept& kept = kept_.back();
  const std::string encoded = encode(message);
  const std::size_t bytes = encoded.size() + message.payload.view.size();
  const bool has_payload = !message.payload.view.empty();
  if (std::holds_alternative<Batch>(message.body)) {
    kept.receipts.push_back({.job = message.job, .had_payload = has_payload});
    if (has_payload) {
      kept.of_batches.push_back(kept.payloads.size());
    }
  }
  kept.messages += encoded;
  if (has_payload) {
    kept.payloads.push_back(message.payload);
  }
  kept.bytes += bytes;
  unprompted_bytes_ += bytes;
  if (wants_prompt_answer(message) || unprompted_bytes_ > most_unprompted_bytes) {
    kept.prompt = true;
    unprompted_bytes_ = 0;
  }
}

void Link::confirm() {
  if (kept_.empty() && confirmed_ < received_) {
    kept_.emplace_back().prompt = true;
  }
}

void Link::drop_values() {
  for (Kept& kept : kept_) {
    for (const std::size_t index : kept.of_batches) {
      kept.payloads[index] = {};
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
    arrival.delivered.insert(arrival.delivered.end(), kept_.front().receipts.begin(),
                             kept_.front().receipts.end());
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
  return {.number = number,
          .received = received_,
          .sent = sent_,
          .prompt = prompt,
          .resend = std::exchange(ask_resend_, false)};
}

std::vector<Packet> Link::take_packets() {
  std::vector<Packet> packets;
  const bool pinging = std::exchange(ping_, false);
  while (sent_ < acknowledged_ + kept_.size()) {
    const Kept& kept = kept_[sent_++ - acknowledged_];
    Packet& packet = packets.emplace_back();
    packet.push_back(Bytes::of(encode(header(sent_, kept.prompt)) + kept.messages));
    packet.insert(packet.end(), kept.payloads.begin(), kept.payloads.end());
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

std::chrono::milliseconds polling_interval(std::chrono::milliseconds timeout) {
  using namespace std::chrono_literals;
  return std::clamp<std::chrono::milliseconds>(timeout / 8, 10ms, 500ms);
}

Packet refusal(const std::string& reason) {
  return {Bytes::of(encode(Header{.refusal = reason}))};
}

}  // namespace millrace::proto
