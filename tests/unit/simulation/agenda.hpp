// Simulated time, and the network. Each thread and each wire has a pace of its own, so that in one run a rank
// is a thousand times slower than storage, and in the next the reverse.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <stdexcept>

#include "proto/base/errors.hpp"
#include "proto/net/reliable_link.hpp"
#include "tests/unit/dice.hpp"

namespace millrace::test {

// Not an Error, so that the code under test cannot catch it.
template <class... Parts>
void require(bool holds, const Parts&... what) {
  if (!holds) {
    throw std::logic_error(proto::concat(what...));
  }
}

// How often each situation has come up, over all runs.
using Tally = std::map<std::string_view, std::uint64_t>;

class Agenda {
 public:
  Agenda(std::uint64_t seed, Tally& counts) : dice(seed), tally(counts) {}

  void after(std::uint64_t delay, std::function<void()> event) {
    due_.emplace(now_ + delay, std::move(event));
  }

  void run_until_quiet() {
    while (!due_.empty()) {
      require(++events_ < most_events, "livelock");
      const auto next = due_.extract(due_.begin());
      now_ = next.key();
      next.mapped()();
    }
  }

  std::uint64_t now() const { return now_; }

  Dice dice;
  Tally& tally;
  std::uint64_t packets_per_break = dice.pick<std::uint64_t>({0, 0, 8, 50});  // 0 if connections hold
  bool packets_were_lost = false;
  std::uint64_t most_events = 2'000'000;

  // For counting by process. A thread belongs to the process that was running when it was made.
  static inline std::uint32_t running = 0;
  std::function<void(std::uint32_t from, std::uint32_t to, const proto::Packet&)> on_packet;

 private:
  std::multimap<std::uint64_t, std::function<void()>> due_;
  std::uint64_t now_ = 0;
  std::uint64_t events_ = 0;
};

// Runs `turn` once, some time after it has been woken.
class Thread {
 public:
  Thread(Agenda& agenda, std::function<void()> turn, std::uint32_t owner = Agenda::running)
      : process(owner), agenda_(agenda), turn_(std::move(turn)) {}
  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;

  void wake() {
    if (!std::exchange(woken_, true)) {
      agenda_.after(agenda_.dice.below(agenda_.dice.one_in(100) ? 20000 : pace_), [this] {
        woken_ = false;
        Agenda::running = process;
        turn_();
      });
    }
  }

  std::uint32_t process;

 private:
  Agenda& agenda_;
  std::function<void()> turn_;
  std::uint64_t pace_ = agenda_.dice.pick<std::uint64_t>({2, 10, 10, 10, 100, 2000});
  bool woken_ = false;
};

// One direction of a connection. When that breaks, any number of packets are lost before it is made again.
class Wire {
 public:
  using Receiver = std::function<void(proto::Packet)>;

  Wire(Agenda& agenda, Receiver receiver, std::uint32_t receiving_process)
      : agenda_(agenda),
        receiver_(std::move(receiver)),
        thread_(
            agenda, [this] { deliver(); }, receiving_process) {}

  void send(proto::Packet packet) {
    if (agenda_.on_packet) {
      agenda_.on_packet(Agenda::running, thread_.process, packet);
    }
    copy_frames(packet, true);
    packets_.push_back(std::move(packet));
    thread_.wake();
  }

  // The sender has ended. Some of what it sent may still arrive.
  void cut() { packets_.resize(agenda_.dice.below(packets_.size() + 1)); }

  // Nothing more arrives.
  void close() { closed_ = true; }

 private:
  // Frames without an owner lie in a staging buffer. They are read as late as possible, to catch its reuse.
  static void copy_frames(proto::Packet& packet, bool owned) {
    for (auto frame = packet.begin() + 1; frame != packet.end(); ++frame) {
      if ((frame->owner != nullptr) == owned) {
        *frame = proto::Bytes::of(std::string(frame->text()));
      }
    }
  }

  void deliver() {
    if (closed_ || packets_.empty()) {
      return;
    }
    thread_.wake();
    if (agenda_.packets_per_break > 0 && agenda_.dice.one_in(agenda_.packets_per_break)) {
      packets_.erase(packets_.begin(), packets_.begin() + agenda_.dice.between(1, packets_.size()));
      agenda_.packets_were_lost = true;
      ++agenda_.tally["reconnects"];
      return;
    }
    proto::Packet packet = std::move(packets_.front());
    packets_.pop_front();
    copy_frames(packet, false);
    receiver_(std::move(packet));
  }

  Agenda& agenda_;
  Receiver receiver_;
  std::deque<proto::Packet> packets_;
  Thread thread_;
  bool closed_ = false;
};

}  // namespace millrace::test
