#include "tests/faults/relay.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <system_error>

namespace millrace::test {
namespace {

sockaddr_in loopback(std::uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

// Accepted sockets inherit the option.
int open_socket() {
  const int descriptor = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const int on = 1;
  setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
  return descriptor;
}

std::uint16_t listen_on_loopback(int listener) {
  sockaddr_in address = loopback(0);
  socklen_t size = sizeof(address);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (bind(listener, generic, size) != 0 || listen(listener, 64) != 0 ||
      getsockname(listener, generic, &size) != 0) {
    throw std::system_error(errno, std::generic_category(), "listen on loopback");
  }
  return ntohs(address.sin_port);
}

}  // namespace

Relay::Relay(const Server& server) {
  const std::string prefix = "tcp://127.0.0.1:";
  std::string text = contents(server.contact());
  for (std::size_t at = 0; (at = text.find(prefix, at)) != std::string::npos;) {
    at += prefix.size();
    std::size_t digits = 0;
    const auto target = static_cast<std::uint16_t>(std::stoi(text.substr(at), &digits));
    ports_.push_back({.listener = open_socket(), .target = target});
    text.replace(at, digits, std::to_string(listen_on_loopback(ports_.back().listener)));
  }
  write_file(contact(), text);
  thread_ = std::thread(&Relay::serve, this);
}

Relay::~Relay() {
  stopping_ = true;
  thread_.join();
  for (const Lane& lane : lanes_) {
    close(lane.from);
  }
  for (const Port& port : ports_) {
    close(port.listener);
  }
}

std::string Relay::first_traffic() const {
  const std::lock_guard lock(mutex_);
  return first_traffic_;
}

std::string Relay::first_client_traffic() const {
  const std::lock_guard lock(mutex_);
  return first_client_traffic_;
}

void Relay::serve() {
  while (!stopping_) {
    const std::vector<Lane> lanes = lanes_;
    std::vector<pollfd> watched;
    for (const Lane& lane : lanes) {
      watched.push_back({.fd = lane.aggregator == held_ ? -1 : lane.from, .events = POLLIN});
    }
    for (const Port& port : ports_) {
      watched.push_back({.fd = port.listener, .events = POLLIN});
    }
    poll(watched.data(), watched.size(), 10);
    for (std::size_t i = 0; i < watched.size(); ++i) {
      if (watched[i].revents == 0) {
        continue;
      }
      if (i >= lanes.size()) {
        admit(static_cast<int>(i - lanes.size()));
      } else if (lanes[i].aggregator != held_ && !forward(lanes[i])) {
        hang_up(lanes[i]);
        break;
      }
    }
  }
}

void Relay::admit(int aggregator) {
  const int client = accept4(ports_[aggregator].listener, nullptr, nullptr, SOCK_CLOEXEC);
  const int server = open_socket();
  lanes_.push_back(
      {.from = client, .to = server, .aggregator = aggregator, .from_first_client = !had_client_});
  had_client_ = true;
  lanes_.push_back({.from = server, .to = client, .aggregator = aggregator});
  const sockaddr_in address = loopback(ports_[aggregator].target);
  if (connect(server, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0) {
    hang_up(lanes_.back());
  }
}

bool Relay::forward(const Lane& lane) {
  std::array<char, 16384> buffer;
  const ssize_t bytes = recv(lane.from, buffer.data(), buffer.size(), 0);
  if (bytes <= 0) {
    return false;
  }
  since_cut_ = period_ == 0 ? 0 : since_cut_ + bytes;
  if (since_cut_ > period_) {
    since_cut_ = 0;
    ++cuts_;
    return false;
  }
  if (passed_.fetch_add(bytes) < mebibyte) {
    const std::lock_guard lock(mutex_);
    first_traffic_.append(buffer.data(), bytes);
    first_client_traffic_.append(buffer.data(), lane.from_first_client ? bytes : 0);
  }
  return send(lane.to, buffer.data(), bytes, MSG_NOSIGNAL) == bytes;
}

void Relay::hang_up(Lane lane) {
  close(lane.from);
  close(lane.to);
  std::erase_if(lanes_, [&](const Lane& other) { return other.from == lane.from || other.to == lane.from; });
}

}  // namespace millrace::test
