// The links of everyone who is connected to an aggregator: ranks, other aggregators, and observers. It has no
// socket or clock.
#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "proto/net/reliable_link.hpp"
#include "server/transport/shared_staging.hpp"

namespace millrace::server {

struct Connection {
  std::uint64_t number = 0;  // from 1
  wire::Hello hello;
  proto::JobId job{};
  std::shared_ptr<SharedStaging> staging;
};

class ConnectionTable {
 public:
  // What the table needs of the socket and of the machine.
  class Transport {
   public:
    virtual void transmit(const std::string& identity, proto::Packet packet) = 0;
    virtual std::shared_ptr<SharedStaging> map_staging(const wire::Hello& hello) = 0;  // null if it cannot
    virtual bool has_ended(const wire::Hello& hello) const = 0;  // whether the sender is known to be dead
    virtual std::uint64_t most_ranks() const = 0;                // how many ranks may be connected

   protected:
    ~Transport() = default;
  };

  class Receiver {
   public:
    // The first message of each connection is its Hello. If this throws, the connection is cut off.
    virtual void received(const Connection& from, proto::Message message) = 0;

    // The other end has taken the payload of a parcel.
    virtual void delivered(const Connection& to, proto::JobId job) = 0;

    // The other end has said goodbye, even if it had been dismissed.
    virtual void left(const Connection& from, const wire::Goodbye& goodbye) = 0;

    // A rank or an aggregator that has not been dismissed is dead, or has been cut off.
    virtual void lost(const Connection& connection, const std::string& how) = 0;

   protected:
    ~Receiver() = default;
  };

  ConnectionTable(Transport& transport, Receiver& receiver, std::chrono::milliseconds timeout,
                  proto::Instant now)
      : transport_(&transport), receiver_(&receiver), timeout_(timeout), polled_(now) {}

  void receive(const std::string& identity, proto::Packet packet, proto::Instant now);

  // Finds the peers that are dead or silent. Call it once every polling_interval().
  void poll(proto::Instant now);

  // send() ignores a connection that has expired.
  void send(std::uint64_t connection, const proto::Message& message);
  void flush();

  // Null once the connection has been dismissed.
  Connection* find(std::uint64_t connection);

  // Ignores all further messages from the connection. Messages already sent to it are still delivered if the
  // peer lives, except for the values of a read.
  void dismiss(std::uint64_t connection);

  bool settled() const;  // every live home rank and aggregator has acknowledged all messages
  std::size_t connections() const;
  bool has_link(const std::string& identity) const { return numbers_.contains(identity); }

 private:
  struct Entry {
    Connection connection;
    std::string identity;
    proto::ReliableLink link;
    proto::Instant heard;
    bool greeted = false;
    bool dismissed = false;
    bool departed = false;  // it said goodbye, or is dead
  };

  void take(const std::string& identity, proto::Packet packet, proto::Instant now);
  void hand_over(Entry& entry, proto::Message message);
  void check_room() const;
  void lose(Entry& entry, const std::string& how);
  void forget(std::uint64_t connection);

  Transport* transport_;
  Receiver* receiver_;
  std::chrono::milliseconds timeout_;
  proto::Instant polled_;
  std::map<std::uint64_t, Entry> entries_;
  std::unordered_map<std::string, std::uint64_t> numbers_;  // by the client's name for the link
  std::set<std::uint64_t> unflushed_;
  std::uint64_t last_number_ = 0;
};

}  // namespace millrace::server
