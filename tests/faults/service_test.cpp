// A standing server: how it stops, whom it admits, and where it writes.
#include <csignal>
#include <future>
#include <nlohmann/json.hpp>

#include "proto/base/limits.hpp"
#include "proto/net/sockets.hpp"
#include "server/admin.hpp"
#include "tests/faults/relay.hpp"
#include "tests/integration/harness/judge.hpp"
#include "tests/unit/messages.hpp"

namespace millrace::test {
namespace {

using namespace std::chrono_literals;
namespace fs = std::filesystem;

constexpr std::int64_t few_cells = 3000;

class Service : public InScratch {
 protected:
  // A job is under way during `event`, and must not notice.
  void expect_unnoticed(const Server& server, const std::function<void()>& event) {
    run_job(server, {.ranks = 2, .options = {.transport = Transport::tcp}}, [&](Connection& io) {
      History history(io, path, {}, few_cells);
      history.write(0);
      history.file.check();
      if (io.rank() == 0) {
        event();
      }
      history.write(1);
    });
    EXPECT_TRUE(holds_history(path, few_cells, 2));
  }

  static void expect_refusal_of_new_jobs(const Server& server) {
    Failure refusal;
    wait_until("a job is refused", [&] {
      refusal = attempt(server, {.ranks = 1}, [](Connection&) {})[0];
      return refusal.has_value();
    });
    EXPECT_TRUE(is_error(refusal, ErrorCode::connection, {"the server is stopping"}));
  }

  Path contact_with(const Server& server, const std::string& key, const nlohmann::json& value) const {
    auto contact = nlohmann::json::parse(contents(server.contact()));
    contact.at(key) = value;
    write_file(scratch / "altered.json", contact.dump());
    return scratch / "altered.json";
  }

  void expect_wrong_secret_refused(const Server& server) {
    const Path contact = contact_with(server, "secret", std::string(40, '1'));
    for (const Transport transport : {Transport::ipc, Transport::tcp}) {
      const auto join = [&] {
        connect({.job = fresh_job_id(), .contact = contact, .transport = transport, .timeout = 400ms});
      };
      EXPECT_TRUE(throws(join, ErrorCode::connection, {"altered.json", "another secret"}));
    }
    EXPECT_TRUE(failure_of([&] { server::request_stop(contact, 0ms, 200ms); }));
  }

