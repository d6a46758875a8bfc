#include "server/transport/listener.hpp"

#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "proto/base/errors.hpp"

namespace millrace::server {
namespace {

using namespace proto;

constexpr int backlog = 4096;           // a whole job connects at once
constexpr int packets_queued_each = 4;  // then the sender's own queue holds them; none is dropped
constexpr std::size_t key_bytes = 32;
constexpr std::string_view directory_pattern = "/millrace-XXXXXX";
constexpr std::string_view socket_name = "/socket";

std::string random_key() {
  std::array<std::uint8_t, key_bytes> key{};
  const std::string digits = random_token() + random_token();
  for (std::size_t byte = 0; byte < key.size(); ++byte) {
    key.at(byte) = static_cast<std::uint8_t>(std::stoul(digits.substr(2 * byte, 2), nullptr, 16));
  }
  std::array<char, 41> text{};
  return zmq_z85_encode(text.data(), key.data(), key.size());
}

std::string binary_key(const std::string& text) {
  std::string key(key_bytes, '\0');
  zmq_z85_decode(reinterpret_cast<std::uint8_t*>(key.data()), text.c_str());
  return key;
}

// A Unix socket's path must be short, and batch systems set a long TMPDIR. Then /tmp is used.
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

bool equal_in_constant_time(std::string_view a, std::string_view b) {
  unsigned difference = a.size() == b.size() ? 0 : 1;
  for (std::size_t at = 0; at < std::min(a.size(), b.size()); ++at) {
    difference |= static_cast<unsigned char>(a[at] ^ b[at]);
  }
  return difference == 0;
}

}  // namespace

Keys Keys::generate(bool encrypt) {
  return {.secret = random_key(), .server_secret = encrypt ? random_key() : ""};
}

Listener::Listener(zmq::context_t& context, const std::string& interface, Keys keys)
    : credential_(keys.server_secret.empty() ? keys.secret : binary_key(public_key(keys.secret))),
      authenticator_(context, zmq::socket_type::rep),
      socket_(context, zmq::socket_type::router),
      address_{.host = host_name(), .machine = this_machine(), .pid = static_cast<std::uint32_t>(getpid())} {
  authenticator_.set(zmq::sockopt::linger, 0);
  authenticator_.bind("inproc://zeromq.zap.01");
  configure(socket_);
  socket_.set(zmq::sockopt::rcvhwm, packets_queued_each);
  socket_.set(zmq::sockopt::backlog, backlog);
  socket_.set(zmq::sockopt::router_handover, true);
  socket_.set(zmq::sockopt::zap_domain, "millrace");
  if (keys.server_secret.empty()) {
    socket_.set(zmq::sockopt::plain_server, true);
  } else {
    socket_.set(zmq::sockopt::curve_server, true);
    socket_.set(zmq::sockopt::curve_secretkey, keys.server_secret);
  }
  try {
    socket_.bind("tcp://" + interface + ":*");
  } catch (const zmq::error_t& error) {
    fail(ErrorCode::invalid, "cannot listen on the interface '", interface, "' of ", address_.host, ": ",
         error.what());
  }
  address_.tcp = socket_.get(zmq::sockopt::last_endpoint);
  if (constexpr std::string_view everywhere = "tcp://0.0.0.0"; address_.tcp.starts_with(everywhere)) {
    address_.tcp.replace(0, everywhere.size(), "tcp://" + address_.host);
  }
  directory_ = make_private_directory();
  address_.ipc = concat("ipc://", directory_.string(), socket_name);
  socket_.bind(address_.ipc);
}

Listener::~Listener() {
  remove_directory();
}

void Listener::remove_directory() const {
  std::error_code ignored;
  std::filesystem::remove_all(directory_, ignored);
}

// The ZeroMQ Authentication Protocol: the second frame names the request, and the last holds the credential.
void Listener::answer_authentication() {
  while (const auto request = receive_packet(authenticator_)) {
    const bool admitted = equal_in_constant_time(request->back().text(), credential_);
    send_packet(authenticator_,
                {request->front(), request->at(1), Bytes::of(admitted ? "200" : "400"), {}, {}, {}});
  }
}

}  // namespace millrace::server
