#include "server/network_loop.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <fstream>

#include "proto/base/errors.hpp"
#include "server/system/log.hpp"

namespace millrace::server {
namespace {

using namespace proto;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// How long an ending server waits for its last messages to be acknowledged.
constexpr std::chrono::milliseconds final_delivery_time = 1s;

// ZeroMQ aborts when it cannot accept a local connection. So ranks get half of the descriptors, and the rest
// is for files, MPI, and connections that have not been answered yet.
std::uint64_t descriptors_for_ranks() {
  rlimit files{.rlim_cur = RLIM_INFINITY, .rlim_max = RLIM_INFINITY};
  getrlimit(RLIMIT_NOFILE, &files);
  return files.rlim_cur / 2;
}

// The main thread carries out the steps. The kernel's count includes what PnetCDF and HDF5 read and write.
std::uint64_t bytes_moved_by_main_thread() {
  std::ifstream counts(concat("/proc/self/task/", getpid(), "/io"));
  std::string label;
  std::uint64_t read = 0;
  std::uint64_t written = 0;
  counts >> label >> read >> label >> written;
  return read + written;
}

}  // namespace

NetworkLoop::NetworkLoop(const Parts& parts)
    : parts_(parts),
      most_ranks_(descriptors_for_ranks()),
      mapper_(parts.arena),
      aggregator_({.settings = parts.settings,
                   .index = parts.index,
                   .aggregators = static_cast<std::uint32_t>(parts.contact.aggregators.size()),
                   .arena = parts.arena,
                   .close_counts = parts.close_counts,
                   .job_history = job_history_,
                   .host = *this},
                  started_) {
  if (parts.index != 0) {
    const Address& own = parts.listener.address();
    const std::uint32_t parent = parent_of(parts.index, usual_fan_out);
    uplink_.emplace(parts.context, parts.contact, parent, is_near(parts.contact.aggregators[parent]),
                    parts.settings.timeout, started_);
    Message hello = hello_of(wire::Hello::AGGREGATOR, parts.index);
    hello.body.mutable_hello()->set_machine(own.machine);
    hello.body.mutable_hello()->set_pid(own.pid);
    uplink_->send(hello);
    uplink_->flush();
  }
}

void NetworkLoop::run() {
  try {
    while (!aggregator_.is_over()) {
      run_once();
    }
  } catch (const std::exception& error) {
    aggregator_.fail({ErrorCode::connection, reason_of(error)});
  }
  end();
  if (const std::optional<Error>& failure = aggregator_.failure()) {
    throw Error(*failure);
  }
}

void NetworkLoop::run_once() {
  std::array items{parts_.steps.wakeup().item(), parts_.listener.authentication_item(),
                   parts_.listener.item(), uplink_ ? uplink_->item() : zmq::pollitem_t{}};
  const auto interval = polling_interval(parts_.settings.timeout);
  await(std::span(items).first(uplink_ ? 4 : 3), interval);
  const Instant now = Clock::now();
  aggregator_.set_time(now);
  if (items[0].revents != 0) {
    parts_.steps.wakeup().clear();
  }
  if (items[1].revents != 0) {
    parts_.listener.answer_authentication();
  }
  for (StepResult& result : parts_.steps.take_results()) {
    aggregator_.finish_step(std::move(result));
  }
  if (uplink_ && items[3].revents != 0) {
    for (Message& message : uplink_->receive(now).messages) {
      aggregator_.from_parent(std::move(message));
    }
  }
  if (items[2].revents != 0) {
    receive();
    mapper_.unmap_idle();
  }
  const bool stop_requested = parts_.stop_requested.exchange(false);
  if (stop_requested) {
    aggregator_.stop(parts_.settings.grace);
  }
  if (now - polled_ >= interval && !aggregator_.is_over()) {
    poll(now);
  }
  aggregator_.act();
  if (uplink_) {
    uplink_->flush();
  }
}

// Takes about a mebibyte of what has arrived, so that answers go out between large payloads.
void NetworkLoop::receive() {
  constexpr std::size_t bytes_per_call = 1U << 20;
  constexpr std::size_t packet_overhead = 2048;
  for (std::size_t bytes = 0; bytes < bytes_per_call; bytes += packet_overhead) {
    std::optional<Listener::Arrival> arrival = parts_.listener.receive();
    if (!arrival) {
      return;
    }
    for (const Bytes& frame : arrival->packet) {
      bytes += frame.view.size();
    }
    if (!arrival->link.empty()) {
      aggregator_.receive(arrival->link, std::move(arrival->packet));
    }
  }
}

void NetworkLoop::transmit(const std::string& identity, Packet packet) {
  parts_.listener.send(identity, std::move(packet));
}

std::optional<RunningStep> NetworkLoop::running_step() const {
  const std::optional<Instant> began = parts_.steps.busy_since();
  return began ? std::optional(RunningStep{.began = *began, .bytes_moved = bytes_moved_by_main_thread()})
               : std::nullopt;
}

void NetworkLoop::warn(const std::string& text) {
  log_warning(text);
}

void NetworkLoop::poll(Instant now) {
  polled_ = now;
  job_history_.sample(now, parts_.steps.status());
  if (uplink_) {
    uplink_->poll(now, true);
  }
  aggregator_.poll();
  if (now - pruned_ >= parts_.settings.timeout) {
    pruned_ = now;
    parts_.listener.forget_unless([this](const std::string& link) { return aggregator_.has_link(link); });
  }
}

void NetworkLoop::end() {
  aggregator_.announce_end();
  if (uplink_) {
    uplink_->flush();
    uplink_->linger(final_delivery_time);
  }
  parts_.listener.linger(final_delivery_time);
  aggregator_.answer_stop_requests();
  // A server that is stopped at once may have an aggregator that is still connecting, and must be told too.
  for (const Instant deadline = Clock::now() + final_delivery_time;
       (!aggregator_.settled() || aggregator_.awaits_child()) && Clock::now() < deadline;) {
    std::array items{parts_.listener.item(), parts_.listener.authentication_item()};
    await(items, 50ms);
    parts_.listener.answer_authentication();
    aggregator_.set_time(Clock::now());
    receive();
    aggregator_.answer_stop_requests();
  }
}

AggregatorStatus NetworkLoop::status() const {
  using Seconds = std::chrono::duration<double>;
  const Instant now = Clock::now();
  AggregatorStatus status{parts_.steps.status()};
  status.aggregator = parts_.index;
  status.host = parts_.listener.address().host;
  status.pid = parts_.listener.address().pid;
  status.uptime_s = Seconds(now - started_).count();
  status.in_step_s = std::max(0.0, Seconds(now - parts_.steps.busy_since().value_or(now)).count());
  status.network_cpu_s = thread_cpu_s();
  // getrusage() would count the launcher too: its peak survives exec.
  status.peak_rss_bytes = process_memory("VmHWM:");
  status.memory_budget_bytes = parts_.settings.memory;
  status.open_files_limit = parts_.settings.storage.open_files;
  aggregator_.fill_in(status);
  return status;
}

}  // namespace millrace::server
