// One end of an ordered, lossless conversation. ZeroMQ replays nothing after a reconnect, so packets are
// numbered, acknowledged and kept until then. There is no socket or clock in here.
#pragma once

#include <deque>
#include <vector>

#include "proto/wire/codec.hpp"

namespace millrace::proto {

// It holds whatever it is given: its users bound that by credits and windows.
class Link {
 public:
  struct Receipt {
    JobId job{};
    bool had_payload = false;
  };

  struct Arrival {
    std::vector<Message> messages;   // each once, in the order sent
    std::vector<Receipt> delivered;  // our batches that the other side has now taken, in that order
  };

  void send(const Message& message);

  // Asks for an answer. That shows the other side to be alive, and uncovers packets lost last.
  void ping() { ping_ = true; }

  // Only one end pings, and it may stop once it is settled. This unsettles it until the other end is known to
  // have its acknowledgements, for which memory may be waiting there.
  void confirm();

  // Lets go of the payloads of batches that are not yet acknowledged. Any that is sent again is empty.
  void drop_values();

  // Throws if the packet is malformed, or if the other side has ended the link.
  Arrival receive(Envelope envelope);

  // What is to go out now, with small messages sharing packets.
  std::vector<Packet> take_packets();

  // All that was sent has been acknowledged, and nothing is known to be missing here.
  bool settled() const { return kept_.empty() && received_ >= announced_; }

 private:
  // The contents of one numbered packet.
  struct Kept {
    std::string messages;
    std::vector<Bytes> payloads;
    std::vector<std::size_t> of_batches;  // indices into the payloads
    std::vector<Receipt> receipts;
    std::size_t bytes = 0;
    bool prompt = false;
  };

  Header header(std::uint64_t number, bool prompt);

  std::deque<Kept> kept_;  // numbered from acknowledged_ + 1
  std::uint64_t acknowledged_ = 0;
  std::uint64_t sent_ = 0;
  std::uint64_t sealed_ = 0;  // the highest number ever sent; sent_ falls back when packets are lost
  std::uint64_t received_ = 0;
  std::uint64_t announced_ = 0;  // the most that the other side has said it sent
  std::uint64_t confirmed_ = 0;  // received_, as a numbered packet has carried it
  std::size_t unprompted_bytes_ = 0;
  bool ping_ = false;
  bool answer_ = false;
  bool ask_resend_ = false;
  bool asked_ = false;  // for the present gap
};

// How often links are polled when silence counts as death after `timeout`.
std::chrono::milliseconds polling_interval(std::chrono::milliseconds timeout);

// The last packet to a peer that is not, or no longer, served.
Packet refusal(const std::string& reason);

}  // namespace millrace::proto
