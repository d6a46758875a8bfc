// One end of an ordered, lossless stream of messages. ZeroMQ replays nothing after a reconnect, so packets
// are numbered and kept until they are acknowledged. A ReliableLink has no socket or clock.
#pragma once

#include <deque>
#include <vector>

#include "proto/wire/codec.hpp"

namespace millrace::proto {

// A ReliableLink queues without limit. Its users bound what they send, by credit and flow-control windows.
class ReliableLink {
 public:
  struct Receipt {
    JobId job{};
    bool had_payload = false;
  };

  struct Arrival {
    std::vector<Message> messages;   // each once, in the order sent
    std::vector<Receipt> delivered;  // our parcels that the other side has now taken, in that order
  };

  void send(const Message& message);

  // Asks the other side for an answer, which shows that it is alive and reveals whether the last packets were
  // lost.
  void ping() { ping_due_ = true; }

  // Queues an empty numbered packet if our latest acknowledgements have not yet travelled in one. The other
  // end may hold memory until it gets them. Only one end pings, and it may stop once settled(), which stays
  // false until this packet is acknowledged.
  void confirm();

  // Releases the payloads of unacknowledged parcels. If such a parcel is sent again, its payload is empty.
  void drop_values();

  // Throws if the packet is malformed, or if the other side has ended the link.
  Arrival receive(Envelope envelope);

  // Returns the packets to send now. Small messages are combined into one packet.
  std::vector<Packet> take_packets();

  // Whether everything sent has been acknowledged, and no incoming packet is known to be missing.
  bool settled() const { return unacknowledged_.empty() && received_ >= announced_; }

 private:
  // The contents of one numbered packet.
  struct QueuedPacket {
    std::string messages;
    std::vector<Bytes> payloads;
    std::vector<std::size_t> parcel_payloads;  // the indices of the payloads that belong to parcels
    std::vector<Receipt> receipts;
    std::size_t bytes = 0;
    bool prompt = false;
  };

  std::string header(std::uint64_t number, bool prompt);

  std::deque<QueuedPacket> unacknowledged_;  // numbered from acknowledged_ + 1
  std::uint64_t acknowledged_ = 0;
  std::uint64_t sent_ = 0;
  std::uint64_t highest_sent_ = 0;  // the highest number ever sent; sent_ falls back when packets are lost
  std::uint64_t received_ = 0;
  std::uint64_t announced_ = 0;  // the most that the other side has said it sent
  std::uint64_t confirmed_ = 0;  // received_ when the last new numbered packet was sent
  std::size_t unprompted_bytes_ = 0;
  bool ping_due_ = false;
  bool answer_due_ = false;
  bool ask_resend_ = false;
  bool gap_reported_ = false;  // a resend has been requested for the present gap
};

// The interval at which to poll a link whose peer counts as dead after `timeout` of silence.
std::chrono::milliseconds polling_interval(std::chrono::milliseconds timeout);

// Builds the packet that tells a peer why it is refused, and ends its link.
Packet refusal(const std::string& reason);

}  // namespace millrace::proto
