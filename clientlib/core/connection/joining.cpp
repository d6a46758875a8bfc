#include "clientlib/core/connection/joining.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <thread>
#include <utility>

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
bool handle_while_joining(Joined& joined, Message message, bool& hello_answered) {
  if (message.body.has_hello_reply()) {
    hello_answered = true;
    joined.shared = message.body.hello_reply();
  } else if (message.body.has_registration()) {
    if (const std::optional<Error> refusal = error_of(message.body.registration())) {
      joined.home_connection.flush();
      throw Error(*refusal);
    }
    joined.job = message.job;
    if (is_local(joined.job)) {
      joined.connection_factory.confine_to(std::exchange(joined.home, 0));
    }
    joined.job_limits = message.body.registration().job_limits();
    return true;
  } else {
    joined.early_messages.push_back(std::move(message));
  }
  return false;
}

// Sends the Join and waits for the answer. Returns false if the server has not answered by the deadline, has
// ended, or has been replaced.
bool await_registration(Joined& joined, const Settings& settings, std::uint64_t read_ahead_bytes,
                        Instant deadline) {
  const Address& home = joined.connection_factory.contact().aggregators[joined.home];
  Message request;
  wire::Join& join = *request.body.mutable_join();
  join.set_name(settings.job);
  join.set_rank(settings.rank);
  join.set_size(settings.size);
  join.set_model(index_of(this_model().id));
  join.set_closing(index_of(settings.closing));
  join.set_read_ahead_bytes(read_ahead_bytes);
  join.set_local(settings.local && joined.connection_factory.aggregators() > 1);
  joined.home_connection.send(request);
  bool hello_answered = false;
  bool registered = false;
  ContactPolling polling(settings.rank, settings.size, settings.timeout);
  Instant next_read = Clock::now() + polling.next_pause();
  const auto is_replaced = [&](Instant now) {
    if (now < next_read) {
      return false;
    }
    next_read = now + polling.next_pause();
    return read_contact(settings.contact) != joined.connection_factory.contact();
  };
  for (Instant polled = Clock::now(); !registered;) {
    joined.home_connection.flush();
    zmq::pollitem_t item = joined.home_connection.item();
    await({&item, 1}, std::min(joined.home_connection.interval(), 100ms));
    const Instant now = Clock::now();
    for (Message& message : joined.home_connection.receive(now).messages) {
      registered = handle_while_joining(joined, std::move(message), hello_answered) || registered;
    }
    if (registered || now - polled < joined.home_connection.interval()) {
      continue;
    }
    if (settings.while_waiting) {
      settings.while_waiting();
    }
    if (!hello_answered && (now + joined.home_connection.interval() >= deadline ||
                            has_ended(home.machine, home.pid) || is_replaced(now))) {
      return false;
    }
    polled = now;
    joined.home_connection.poll(now, true);
  }
  return true;
}

void warn_unless_shared(const Joined& joined, const Settings& settings) {
  static std::atomic_flag warned;
  if (settings.transport != Transport::shm || joined.shared) {
    return;
  }
  const bool already_warned = warned.test_and_set();
  if (!already_warned) {
    print_message(concat("rank ", settings.rank,
                         " asked for the transport shm, and uses a Unix socket: aggregator ", joined.home,
                         " cannot map its staging buffer"));
  }
}

// A server on one machine never chooses subset for so few ranks.
void foresee_rearranger(Joined& joined, const Settings& settings) {
  const std::vector<Address>& all = joined.connection_factory.contact().aggregators;
  const bool is_on_one_machine =
      is_local(joined.job) || std::ranges::count(all, all.front().host, &Address::host) == std::ssize(all);
  if (is_on_one_machine && settings.size <= most_direct_senders &&
      joined.job_limits.rearranger() == index_of(Rearranger::automatic)) {
    joined.job_limits.set_rearranger(index_of(Rearranger::box));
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

// One on this machine if there is any. Otherwise neighbouring ranks get the same home.
std::uint32_t choose_home(const Contact& contact, const Settings& settings) {
  const auto count = static_cast<std::uint32_t>(contact.aggregators.size());
  const auto [rank, size] = settings.local.value_or(Place{.rank = settings.rank, .size = settings.size});
  const std::uint32_t by_block = home_of(rank, size, count);
  std::vector<std::uint32_t> near;
  for (std::uint32_t aggregator = 0; aggregator < count; ++aggregator) {
    if (is_near(contact.aggregators[aggregator])) {
      near.push_back(aggregator);
    }
  }
  if (near.empty() && wants_local(settings.transport)) {
    fail(ErrorCode::connection, "the transport ", name_of(settings.transport),
         " needs an aggregator on this machine, and the server of '", settings.contact.string(),
         "' has none");
  }
  return near.empty() || std::ranges::binary_search(near, by_block) ? by_block : near[rank % near.size()];
}

}  // namespace

ConnectionFactory::ConnectionFactory(zmq::context_t& context, const Settings& settings, const Arena& staging,
                                     Contact contact)
    : context_(&context),
      rank_(settings.rank),
      transport_(settings.transport),
      timeout_(settings.timeout),
      staging_(&staging),
      contact_(std::move(contact)) {}

ServerConnection ConnectionFactory::open(std::uint32_t aggregator, wire::Hello::Role role, JobId job) const {
  aggregator = only_.value_or(aggregator);
  const bool local = transport_ != Transport::tcp && is_near(contact_.aggregators.at(aggregator));
  ServerConnection connection(*context_, contact_, aggregator, local, timeout_, Clock::now());
  Message greeting = hello_of(role, rank_, job);
  wire::Hello& hello = *greeting.body.mutable_hello();
  hello.set_machine(this_machine());
  hello.set_pid(getpid());
  if (struct stat status{}; local && fstat(staging_->descriptor(), &status) == 0) {
    hello.set_staging_descriptor(staging_->descriptor());
    hello.set_staging_inode(status.st_ino);
  }
  connection.send(greeting);
  return connection;
}

Joined join(zmq::context_t& context, const Settings& settings, const Arena& staging,
            std::uint64_t read_ahead_bytes) {
  const Unguarded unguarded;
  const Instant deadline = Clock::now() + settings.timeout;
  std::string obstacle = "it did not appear";
  ContactPolling polling(settings.rank, settings.size, settings.timeout);
  while (Clock::now() < deadline) {
    std::optional<Contact> contact = read_contact(settings.contact);
    if (contact && has_ended(contact->aggregators[0].machine, contact->aggregators[0].pid)) {
      obstacle = "the server that wrote it has ended";
    } else if (contact) {
      // ZeroMQ allocates a table of this size when the first socket is made, which must do for the
      // process's later jobs too. A ServerConnection that reconnects has two sockets for a while.
      context.set(zmq::ctxopt::max_sockets,
                  4 * (ZMQ_MAX_SOCKETS_DFLT + 2 * static_cast<int>(contact->aggregators.size())));
      const ConnectionFactory connection_factory(context, settings, staging, std::move(*contact));
      const std::uint32_t home = choose_home(connection_factory.contact(), settings);
      Joined joined{.connection_factory = connection_factory,
                    .home = home,
                    .home_connection = connection_factory.open(home, wire::Hello::HOME, {})};
      const bool registered = await_registration(joined, settings, read_ahead_bytes, deadline);
      if (registered) {
        warn_unless_shared(joined, settings);
        foresee_rearranger(joined, settings);
        return joined;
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
