#include "server/transport/listener.hpp"

#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "proto/base/errors.hpp"
#include "proto/net/secret.hpp"

namespace millrace::server {
namespace {

using namespace proto;

constexpr int backlog = 4096;           // a whole job connects at once
constexpr int packets_queued_each = 4;  // then the sender's own queue holds them; none is dropped
constexpr std::string_view directory_pattern = "/millrace-XXXXXX";
constexpr std::string_view socket_name = "/socket";

// A Unix socket's path must be short, and parcel systems set a long TMPDIR. Then /tmp is used.
std::filesystem::path make_private_directory() {
  const char* chosen = std::getenv("TMPDIR");
  const std::string_view parent = chosen != nullptr ? chosen : "";
  const bool usable =
      parent.starts_with('/') &&
      parent.size() + directory_pattern.size() + socket_name.size() < sizeof(sockaddr_un::sun_path);
  std::string path = concat(usable ? parent : "/tmp", directory_pattern);
  const char* const made = mkdtemp(path.data());
  if (made == nullptr) {
    fail(ErrorCode::storage, "cannot make the directory '", path,
         "' for a local socket: ", system_reason(errno));
  }
  return path;
}

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace

Listener::Listener(zmq::context_t& context, const Options& options)
    : admissions_(options.secret, options.aggregator),
      clients_key_(KeyPair::of_clients(options.secret).public_key),
      authenticator_(context, zmq::socket_type::rep),
      socket_(context, zmq::socket_type::router),
      address_{.host = host_name(), .machine = this_machine(), .pid = static_cast<std::uint32_t>(getpid())} {
  authenticator_.set(zmq::sockopt::linger, 0);
  authenticator_.bind("inproc://zeromq.zap.01");
  configure(socket_);
  socket_.set(zmq::sockopt::rcvhwm, packets_queued_each);
  socket_.set(zmq::sockopt::backlog, backlog);
  socket_.set(zmq::sockopt::zap_domain, "millrace");
  directory_ = make_private_directory();
  address_.ipc = concat("ipc://", directory_.string(), socket_name);
  try {
    // An endpoint keeps the options that the socket had when it was bound, so this one is never encrypted.
    socket_.bind(address_.ipc);
    listen_on_tcp(options);
  } catch (...) {
    remove_directory();
    throw;
  }
}

void Listener::listen_on_tcp(const Options& options) {
  if (options.encrypt) {
    require_curve();
    socket_.set(zmq::sockopt::curve_server, true);
    socket_.set(zmq::sockopt::curve_secretkey, KeyPair::of_server(options.secret).private_key);
  }
  try {
    socket_.bind("tcp://" + options.interface + ":*");
  } catch (const zmq::error_t& error) {
    fail(ErrorCode::invalid, "cannot listen on the interface '", options.interface, "' of ", address_.host,
         ": ", error.what());
  }
  address_.tcp = socket_.get(zmq::sockopt::last_endpoint);
  if (constexpr std::string_view everywhere = "tcp://0.0.0.0"; address_.tcp.starts_with(everywhere)) {
    address_.tcp.replace(0, everywhere.size(), "tcp://" + address_.host);
  }
}

Listener::~Listener() {
  remove_directory();
}

void Listener::remove_directory() const {
  std::error_code ignored;
  std::filesystem::remove_all(directory_, ignored);
}

std::optional<Listener::Arrival> Listener::receive() {
  Admissions::Origin from;
  std::optional<Packet> packet = receive_packet(socket_, &from.nonce);
  if (!packet) {
    return std::nullopt;
  }
  const Bytes routing_id = packet->front();
  packet->erase(packet->begin());
  if (packet->empty() || from.nonce.empty()) {
    return Arrival{};
  }
  if (const std::string* link = admissions_.link_of(from, *packet)) {
    return Arrival{.link = *link, .packet = std::move(*packet)};
  }
  from.routing_id = routing_id.text();
  if (std::optional<Packet> answer = admissions_.answer(from, *packet)) {
    answer->insert(answer->begin(), routing_id);
    send_packet(socket_, *answer);
  }
  return Arrival{};
}

void Listener::send(const std::string& link, Packet packet) {
  if (const Admissions::Route* route = admissions_.route_of(link)) {
    packet.insert(packet.begin(), {Bytes{.view = std::as_bytes(std::span(route->origin.routing_id))},
                                   Bytes{.view = std::as_bytes(std::span(route->mark))}});
    send_packet(socket_, packet);
  }
}

void Listener::linger(std::chrono::milliseconds time) {
  socket_.set(zmq::sockopt::linger, static_cast<int>(time.count()));
}

// The ZeroMQ Authentication Protocol: the second frame names the request, the sixth the mechanism, and with
// CURVE the last holds the client's key. ZeroMQ attaches the user id of the reply to every frame of that
// connection, so the user id is the connection's nonce.
void Listener::answer_authentication() {
  while (const auto request = receive_packet(authenticator_)) {
    const bool goes_on =
        request->at(5).text() == "NULL" || equal_in_constant_time(request->back().text(), clients_key_);
    send_packet(authenticator_, {request->front(),
                                 request->at(1),
                                 Bytes::of(goes_on ? "200" : "400"),
                                 {},
                                 Bytes::of(new_nonce()),
                                 {}});
  }
}

}  // namespace millrace::server
