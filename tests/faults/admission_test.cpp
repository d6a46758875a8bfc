// What a recording of a connection reveals, and what it is good for.
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "proto/base/limits.hpp"
#include "proto/net/secret.hpp"
#include "server/transport/listener.hpp"
#include "tests/faults/relay.hpp"
#include "tests/integration/harness/judge.hpp"

namespace millrace::test {
namespace {

using namespace std::chrono_literals;

// Spells `bytes` with a digit for every `bits` bits, leaving out an incomplete last digit.
std::string in_digits(const std::string& bytes, unsigned bits, std::string_view digits) {
  std::string text;
  unsigned pending = 0;
  unsigned count = 0;
  for (const unsigned char byte : bytes) {
    pending = pending << 8U | byte;
    for (count += 8; count >= bits; count -= bits) {
      text += digits[pending >> (count - bits) & ((1U << bits) - 1)];
    }
  }
  return text;
}

// Every run of 9 bytes of the secret, as text or decoded: plain, in hexadecimal and in Base64.
std::vector<std::string> traces_of(const std::string& secret) {
  std::string decoded(secret.size() / 5 * 4, '\0');
  zmq_z85_decode(reinterpret_cast<std::uint8_t*>(decoded.data()), secret.c_str());
  std::vector<std::string> traces;
  for (const std::string& form : {secret, decoded}) {
    for (std::size_t at = 0; at + 9 <= form.size(); ++at) {
      const std::string part = form.substr(at, 9);
      traces.insert(traces.end(),
                    {part, in_digits(part, 4, "0123456789abcdef"), in_digits(part, 4, "0123456789ABCDEF"),
                     in_digits(part, 6, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/")});
    }
  }
  return traces;
}

// One direction of a connection, in ZeroMQ's framing: a greeting, the commands of its own handshake, and
// packets.
struct Transcript {
  explicit Transcript(const std::string& bytes) {
    proto::Packet packet;
    for (std::size_t at = 64; at + 2 <= bytes.size();) {
      const unsigned flags = static_cast<unsigned char>(bytes[at]);
      const std::size_t body = at + ((flags & 2U) != 0 ? 9 : 2);
      std::size_t size = 0;
      for (const unsigned char byte : bytes.substr(at + 1, body - at - 1)) {
        size = size << 8U | byte;
      }
      at = body + size;
      if (at > bytes.size()) {
        return;
      }
      if (first_command_end == 0) {
        first_command_end = at;
      } else if ((flags & 4U) == 0) {
        packet.push_back(proto::Bytes::of(bytes.substr(body, size)));
      }
      if (!packet.empty() && (flags & 1U) == 0) {
        packets.push_back(std::exchange(packet, {}));
      }
    }
  }

  std::size_t first_command_end = 0;
  std::vector<proto::Packet> packets;
};

// Sends a client's recorded bytes to the test's own server again. Returns the packets that come back, until
// there is one for each that was sent or the server hangs up.
std::vector<proto::Packet> replay(const std::string& recording, const proto::Address& to) {
  const int connection = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const sockaddr_in address{.sin_family = AF_INET,
                            .sin_port = htons(std::stoi(to.tcp.substr(to.tcp.rfind(':') + 1))),
                            .sin_addr = {htonl(INADDR_LOOPBACK)}};
  EXPECT_EQ(::connect(connection, reinterpret_cast<const sockaddr*>(&address), sizeof(address)), 0);
  std::string answer;
  const auto exchange = [&](const std::string& bytes, const std::function<bool(const Transcript&)>& enough) {
    send(connection, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    wait_until("the server answers or hangs up", [&] {
      std::array<char, 16384> buffer{};
      const ssize_t count = recv(connection, buffer.data(), buffer.size(), MSG_DONTWAIT);
      const bool hung_up = count == 0 || (count < 0 && errno != EAGAIN);
      answer.append(buffer.data(), std::max<ssize_t>(count, 0));
      return hung_up || enough(Transcript(answer));
    });
  };
  const Transcript sent(recording);
  exchange(recording.substr(0, sent.first_command_end),
           [](const Transcript& got) { return got.first_command_end > 0; });
  EXPECT_GT(Transcript(answer).first_command_end, 0U) << "the replay was not understood at all";
  exchange(recording.substr(sent.first_command_end),
           [&](const Transcript& got) { return got.packets.size() >= sent.packets.size(); });
  close(connection);
  return Transcript(answer).packets;
}

class Admission : public InScratch {
 protected:
  static constexpr std::int64_t cells = 3000;

  static proto::Contact contact_at(const Path& file) { return proto::contact_from_json(contents(file)); }

  // Replays a rank's connection to both aggregators, while the rank runs and after it has left.
  void expect_useless_recording(const Server& server, bool encrypted) {
    const proto::Contact contact = contact_at(server.contact());
    const Relay relay(server);
    const auto expect_refused_replays = [&] {
      for (const proto::Address& aggregator : contact.aggregators) {
        const std::vector<proto::Packet> answers = replay(relay.first_client_traffic(), aggregator);
        EXPECT_TRUE(encrypted ? answers.empty() : answers.size() > 2) << answers.size();
        EXPECT_TRUE(std::ranges::all_of(
            answers, [](const auto& each) { return proto::handshake_in(each).has_value(); }));
      }
    };
    const std::uint64_t jobs = server.status("jobs_admitted").front();
    run_job(server, {.options = {.contact = relay.contact(), .transport = Transport::tcp}},
            [&](Connection& io) {
              History history(io, path, {}, cells);
              history.write(0);
              history.file.check();
              expect_refused_replays();
              history.write(1);
            });
    expect_refused_replays();
    EXPECT_EQ(server.status("jobs_admitted").front(), jobs + 1);
    EXPECT_TRUE(holds_history(path, cells, 2));

    const std::string traffic = relay.first_traffic();
    EXPECT_EQ(traffic.find(path.filename()) == std::string::npos, encrypted);
    EXPECT_TRUE(std::ranges::none_of(traces_of(contact.secret), [&](const std::string& trace) {
      return traffic.find(trace) != std::string::npos;
    }));
  }
};

TEST_F(Admission, ARecordingHoldsNoSecretAndAdmitsNobody) {
  expect_useless_recording(shared_server(2), false);
}

TEST_F(Admission, NorDoesAnEncryptedOne) {
  expect_useless_recording(shared_server(2, {"--encrypt"}), true);
}

TEST_F(Admission, AnEncryptedConnectionThatIsCutHeals) {
  const Server& server = shared_server(2, {"--encrypt"});
  Relay relay(server);
  relay.cut_every(40001);
  run_job(server, {.options = {.contact = relay.contact(), .transport = Transport::tcp}},
          [&](Connection& io) {
            History history(io, path, {}, cells);
            for (int record = 0; record < 8; ++record) {
              history.write(record);
              history.file.check();
            }
          });
  EXPECT_GE(relay.cuts(), 1);
  EXPECT_TRUE(holds_history(path, cells, 8));
}

TEST_F(Admission, AServerThatCannotProveItselfIsToldNothing) {
  const Relay relay(shared_server(2));
  proto::Contact contact = contact_at(relay.contact());
  contact.secret = proto::new_secret();
  proto::write_contact(scratch / "other", contact);
  const auto join = [&] {
    connect(
        {.job = "embargoed", .contact = scratch / "other", .transport = Transport::tcp, .timeout = 400ms});
  };
  EXPECT_TRUE(throws(join, ErrorCode::connection, {"another secret"}));
  EXPECT_GT(relay.bytes_passed(), 0U);
  EXPECT_EQ(relay.first_traffic().find("embargoed"), std::string::npos);
}

TEST_F(Admission, ProofsHoldForOneConnectionToOneAggregator) {
  const std::string secret = proto::new_secret();
  const server::Admissions::Origin first{.routing_id = "same", .nonce = "first"};
  const server::Admissions::Origin second{.routing_id = "same", .nonce = "second"};
  const proto::Packet data{proto::Bytes::of("data")};
  server::Admissions aggregator(secret, 0);
  proto::ClientHandshake client(secret, 0);

  const proto::Packet opening = client.begin();
  EXPECT_FALSE(client.answer(server::Admissions(secret, 1).answer(first, opening).value()));
  EXPECT_FALSE(client.is_complete());
  const proto::Packet challenge = aggregator.answer(first, opening).value();
  const proto::Packet response = client.answer(challenge).value();
  EXPECT_EQ(proto::handshake_in(aggregator.answer(second, response).value()).value().step(),
            wire::Handshake::UNADMITTED);
  EXPECT_EQ(aggregator.link_of(first, data), nullptr);
  EXPECT_FALSE(aggregator.answer(first, response));
  EXPECT_EQ(aggregator.link_of(second, data), nullptr);
  ASSERT_NE(aggregator.link_of(first, data), nullptr);
  const std::string link = *aggregator.link_of(first, data);
  EXPECT_TRUE(client.is_marked({proto::Bytes::of(aggregator.route_of(link)->mark)}));

  // Whoever listens at the address next must prove itself anew, and the old challenge does not do that.
  EXPECT_FALSE(client.is_marked(data));
  EXPECT_TRUE(client.answer(data));
  EXPECT_FALSE(client.answer(challenge));
  EXPECT_FALSE(client.is_complete());

  for (const bool in_use : {false, true, false}) {
    EXPECT_NE(aggregator.link_of(first, data), nullptr);
    aggregator.forget_unless([&](const std::string&) { return in_use; });
  }
  EXPECT_EQ(aggregator.link_of(first, data), nullptr);
  EXPECT_EQ(aggregator.route_of(link), nullptr);
}

TEST_F(Admission, TheLargestFrameFitsThroughEncryption) {
  const std::string secret = proto::new_secret();
  zmq::context_t context;
  server::Listener listener(context, {.interface = "lo", .secret = secret, .encrypt = true});
  const proto::Contact contact{
      .secret = secret, .encrypted = true, .timeout = patience, .aggregators = {listener.address()}};
  proto::ServerConnection connection(context, contact, 0, false, patience, std::chrono::steady_clock::now());
  const proto::Bytes payload = proto::Bytes::of(std::string(proto::limits::frame_bytes, 'x'));
  proto::Message status{.payload = payload};
  status.body.set_status(true);
  connection.send(status);
  wait_until("the frame arrives", [&] {
    listener.answer_authentication();
    connection.receive(std::chrono::steady_clock::now());
    connection.flush();
    const auto arrival = listener.receive();
    return arrival && !arrival->link.empty() && arrival->packet.back().text() == payload.text();
  });
}

TEST_F(Admission, TheErrorForADamagedContactFileDoesNotQuoteTheSecret) {
  const std::string secret(proto::secret_characters, 's');
  write_file(scratch / "cut", R"({"secret": ")" + secret);
  const Failure failure = failure_of([&] { connect({.job = "job", .contact = scratch / "cut"}); });
  ASSERT_TRUE(is_error(failure, ErrorCode::connection, {"not written by a Millrace server"}));
  EXPECT_EQ(std::string(failure->what()).find(secret), std::string::npos);
}

}  // namespace
}  // namespace millrace::test
