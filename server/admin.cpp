#include "server/admin.hpp"

#include "proto/errors.hpp"
#include "proto/sockets.hpp"

namespace millrace::server {
namespace {

using namespace proto;
using Clock = std::chrono::steady_clock;

Contact contact_at(const std::filesystem::path& path) {
  std::optional<Contact> contact = read_contact(path);
  if (!contact) {
    fail(ErrorCode::not_found, "there is no contact file '", path.string(), "': no server is running there");
  }
  return std::move(*contact);
}

// Returns the payload of the answer, if the request has one.
std::string ask(zmq::context_t& context, const Contact& contact, std::uint32_t aggregator,
                const Body& request, std::chrono::milliseconds patience) {
  Instant tended = Clock::now();
  Line line(context, contact, aggregator, is_near(contact.aggregators[aggregator]), patience, tended);
  line.send({.body = Hello{Hello::Role::observer}});
  line.send({.body = request});
  while (std::holds_alternative<Status>(request) || !line.settled()) {
    if (Clock::now() - tended >= line.interval()) {
      line.tend(tended = Clock::now(), true);
    }
    line.flush();
    zmq::pollitem_t item = line.item();
    await({&item, 1}, line.interval());
    for (const Message& message : line.receive(Clock::now()).messages) {
      if (std::holds_alternative<Status>(message.body)) {
        return std::string(message.payload.text());
      }
    }
  }
  return {};
}

}  // namespace

std::vector<std::string> request_status(const std::filesystem::path& contact,
                                        std::chrono::milliseconds patience) {
  const Contact server = contact_at(contact);
  zmq::context_t context;
  std::vector<std::string> answers;
  for (std::uint32_t aggregator = 0; aggregator < server.aggregators.size(); ++aggregator) {
    answers.push_back(ask(context, server, aggregator, Status{}, patience));
  }
  return answers;
}

Contact request_stop(const std::filesystem::path& contact, std::chrono::milliseconds grace,
                     std::chrono::milliseconds patience) {
  Contact server = contact_at(contact);
  zmq::context_t context;
  ask(context, server, 0, Stop{grace}, patience);
  return server;
}

}  // namespace millrace::server
