#include "clientlib/core/connection/joining.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "clientlib/core/connection/contact_polling.hpp"
#include "clientlib/core/connection/own_closes.hpp"
#include "proto/base/errors.hpp"
#include "proto/base/printable.hpp"
#include "proto/base/spelling.hpp"
#include "proto/model/shares.hpp"

namespace millrace::client {
namespace {

using namespace proto;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

bool wants_local(Transport transport) {
  return transport == Transport::ipc || transport == Transport::shm;
}

// Handles a message that arrives while the rank is joining. Returns true if it is the rank's Registration.
bool handle_while_joining(Membership& membership, Message message, bool& hello_answered) {
  if (const auto* answer = std::get_if<HelloReply>(&message.body)) {
    hello_answered = true;
    membership.shared = answer->shared;
  } else if (const auto* registration = std::get_if<Registration>(&message.body)) {
    if (registration->refusal) {
      membership.home_connection.flush();
      throw Error(*registration->refusal);
    }
    membership.job = message.job;
    membership.job_limits = registration->job_limits;
    return true;
  } else {
    membership.early_messages.push_back(std::move(message));
  }
  return false;
}

// Sends the Join and waits for the answer. Returns false if the server has not answered by the deadline, has
// ended, or has been replaced.
bool await_registration(Membership& membership, const Settings& settings, Instant deadline) {
  const Address& home = membership.connection_factory.contact().aggregators[membership.home];
  membership.home_connection.send({.body = Join{.name = settings.job,
                                                .rank = settings.rank,
                                                .size = settings.size,
                                                .connection = 0,
                                                .staging = settings.staging,
                                                .model = this_model().id,
                                                .closing = settings.closing}});
  bool hello_answered = false;
  bool registered = false;
  ContactPolling polling(settings.rank, settings.size, settings.timeout);
  Instant next_read = Clock::now() + polling.next_pause();
  const auto is_replaced = [&](Instant now) {
    if (now < next_read) {
      return false;
    }
    next_read = now + polling.next_pause();
    return read_contact(settings.contact) != membership.connection_factory.contact();
  };
  for (Instant polled = Clock::now(); !registered;) {
    membership.home_connection.flush();
    zmq::pollitem_t item = membership.home_connection.item();
    await({&item, 1}, std::min(membership.home_connection.interval(), 100ms));
    const Instant now = Clock::now();
    for (Message& message : membership.home_connection.receive(now).messages) {
      registered = handle_while_joining(membership, std::move(message), hello_answered) || registered;
    }
    if (registered || now - polled < membership.home_connection.interval()) {
      continue;
    }
    if (settings.while_waiting) {
      settings.while_waiting();
    }
    if (!hello_answered && (now + membership.home_connection.interval() >= deadline ||
                            has_ended(home.machine, home.pid) || is_replaced(now))) {
      return false;
    }
    polled = now;
    membership.home_connection.poll(now, true);
  }
  return true;
}

void warn_unless_shared(const Membership& membership, const Settings& settings) {
  static std::atomic_flag warned;
  if (settings.transport != Transport::shm || membership.shared) {
    return;
  }
  const bool already_warned = warned.test_and_set();
  if (!already_warned) {
    print_message(concat("rank ", settings.rank,
                         " asked for the transport shm, and uses a Unix socket: aggregator ", membership.home,
                         " cannot map its staging buffer"));
  }
}

void pause_until(Instant end, const Settings& settings) {
  while (Clock::now() < end) {
    if (settings.while_waiting) {
      settings.while_waiting();
    }
    std::this_thread::sleep_until(std::min(end, Clock::now() + 100ms));
  }
}

}  // namespace

ConnectionFactory::ConnectionFactory(zmq::context_t& context, const Settings& settings, const Arena& staging,
                                     Contact contact)
    : context_(&context), settings_(&settings), staging_(&staging), contact_(std::move(contact)) {}

std::uint32_t ConnectionFactory::home() const {
  const auto count = static_cast<std::uint32_t>(contact_.aggregators.size());
  const std::uint32_t by_block = home_of(settings_->rank, settings_->size, count);
  std::vector<std::uint32_t> near;
  for (std::uint32_t aggregator = 0; aggregator < count; ++aggregator) {
    if (is_near(contact_.aggregators[aggregator])) {
      near.push_back(aggregator);
    }
  }
  if (near.empty() && wants_local(settings_->transport)) {
    fail(ErrorCode::connection, "the transport ", name_of(settings_->transport),
         " needs an aggregator on this machine, and the server of '", settings_->contact.string(),
         "' has none");
  }
  return near.empty() || std::ranges::binary_search(near, by_block) ? by_block
                                                                    : near[settings_->rank % near.size()];
}

ServerConnection ConnectionFactory::open(std::uint32_t aggregator, Hello::Role role, JobId job) const {
  const bool local = settings_->transport != Transport::tcp && is_near(contact_.aggregators.at(aggregator));
  ServerConnection connection(*context_, contact_, aggregator, local, settings_->timeout, Clock::now());
  Hello hello{.role = role,
              .rank = settings_->rank,
              .machine = this_machine(),
              .pid = static_cast<std::uint32_t>(getpid())};
  if (struct stat status{}; local && fstat(staging_->descriptor(), &status) == 0) {
    hello.staging_descriptor = staging_->descriptor();
    hello.staging_inode = status.st_ino;
  }
  connection.send({.job = job, .body = hello});
  return connection;
}

Membership join(zmq::context_t& context, const Settings& settings, const Arena& staging) {
  const Unguarded unguarded;
  const Instant deadline = Clock::now() + settings.timeout;
  std::string obstacle = "it did not appear";
  ContactPolling polling(settings.rank, settings.size, settings.timeout);
  while (Clock::now() < deadline) {
    std::optional<Contact> contact = read_contact(settings.contact);
    if (contact && has_ended(contact->aggregators[0].machine, contact->aggregators[0].pid)) {
      obstacle = "the server that wrote it has ended";
    } else if (contact) {
      // ZeroMQ allocates a table of this size when the first socket is made. A ServerConnection that
      // reconnects has two sockets for a while.
      context.set(zmq::ctxopt::max_sockets,
                  ZMQ_MAX_SOCKETS_DFLT + 2 * static_cast<int>(contact->aggregators.size()));
      const ConnectionFactory connection_factory(context, settings, staging, std::move(*contact));
      const std::uint32_t home = connection_factory.home();
      Membership membership{.connection_factory = connection_factory,
                            .home = home,
                            .home_connection = connection_factory.open(home, Hello::Role::home, {})};
      const bool registered = await_registration(membership, settings, deadline);
      if (registered) {
        warn_unless_shared(membership, settings);
        return membership;
      }
      const Address& address = connection_factory.contact().aggregators[home];
      obstacle = concat("aggregator ", home, " on ", address.host, " (", address.tcp,
                        ") did not answer; it has ended, has another secret, or needs --interface to be "
                        "reached from here");
    }
    // The last read of the contact file comes early enough for the server to answer before the deadline.
    const Instant last_read = deadline - settings.timeout / 8;
    const Instant now = Clock::now();
    pause_until(std::min(now + polling.next_pause(), now < last_read ? last_read : deadline), settings);
  }
  fail(ErrorCode::connection, "rank ", settings.rank, " found no Millrace server in ",
       std::chrono::duration<double>(settings.timeout).count(), " s through the contact file '",
       settings.contact.string(), "': ", obstacle);
}

}  // namespace millrace::client
