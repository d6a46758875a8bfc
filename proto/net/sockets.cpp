#include "proto/net/sockets.hpp"

#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>

#include "proto/base/errors.hpp"
#include "proto/base/limits.hpp"
#include "proto/net/secret.hpp"

namespace millrace::proto {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t largest_copied_frame = 2048;
constexpr std::size_t curve_overhead = 33;  // bytes of each frame, which count towards ZeroMQ's limit

zmq::message_t frame_of(const Bytes& bytes) {
  if (bytes.view.size() <= largest_copied_frame) {
    return {bytes.view.data(), bytes.view.size()};
  }
  // ZeroMQ frees a frame on its own thread, perhaps after the ReliableLink has dropped the bytes. So the
  // frame holds its own reference to them.
  const auto release = [](void*, void* owner) { delete static_cast<std::shared_ptr<const void>*>(owner); };
  return {const_cast<std::byte*>(bytes.view.data()), bytes.view.size(), release,
          new std::shared_ptr<const void>(bytes.owner)};
}

// Repeats a call that fails with EINTR, because a model's timers and profilers interrupt system calls.
template <class Call>
auto uninterrupted(Call call) {
  while (true) {
    try {
      return call();
    } catch (const zmq::error_t& error) {
      if (error.num() != EINTR) {
        throw;
      }
    }
  }
}

}  // namespace

// ZeroMQ starts libpgm with the first context and shuts it down with the last, and neither is safe beside
// another thread that does the same. So one context, which has no threads, is never ended.
zmq::context_t new_context() {
  [[maybe_unused]] static const void* const lasting = zmq_ctx_new();
  return {};
}

void configure(zmq::socket_t& socket) {
  socket.set(zmq::sockopt::sndhwm, 0);
  socket.set(zmq::sockopt::linger, 0);
  socket.set(zmq::sockopt::maxmsgsize, static_cast<std::int64_t>(limits::frame_bytes + curve_overhead));
}

void send_packet(zmq::socket_t& socket, const Packet& packet) {
  for (const Bytes& bytes : packet) {
    zmq::message_t frame = frame_of(bytes);
    const auto more = &bytes == &packet.back() ? zmq::send_flags::none : zmq::send_flags::sndmore;
    const auto sent = uninterrupted([&] { return socket.send(frame, more | zmq::send_flags::dontwait); });
    if (!sent) {
      return;  // lost like any other packet: the link sends it again
    }
  }
}

std::optional<Packet> receive_packet(zmq::socket_t& socket, std::string* user_id) {
  Packet packet;
  for (bool more = true; more;) {
    const auto frame = std::make_shared<zmq::message_t>();
    const auto received = uninterrupted([&] { return socket.recv(*frame, zmq::recv_flags::dontwait); });
    if (!received) {
      return std::nullopt;
    }
    more = frame->more();
    if (!more && user_id != nullptr) {
      const char* const id = zmq_msg_gets(frame->handle(), "User-Id");
      *user_id = id != nullptr ? id : "";
    }
    packet.push_back({.view = {frame->data<std::byte>(), frame->size()}, .owner = frame});
  }
  return packet;
}

void await(std::span<zmq::pollitem_t> items, std::chrono::milliseconds timeout) {
  const long milliseconds = std::max<long>(0, timeout.count());
  const int ready = zmq_poll(items.data(), static_cast<int>(items.size()), milliseconds);
  if (ready < 0 && errno != EINTR) {
    throw zmq::error_t();
  }
}

void require_curve() {
  if (zmq_has("curve") == 0) {
    fail(ErrorCode::unsupported,
         "this ZeroMQ was built without CURVE, so it cannot encrypt; use one that was "
         "built with libsodium, or give the server --encrypt=false if the network is trusted");
  }
}

WakeupEvent::WakeupEvent() : descriptor_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (descriptor_ < 0) {
    fail(ErrorCode::connection, "cannot make an event descriptor: ", system_reason(errno));
  }
}

WakeupEvent::~WakeupEvent() {
  close(descriptor_);
}

void WakeupEvent::notify() const {
  eventfd_write(descriptor_, 1);
}

void WakeupEvent::clear() const {
  eventfd_t wakeups = 0;
  eventfd_read(descriptor_, &wakeups);
}

