#include "proto/net/reliable_link.hpp"

#include <algorithm>
#include <utility>

#include "proto/base/errors.hpp"

namespace millrace::proto {
namespace {

constexpr std::size_t packet_bytes = 512U << 10;
constexpr std::size_t most_unprompted_bytes = 64U << 10;

// An acknowledgement wakes a thread, so most travel with the next packet. These messages are acknowledged at
// once, because their sender waits for that.
bool wants_prompt_answer(const Message& message) {
  const wire::Body& body = message.body;
  if (body.has_parcel()) {
    return !message.payload.view.empty() || body.parcel().kind() == wire::Parcel::SPILL ||
           body.parcel().kind() == wire::Parcel::LAST;
  }
  return body.has_goodbye() || body.has_end() || body.has_fault() || body.has_exit() ||
         body.has_stop_after_ms();
}

}  // namespace

void ReliableLink::send(const Message& message) {
  if (acknowledged_ + unacknowledged_.size() == highest_sent_ ||
      unacknowledged_.back().bytes >= packet_bytes) {
    unacknowledged_.emplace_back();
  }
  QueuedPacket& queued = unacknowledged_.back();
  const std::string encoded = encode(message);
  const std::size_t bytes = encoded.size() + message.payload.view.size();
  const bool has_payload = !message.payload.view.empty();
  if (message.body.has_parcel()) {
    queued.receipts.push_back({.job = message.job, .had_payload = has_payload});
    if (has_payload) {
      queued.parcel_payloads.push_back(queued.payloads.size());
    }
  }
  queued.messages += encoded;
  if (has_payload) {
    queued.payloads.push_back(message.payload);
  }
  queued.bytes += bytes;
  unprompted_bytes_ += bytes;
  if (wants_prompt_answer(message) || unprompted_bytes_ > most_unprompted_bytes) {
    queued.prompt = true;
    unprompted_bytes_ = 0;
  }
}

void ReliableLink::confirm() {
  if (unacknowledged_.empty() && confirmed_ < received_) {
    unacknowledged_.emplace_back().prompt = true;
  }
}

void ReliableLink::drop_values() {
  for (QueuedPacket& queued : unacknowledged_) {
    for (const std::size_t index : queued.parcel_payloads) {
      queued.payloads[index] = {};
    }
  }
}

ReliableLink::Arrival ReliableLink::receive(Envelope envelope) {
  const wire::Envelope& in = envelope.header;
  if (in.has_refusal()) {
    fail(ErrorCode::connection, in.refusal());
  }
  if (in.received() > highest_sent_) {
    fail(ErrorCode::connection, "a malformed message: it acknowledges what was never sent");
  }
  Arrival arrival;
  for (; acknowledged_ < in.received(); ++acknowledged_) {
    arrival.delivered.insert(arrival.delivered.end(), unacknowledged_.front().receipts.begin(),
                             unacknowledged_.front().receipts.end());
    unacknowledged_.pop_front();
  }
  sent_ = in.resend() && in.received() == acknowledged_ ? acknowledged_ : std::max(sent_, acknowledged_);
  answer_due_ = answer_due_ || in.prompt();
  announced_ = std::max(announced_, in.sent());

  if (in.number() == received_ + 1) {
    ++received_;
    gap_reported_ = false;
    arrival.messages = std::move(envelope.messages);
  } else if (in.sent() > received_ && (in.number() == 0 || (in.number() > received_ && !gap_reported_))) {
    // A gap causes one resend request, however many packets follow it. If that request is lost too, the next
    // ping causes another.
    ask_resend_ = true;
    gap_reported_ = true;
  }
  return arrival;
}

std::string ReliableLink::header(std::uint64_t number, bool prompt) {
  answer_due_ = false;
  wire::Envelope out;
  out.set_number(number);
  out.set_received(received_);
  out.set_sent(sent_);
  out.set_prompt(prompt);
  out.set_resend(std::exchange(ask_resend_, false));
  return encode_header(std::move(out));
}

std::vector<Packet> ReliableLink::take_packets() {
  std::vector<Packet> packets;
  const bool pinging = std::exchange(ping_due_, false);
  while (sent_ < acknowledged_ + unacknowledged_.size()) {
    const QueuedPacket& queued = unacknowledged_[sent_ - acknowledged_];
    ++sent_;
    Packet& packet = packets.emplace_back();
    packet.push_back(Bytes::of(header(sent_, queued.prompt) + queued.messages));
    packet.insert(packet.end(), queued.payloads.begin(), queued.payloads.end());
  }
  if (sent_ > highest_sent_) {
    highest_sent_ = sent_;
    confirmed_ = received_;
  }
  if (pinging || answer_due_ || ask_resend_) {
    packets.push_back({Bytes::of(header(0, pinging))});
  }
  return packets;
}

std::chrono::milliseconds polling_interval(std::chrono::milliseconds timeout) {
  using namespace std::chrono_literals;
  return std::clamp<std::chrono::milliseconds>(timeout / 8, 10ms, 500ms);
}

Packet refusal(const std::string& reason) {
  wire::Envelope out;
  out.set_refusal(reason);
  return {Bytes::of(encode_header(std::move(out)))};
}

}  // namespace millrace::proto