  // What an observer of the network sees while an attribute is written.
  std::string traffic_with(const Server& server, const std::string& attribute) {
    const Relay relay(server);
    run_job(server, {.ranks = 2, .options = {.contact = relay.contact(), .transport = Transport::tcp}},
            [&](Connection& io) {
              History history(io, path, {}, few_cells);
              history.file.set_attribute("note", attribute);
              history.write(0);
              EXPECT_TRUE(same(history.read(0), values_at(history.indices)));
            });
    EXPECT_EQ(Netcdf(path).attribute("", "note").text(), attribute);
    return relay.first_traffic();
  }
};

proto::Contact contact_of(const Server& server) {
  return proto::contact_from_json(contents(server.contact()));
}

// Sends one frame, with the server's secret, and gives the reason for which the server ends the link.
std::string refusal_of(const Server& server, const std::string& frame) {
  const proto::Contact contact = contact_of(server);
  zmq::context_t context;
  zmq::socket_t socket(context, zmq::socket_type::dealer);
  proto::configure(socket);
  socket.connect(contact.aggregators[0].tcp);
  const auto ask = [&](const proto::Packet& packet) {
    proto::send_packet(socket, packet);
    std::optional<proto::Packet> answer;
    wait_until("the server answers", [&] { return (answer = proto::receive_packet(socket)).has_value(); });
    return answer.value();
  };
  proto::ClientHandshake handshake(contact.secret, 0);
  proto::send_packet(socket, handshake.answer(ask(handshake.begin())).value());
  const proto::Packet answer = ask({proto::Bytes::of(frame)});
  return proto::decode_packet({answer.begin() + 1, answer.end()}).header.refusal();
}

TEST_F(Service, StopLetsARunningJobFinishAndRefusesNewOnes) {
  Server server(2);
  std::optional<Process> stop;
  expect_unnoticed(server, [&] {
    stop.emplace(Command{MILLRACE_COMMAND, "stop", "--contact", server.contact()});
    expect_refusal_of_new_jobs(server);
    EXPECT_TRUE(stop->running());
  });
  EXPECT_EQ(stop->wait(), 0) << stop->output();
  EXPECT_FALSE(exists(server.contact()));
  EXPECT_EQ(server.wait(), 0) << server.log();
}

TEST_F(Service, StopReportsAServerThatDiesMeanwhile) {
  for (const int victim : {0, 1}) {
    Server server(2);
    const auto running = connect({.job = "running", .contact = server.contact()});
    Process stop({MILLRACE_COMMAND, "stop", "--contact", server.contact(), "--grace", "1h"});
    expect_refusal_of_new_jobs(server);
    kill(server.pid(victim), SIGKILL);
    EXPECT_NE(stop.wait(), 0);
    EXPECT_TRUE(says(stop.output(), {"the server is gone"}));
    EXPECT_NE(server.wait(), 0);
  }
}

TEST_F(Service, StopDoesNotWaitForTheNextServerAtThatPath) {
  Server server(1);
  copy_file(server.contact(), scratch / "contact.json");
  auto running = connect({.job = "running", .contact = server.contact()});
  Process stop({MILLRACE_COMMAND, "stop", "--contact", scratch / "contact.json", "--grace", "1h"});
  expect_refusal_of_new_jobs(server);
  proto::write_contact(scratch / "contact.json", contact_of(shared_server(2)));
  running.finish();
  EXPECT_EQ(stop.wait(), 0) << stop.output();
  EXPECT_EQ(server.wait(), 0) << server.log();
}

TEST_F(Service, SigtermToAnyAggregatorDoesTheSame) {
  Server server(2, {"--grace", "1min"});
  expect_unnoticed(server, [&] {
    kill(server.pid(1), SIGTERM);
    expect_refusal_of_new_jobs(server);
  });
  EXPECT_EQ(server.wait(), 0) << server.log();
  EXPECT_FALSE(exists(server.contact()));
}

TEST_F(Service, AJobThatOutlastsTheGraceKeepsItsUnsyncedRecords) {
  Server server(2, {"--grace", "100ms"});
  const auto failures = attempt(server, {.ranks = 2}, [&](Connection& io) {
    History history(io, path, {.format = Format::netcdf4}, few_cells);
    history.write_records(0, 3);
    history.file.check();
    if (io.rank() == 0) {
      kill(server.pid(0), SIGTERM);
      kill(server.pid(1), SIGTERM);
      EXPECT_NE(server.wait(), 0);
    }
    history.file.close();
  });
  EXPECT_TRUE(all_fail(failures, ErrorCode::connection, {"the server was stopped"}));
  EXPECT_FALSE(exists(path));
  EXPECT_TRUE(holds_history(partial, few_cells, 3));
}

TEST_F(Service, OnlyItsOwnerCanReachIt) {
  const Server& server = shared_server(2);
  EXPECT_EQ(fs::status(server.contact()).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  for (const proto::Address& address : contact_of(server).aggregators) {
    const Path socket = address.ipc.substr(address.ipc.find("//") + 2);
    EXPECT_EQ(fs::status(socket.parent_path()).permissions(), fs::perms::owner_all);
    EXPECT_TRUE(address.tcp.starts_with("tcp://127.0.0.1:")) << address.tcp;
  }
  expect_unnoticed(server, [&] { expect_wrong_secret_refused(server); });
  expect_unnoticed(server, [] {});
}

TEST_F(Service, EncryptionHidesWhatIsOtherwiseInTheClear) {
  const std::string note = "a forecast under embargo";
  EXPECT_NE(traffic_with(shared_server(2), note).find(note), std::string::npos);

  Server server(2, {"--encrypt"});
  expect_wrong_secret_refused(server);
  const auto unencrypted = [&] {
    connect({.job = "plain",
             .contact = contact_with(server, "encrypted", false),
             .transport = Transport::tcp,
             .timeout = 400ms});
  };
  EXPECT_TRUE(throws(unencrypted, ErrorCode::connection));
  const std::string traffic = traffic_with(server, note);
  EXPECT_GT(traffic.size(), few_cells * sizeof(float));
  EXPECT_EQ(traffic.find(note), std::string::npos);
  EXPECT_EQ(traffic.find(contact_of(server).secret), std::string::npos);
  EXPECT_EQ(server.stop(), 0) << server.log();
}

TEST_F(Service, AnotherVersionIsNamedAndEndsThatConnectionOnly) {
  const Server& server = shared_server(2);
  expect_unnoticed(server, [&] {
    const auto join = [&] { connect({.job = "newer", .contact = contact_with(server, "protocol", 99)}); };
    EXPECT_TRUE(throws(join, ErrorCode::connection, {"version 99", "altered.json"}));
    const std::string version_99{0x08, 99};
    EXPECT_TRUE(says(refusal_of(server, version_99), {"version 99", "one Millrace release"}));
  });
}

TEST_F(Service, AMalformedMessageEndsThatConnectionOnly) {
  const Server& server = shared_server(2);
  wire::Envelope first;
  first.set_number(1);
  first.set_sent(1);
  const std::string header = proto::encode_header(first);
  const std::string hello = encode(proto::hello_of(wire::Hello::HOME));
  const auto join = [](std::uint32_t size) { return encode(join_message("job", 0, size)); };
  expect_unnoticed(server, [&] {
    EXPECT_TRUE(says(refusal_of(server, std::string(100, '\xff')), {"malformed"}));
    EXPECT_TRUE(says(refusal_of(server, header + hello.substr(0, hello.size() - 1)), {"malformed"}));
    EXPECT_TRUE(says(refusal_of(server, header + join(1)), {"greeting"}));
    EXPECT_TRUE(says(refusal_of(server, header + hello + join(proto::limits::ranks + 1)), {"limits"}));
  });
}

TEST_F(Service, ARankThatBreaksTheProtocolFailsItsOwnJobOnly) {
  const Server& server = shared_server(2);
  expect_unnoticed(server, [&] {
    const std::string name = fresh_job_id();
    auto io = connect({.job = name, .size = 2, .contact = server.contact()});

    zmq::context_t context;
    proto::ServerConnection line(context, contact_of(server), 1, false, patience,
                                 std::chrono::steady_clock::now());
    line.send(proto::hello_of(wire::Hello::HOME, 1));
    line.send(join_message(name, 1, 2));
    wait_until("the rank has a seat", [&] {
      bool seated = false;
      for (const proto::Message& message : line.receive(std::chrono::steady_clock::now()).messages) {
        if (message.body.has_registration()) {
          proto::Message exit{.job = message.job};
          exit.body.set_exit(true);
          line.send(exit);
          seated = true;
        }
      }
      line.flush();
      return seated;
    });
    EXPECT_TRUE(throws([&] { io.finish(); }, ErrorCode::connection, {"rank 1 broke the protocol"}));
  });
}

TEST_F(Service, ConnectionsAreRefusedBeforeDescriptorsRunOut) {
  Server server(1, {"--jobs", "200"}, {"prlimit", "--nofile=160"});
  expect_unnoticed(server, [&] {
    std::vector<Connection> jobs;
    const auto crowd = [&] {
      while (jobs.size() < 100) {
        jobs.push_back(connect({.job = fresh_job_id(), .contact = server.contact()}));
      }
    };
    EXPECT_TRUE(throws(crowd, ErrorCode::connection, {"limit of connections", "ulimit"}));
    EXPECT_GT(jobs.size(), 30U);
  });
  expect_unnoticed(server, [] {});
  EXPECT_EQ(server.stop(), 0) << server.log();
}

TEST_F(Service, ARootConfinesPathsHoweverTheyAreSpelled) {
  const Path root = scratch / "root";
  const Path outside = scratch / "root-and-more";
  create_directories(root / "deep");
  create_directory(outside);
  run_job(shared_server(2), {.ranks = 1},
          [&](Connection& io) { History(io, outside / "old.nc", {}, few_cells).write(0); });
  create_directory_symlink(outside, root / "door");
  create_symlink(outside / "old.nc", root / "old.nc");
  create_symlink(outside / "new.nc", root / "new.nc");
  create_symlink(outside / "old.nc", root / "in.nc.partial");
  create_symlink("deep/../in.nc", root / "alias.nc");
  create_symlink("loop.nc", root / "loop.nc");

  run_job(Server(2, {"--root", root}), {.ranks = 2}, [&](Connection& io) {
    for (const Path& directory : {outside, root, root / "door", root / "deep/../../root-and-more"}) {
      const Patterns confined{"is outside", root};
      EXPECT_TRUE(throws([&] { io.create(directory / "new.nc").close(); }, ErrorCode::denied, confined));
      EXPECT_TRUE(throws([&] { io.create(directory / "old.nc").close(); }, ErrorCode::denied, confined));
      EXPECT_TRUE(throws([&] { io.open(directory / "old.nc"); }, ErrorCode::denied, confined));
    }
    EXPECT_TRUE(throws([&] { io.open(root / "loop.nc"); }, ErrorCode::invalid, {"loop.nc': Too many"}));
    History(io, root / "alias.nc", {}, 10).write(0);
  });
  EXPECT_TRUE(holds_history(root / "in.nc", 10, 1));
  EXPECT_TRUE(holds_history(outside / "old.nc", few_cells, 1));
  EXPECT_EQ(std::distance(fs::directory_iterator(outside), {}), 1);
}

// HDF5 has several ways for a dataset to lie in another file.
TEST_F(Service, ARootAlsoConfinesWhatAFilePointsTo) {
  create_directory(scratch / "root");
  const Outcome made = run({"/usr/bin/python3", "-c", R"(
import h5py, os, numpy as np
values = np.full(4, 7, 'i4')
values.tofile('outside.raw')
with h5py.File('outside.h5', 'w') as f:
    f['v'] = values
with h5py.File('root/in.h5', 'w') as f:
    f['own'] = values
    f['linked'] = h5py.ExternalLink(os.path.abspath('outside.h5'), 'v')
    f['soft'] = h5py.SoftLink('/linked')
    f['alias'] = h5py.SoftLink('/own')
    f.create_dataset('external', (4,), 'i4', external=[(os.path.abspath('outside.raw'), 0, 16)])
    layout = h5py.VirtualLayout((4,), 'i4')
    layout[:] = h5py.VirtualSource(os.path.abspath('outside.h5'), 'v', (4,))
    f.create_virtual_dataset('virtual', layout))"},
                           scratch.path());
  ASSERT_EQ(made.status, 0) << made.output;
  const std::string before = contents(scratch / "outside.raw") + contents(scratch / "outside.h5");
  run_job(Server(1, {"--root", scratch / "root"}), {.ranks = 1}, [&](Connection& io) {
    const auto file = io.open(scratch / "root/in.h5", {.mode = Mode::append});
    EXPECT_EQ(file.variable("alias").get<int>(), std::vector(4, 7));
    for (const char* name : {"linked", "soft", "external", "virtual"}) {
      EXPECT_TRUE(failure_of([&] { file.variable(name).get<int>(); })) << name;
      EXPECT_TRUE(failure_of([&] { file.variable(name).put(std::vector(4, 8)); })) << name;
    }
  });
  EXPECT_TRUE(contents(scratch / "outside.raw") + contents(scratch / "outside.h5") == before);
}

}  // namespace
}  // namespace millrace::test