ServerConnection::ServerConnection(zmq::context_t& context, const Contact& contact, std::uint32_t aggregator,
                                   bool local, std::chrono::milliseconds timeout, Instant now)
    : context_(&context),
      address_(contact.aggregators.at(aggregator)),
      aggregator_(aggregator),
      endpoint_(local ? address_.ipc : address_.tcp),
      secret_(contact.secret),
      encrypted_(contact.encrypted && !local),
      handshake_(contact.secret, aggregator),
      timeout_(timeout),
      interval_(polling_interval(std::min(timeout, contact.timeout))),
      last_heard_(now),
      opened_at_(now),
      last_polled_(now) {
  open_socket();
}

// The handshake names the link, so the aggregator continues it on the new socket.
void ServerConnection::open_socket() {
  try {
    socket_ = zmq::socket_t(*context_, zmq::socket_type::dealer);
    configure(socket_);
    socket_.set(zmq::sockopt::rcvhwm, 0);
    if (encrypted_) {
      require_curve();
      const KeyPair keys = KeyPair::of_clients(secret_);
      socket_.set(zmq::sockopt::curve_serverkey, KeyPair::of_server(secret_).public_key);
      socket_.set(zmq::sockopt::curve_publickey, keys.public_key);
      socket_.set(zmq::sockopt::curve_secretkey, keys.private_key);
    }
    socket_.connect(endpoint_);
    send_packet(socket_, handshake_.begin());
  } catch (const zmq::error_t& error) {
    fail(ErrorCode::connection, "cannot connect to ", name(), ": ", error.what());
  }
}

std::string ServerConnection::name() const {
  return concat("aggregator ", aggregator_, " on ", address_.host, " (", endpoint_, ")");
}

void ServerConnection::continue_handshake(const Packet& packet, Instant now) {
  const std::optional<Packet> answer = handshake_.answer(packet);
  if (!answer) {
    return;
  }
  send_packet(socket_, *answer);
  if (handshake_.is_complete()) {
    last_heard_ = now;
  } else {
    link_.ping();  // the connection is new, and the answer will show what was lost with the old one
  }
}

void ServerConnection::flush() {
  if (!handshake_.is_complete()) {
    return;
  }
  for (const Packet& packet : link_.take_packets()) {
    send_packet(socket_, packet);
  }
}

ReliableLink::Arrival ServerConnection::receive(Instant now) {
  ReliableLink::Arrival all;
  while (!link_error_) {
    auto packet = receive_packet(socket_);
    if (!packet) {
      return all;
    }
    if (!handshake_.is_marked(*packet)) {
      continue_handshake(*packet, now);
      continue;
    }
    packet->erase(packet->begin());
    last_heard_ = now;
    try {
      ReliableLink::Arrival arrival = link_.receive(decode_packet(std::move(*packet)));
      std::ranges::move(arrival.messages, std::back_inserter(all.messages));
      std::ranges::move(arrival.delivered, std::back_inserter(all.delivered));
    } catch (const Error& error) {
      link_error_ = error;
    }
  }
  if (all.messages.empty() && all.delivered.empty()) {
    throw Error(*link_error_);
  }
  return all;
}

void ServerConnection::poll(Instant now, bool watched) {
  if (link_error_) {
    throw Error(*link_error_);
  }
  // Time in which this process itself was not running does not count as the aggregator's silence.
  last_heard_ =
      std::min(now, last_heard_ + std::max<Instant::duration>(now - last_polled_ - 2 * interval_, 0s));
  last_polled_ = now;
  if (!watched) {
    link_.confirm();
  }
  if (!watched && settled()) {
    last_heard_ = now;
    return;
  }
  const auto silence = now - last_heard_;
  if (silence > 2 * interval_ && has_ended(address_.machine, address_.pid)) {
    fail(ErrorCode::connection, "the server is gone: ", name(), " has ended");
  }
  if (silence > timeout_) {
    fail(ErrorCode::connection, "the server is gone: ", name(), " has not answered for ",
         std::chrono::duration<double>(timeout_).count(), " s");
  }
  // A connection can break without either end being told, so a long silence leads to a reconnect.
  if (std::min(silence, now - opened_at_) > timeout_ / 3) {
    open_socket();
    opened_at_ = now;
  } else if (!handshake_.is_complete()) {
    send_packet(socket_, handshake_.opening());
  }
  link_.ping();
}

void ServerConnection::linger(std::chrono::milliseconds time) {
  socket_.set(zmq::sockopt::linger, static_cast<int>(time.count()));
}

}  // namespace millrace::proto
