#include "server/admin.hpp"

#include <thread>

#include "proto/base/errors.hpp"
#include "proto/net/sockets.hpp"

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

wire::Body stop_request(std::chrono::milliseconds grace) {
  wire::Body request;
  request.set_stop_after_ms(grace.count());
  return request;
}

// One request to one aggregator.
class Inquiry {
 public:
  Inquiry(zmq::context_t& context, const Contact& contact, std::uint32_t aggregator,
          const wire::Body& request, std::chrono::milliseconds timeout)
      : connection_(context, contact, aggregator, is_near(contact.aggregators[aggregator]), timeout,
                    polled_) {
    connection_.send(hello_of(wire::Hello::OBSERVER));
    connection_.send({.body = request});
  }

  bool delivered() const { return connection_.settled(); }

  // Waits briefly, and throws if the server is gone or says why it is failing.
  std::optional<Message> poll(wire::Body::KindCase answer) {
    if (Clock::now() - polled_ >= connection_.interval()) {
      polled_ = Clock::now();
      connection_.poll(polled_, true);
    }
    connection_.flush();
    zmq::pollitem_t item = connection_.item();
    await({&item, 1}, connection_.interval());
    for (Message& message : connection_.receive(Clock::now()).messages) {
      if (message.body.has_fault()) {
        throw from_wire(message.body.fault());
      }
      if (message.body.kind_case() == answer) {
        connection_.flush();
        return std::move(message);
      }
    }
    return std::nullopt;
  }

 private:
  Instant polled_ = Clock::now();
  ServerConnection connection_;
};

}  // namespace

std::vector<std::string> request_status(const std::filesystem::path& contact,
                                        std::chrono::milliseconds timeout) {
  const Contact server = contact_at(contact);
  zmq::context_t context;
  wire::Body request;
  request.set_status(true);
  std::vector<std::string> answers;
  for (std::uint32_t aggregator = 0; aggregator < server.aggregators.size(); ++aggregator) {
    Inquiry inquiry(context, server, aggregator, request, timeout);
    std::optional<Message> answer;
    while (!answer) {
      answer = inquiry.poll(wire::Body::kStatus);
    }
    answers.emplace_back(answer->payload.text());
  }
  return answers;
}

void request_stop(const std::filesystem::path& contact, std::chrono::milliseconds grace,
                  std::chrono::milliseconds timeout) {
  const Contact server = contact_at(contact);
  zmq::context_t context;
  Inquiry inquiry(context, server, 0, stop_request(grace), timeout);
  while (!inquiry.delivered()) {
    inquiry.poll(wire::Body::kExit);
  }
}

void stop_and_wait(const std::filesystem::path& contact, std::chrono::milliseconds grace,
                   std::chrono::milliseconds timeout) {
  const auto check_time = [&, deadline = Clock::now() + grace + timeout] {
    if (Clock::now() > deadline) {
      fail(ErrorCode::connection, "the server at '", contact.string(),
           "' was asked to stop, but has not ended yet");
    }
  };
  const Contact server = contact_at(contact);
  zmq::context_t context;
  Inquiry inquiry(context, server, 0, stop_request(grace), timeout);
  while (!inquiry.poll(wire::Body::kExit)) {
    check_time();
  }

  // The server has closed its files. It removes its contact file last, and another server may then take the
  // path.
  const Address& first = server.aggregators.front();
  while (read_contact(contact) == server && !has_ended(first.machine, first.pid)) {
    check_time();
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

}  // namespace millrace::server
