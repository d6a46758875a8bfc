// The server as the guard knows it. A process learns from it of the closes that other processes have made.
#pragma once

#include <atomic>
#include <memory>

#include "clientlib/core/connection/settings.hpp"
#include "proto/net/close_counts.hpp"
#include "proto/wire/messages.hpp"

namespace millrace::client {

// It is thread-safe, and takes no lock, so that a forked child cannot find one held.
class KnownServer {
 public:
  KnownServer(const Settings& settings, proto::Contact contact);
  KnownServer(const KnownServer&) = delete;
  KnownServer& operator=(const KnownServer&) = delete;
  ~KnownServer();

  const proto::Contact& contact() const { return contact_; }

  // Null unless an aggregator on this node shares its counts. Without them, only asking tells what is
  // pending.
  const proto::CloseCounts* counts() const { return counts_; }

  // Throws if the server does not answer, and is_lost() until it does.
  wire::AwaitCloses await(const wire::AwaitCloses& request);
  bool is_lost() const { return lost_at_.load() != proto::Instant(); }
  bool has_answered() const { return has_answered_; }

  // For a server that is lost: whether it ran during this process's life, and has not stopped in good order.
  bool has_died(const std::filesystem::path& contact_file) const;

  // Whether asking again so soon would probably only take time.
  bool was_just_silent() const;

 private:
  class Link;

  proto::Contact contact_;
  std::uint32_t aggregator_ = 0;
  bool is_local_ = false;
  std::chrono::milliseconds timeout_;
  const proto::CloseCounts* counts_ = nullptr;
  int process_;                             // a link cannot be used in a child of the process that made it
  std::atomic<Link*> idle_link_ = nullptr;  // owned
  std::atomic<bool> has_answered_ = false;
  std::atomic<proto::Instant> lost_at_{};
};

}  // namespace millrace::client
