// Finding the server, and joining a job.
#pragma once

#include "clientlib/core/connection/settings.hpp"
#include "proto/base/arena.hpp"
#include "proto/net/sockets.hpp"

namespace millrace::client {

// Opens lines to the aggregators of one server.
class ConnectionFactory {
 public:
  ConnectionFactory(zmq::context_t& context, const Settings& settings, const proto::Arena& staging,
                    proto::Contact contact);

  const proto::Contact& contact() const { return contact_; }

  // An aggregator on this machine if there is one; otherwise neighbouring ranks share a home.
  std::uint32_t home() const;

  // The line has its Hello queued.
  proto::ServerConnection open(std::uint32_t aggregator, proto::Hello::Role role, proto::JobId job) const;

 private:
  zmq::context_t* context_;
  const Settings* settings_;
  const proto::Arena* staging_;
  proto::Contact contact_;
};

struct Membership {
  ConnectionFactory connection_factory;
  std::uint32_t home;
  proto::ServerConnection line;
  bool shared = false;
  proto::JobId job{};
  proto::JobLimits job_limits;
  std::vector<proto::Message> early;  // that came in behind the registration
};

// Waits for the contact file to appear and for its server to answer, for the timeout in all. A file left by
// a server that has ended counts as not there yet.
Membership join(zmq::context_t& context, const Settings& settings, const proto::Arena& staging);

}  // namespace millrace::client
