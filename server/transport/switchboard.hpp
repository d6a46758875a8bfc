// The links of everyone who has called an aggregator: ranks, other aggregators, and observers.
#pragma once

#include <set>
#include <unordered_map>

#include "proto/sockets.hpp"
#include "server/jobs/slot.hpp"

namespace millrace::server {

struct Caller {
  std::uint64_t ticket = 0;
  proto::Hello hello;
  proto::JobId job{};
  std::shared_ptr<const Window> window;
};

class Switchboard {
 public:
  class Operator {
   public:
    // The first message of each caller is its Hello. If this throws, the caller is cut off.
    virtual void received(const Caller& caller, proto::Message message) = 0;
    virtual void delivered(proto::JobId job, const proto::Piece& piece) = 0;

    // A caller has said goodbye, even one that has been dismissed.
    virtual void left(const Caller& caller, const proto::Goodbye& goodbye) = 0;

    // A rank or an aggregator that has not been dismissed is dead, or has been cut off.
    virtual void lost(const Caller& caller, const std::string& how) = 0;

   protected:
    ~Operator() = default;
  };

  Switchboard(zmq::socket_t& socket, Operator& staff, std::chrono::milliseconds timeout, proto::Instant now);

  // Takes about a mebibyte of what has arrived, so that answers go out between large pieces.
  void receive(proto::Instant now);
  void tend(proto::Instant now);

  // These ignore a ticket that has expired.
  void send(std::uint64_t ticket, const proto::Message& message);
  void flush();

  // Null once the caller has been dismissed.
  Caller* find(std::uint64_t ticket);

  // Nothing more is taken from the caller. What it has been sent is still delivered, if it lives, but for
  // the values of a read.
  void dismiss(std::uint64_t ticket);

  bool settled() const;  // every rank and aggregator that is still listening has all that it was sent
  std::size_t connections() const;

 private:
  struct Entry {
    Caller caller;
    std::string identity;
    proto::Link link;
    proto::Instant heard;
    bool greeted = false;
    bool dismissed = false;
    bool departed = false;  // it said goodbye, or is dead
  };

  std::size_t take(const std::string& identity, proto::Packet packet, proto::Instant now);
  void hand_over(Entry& entry, proto::Message message);
  void check_room() const;
  void lose(Entry& entry, const std::string& how);
  void forget(std::uint64_t ticket);
  void transmit(const std::string& identity, proto::Packet packet);

  zmq::socket_t* socket_;
  Operator* operator_;
  std::chrono::milliseconds timeout_;
  proto::Instant tended_;
  std::uint64_t descriptors_for_ranks_;
  std::unordered_map<std::uint64_t, Entry> entries_;
  std::unordered_map<std::string, std::uint64_t> tickets_;  // by ZeroMQ identity
  std::set<std::uint64_t> unflushed_;
  std::uint64_t tickets_issued_ = 0;
};

}  // namespace millrace::server
