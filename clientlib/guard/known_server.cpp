#include "clientlib/guard/known_server.hpp"

#include <unistd.h>

#include <algorithm>

#include "proto/net/sockets.hpp"

namespace millrace::client {
namespace {

// A contact file may be left from a server on another node that has ended, and the model is only starting.
constexpr std::chrono::seconds first_answer_timeout(5);
constexpr std::chrono::seconds pause_after_silence(30);

}  // namespace

class KnownServer::Link {
 public:
  Link(const KnownServer& server, std::chrono::milliseconds timeout)
      : connection_(context_, server.contact_, server.aggregator_, server.is_local_, timeout, used_) {
    connection_.send(proto::hello_of(wire::Hello::OBSERVER));
  }

  wire::AwaitCloses await(const wire::AwaitCloses& request) {
    proto::Message question;
    *question.body.mutable_await_closes() = request;
    connection_.send(question);
    while (true) {
      connection_.flush();
      zmq::pollitem_t item = connection_.item();
      proto::await({&item, 1}, connection_.interval());
      const proto::Instant now = std::chrono::steady_clock::now();
      for (const proto::Message& message : connection_.receive(now).messages) {
        if (message.body.has_await_closes()) {
          used_ = now;
          return message.body.await_closes();
        }
      }
      if (now - used_ >= connection_.interval()) {
        used_ = now;
        connection_.poll(now, true);
      }
    }
  }

  proto::Instant::duration idle_time() const { return std::chrono::steady_clock::now() - used_; }

 private:
  proto::Instant used_ = std::chrono::steady_clock::now();
  zmq::context_t context_ = proto::new_context();
  proto::ServerConnection connection_;
};

KnownServer::KnownServer(const Settings& settings, proto::Contact contact)
    : contact_(std::move(contact)), timeout_(settings.timeout), process_(getpid()) {
  const auto near = std::ranges::find_if(contact_.aggregators, proto::is_near);
  is_local_ = settings.transport != Transport::tcp && near != contact_.aggregators.end();
  if (is_local_) {
    aggregator_ = near - contact_.aggregators.begin();
    counts_ = proto::map_close_counts(*near);
  } else {
    aggregator_ = proto::hash_of_bytes(proto::this_machine()) % contact_.aggregators.size();
  }
}

KnownServer::~KnownServer() {
  delete idle_link_.load();
}

// The server forgets a link that has been silent for long, so such a one is not used again.
wire::AwaitCloses KnownServer::await(const wire::AwaitCloses& request) try {
  const bool is_child = getpid() != process_;
  std::unique_ptr<Link> link(is_child ? nullptr : idle_link_.exchange(nullptr));
  const bool is_first = !has_answered_ && !is_local_;
  if (!link || link->idle_time() > contact_.timeout) {
    link = std::make_unique<Link>(
        *this, is_first ? std::min<std::chrono::milliseconds>(timeout_, first_answer_timeout) : timeout_);
  }
  wire::AwaitCloses answer = link->await(request);
  has_answered_ = true;
  lost_at_ = proto::Instant();
  if (!is_child && !is_first) {
    link.reset(idle_link_.exchange(link.release()));
  }
  return answer;
} catch (const Error&) {
  lost_at_ = std::chrono::steady_clock::now();
  throw;
}

// A server that stops removes its contact file.
bool KnownServer::has_died(const std::filesystem::path& contact_file) const {
  return counts_ != nullptr ? !counts_->ended
                            : has_answered_ && proto::read_contact(contact_file) == contact_;
}

bool KnownServer::was_just_silent() const {
  return is_lost() && std::chrono::steady_clock::now() - lost_at_.load() < pause_after_silence;
}

}  // namespace millrace::client
