// Finding the server, and joining a job.
#pragma once

#include "clientlib/core/connection/settings.hpp"
#include "proto/base/arena.hpp"
#include "proto/net/sockets.hpp"

namespace millrace::client {

// Opens connections to the aggregators of one server.
class ConnectionFactory {
 public:
  ConnectionFactory(zmq::context_t& context, const Settings& settings, const proto::Arena& staging,
                    proto::Contact contact);

  const proto::Contact& contact() const { return contact_; }

  // For a local job: from now on this is the only aggregator, and has the number 0.
  void confine_to(std::uint32_t aggregator) { only_ = aggregator; }
  std::uint32_t aggregators() const { return only_ ? 1 : contact_.aggregators.size(); }

  // The connection that is returned has its Hello queued.
  proto::ServerConnection open(std::uint32_t aggregator, wire::Hello::Role role, proto::JobId job) const;

 private:
  zmq::context_t* context_;
  std::uint32_t rank_;
  Transport transport_;
  std::chrono::milliseconds timeout_;
  const proto::Arena* staging_;
  proto::Contact contact_;
  std::optional<std::uint32_t> only_;
};

// What a rank has once it has joined a job.
struct Joined {
  ConnectionFactory connection_factory;
  std::uint32_t home;
  proto::ServerConnection home_connection;
  bool shared = false;  // the home can map this rank's staging buffer
  proto::JobId job{};
  wire::JobLimits job_limits;
  std::vector<proto::Message> early_messages;  // others that arrived while the rank was joining
};

// Waits for the contact file to appear and for its server to answer, both within one timeout. A file left by
// a server that has ended is treated as absent.
Joined join(zmq::context_t& context, const Settings& settings, const proto::Arena& staging,
            std::uint64_t read_ahead_bytes);

}  // namespace millrace::client
