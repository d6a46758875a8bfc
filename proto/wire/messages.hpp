// A message with its payload, and the parts of messages that have behaviour. messages.proto explains them.
#pragma once

#include <chrono>
#include <memory>
#include <span>
#include <vector>

#include "proto/wire/calls.hpp"
#include "proto/wire/messages.pb.h"

namespace millrace::proto {

constexpr std::uint32_t protocol_version = 7;

using Instant = std::chrono::steady_clock::time_point;

// A view of bytes that are sent without a copy. If `owner` is null, the bytes must outlive the socket.
struct Bytes {
  std::span<const std::byte> view;
  std::shared_ptr<const void> owner;

  static Bytes of(std::string text) {
    const auto held = std::make_shared<const std::string>(std::move(text));
    return {.view = std::as_bytes(std::span(*held)), .owner = held};
  }
  std::string_view text() const { return {reinterpret_cast<const char*>(view.data()), view.size()}; }
};

struct Message {
  JobId job{};
  wire::Body body;
  Bytes payload;
  std::optional<std::uint32_t> home;  // the aggregator that a Join is from, or that an answer is for
};

// The ids of an aggregator's local jobs follow this one. Those of the shared jobs follow 0.
constexpr JobId first_local_id(std::uint32_t aggregator) {
  return JobId{(aggregator + std::uint64_t{1}) << 32U};
}

constexpr bool is_local(JobId job) {
  return job >= first_local_id(0);
}

struct Position {
  std::uint64_t call = 0;
  std::uint32_t round = 0;

  auto operator<=>(const Position&) const = default;

  Position next(std::uint32_t rounds) const {
    return round + 1 < rounds ? Position{.call = call, .round = round + 1}
                              : Position{.call = call + 1, .round = 0};
  }
};

struct Progress {
  Position ready;
  Position retired;
  std::uint64_t steps = 0;
  bool frozen = false;
  std::uint64_t acceptable = 0;

  bool operator==(const Progress&) const = default;
};

// The most that one aggregator owns in one round of a decomposition. `rearranger` is its own, or else the
// server's.
inline std::uint64_t round_elements(const wire::JobLimits& job_limits, Rearranger rearranger) {
  return rearranger == Rearranger::subset
             ? job_limits.round_elements()
             : std::max(job_limits.round_elements(), job_limits.unrelayed_round_elements());
}

Progress least_of(const Progress& one, const Progress& other);

// One segment of one round of a transfer.
struct Piece {
  Position position;
  std::uint64_t fingerprint = 0;
  std::uint32_t segment = 0;
  std::uint32_t bytes = 0;
  std::uint64_t offset = 0;
};

constexpr int numbers_per_piece = 6;

void add_piece(wire::Parcel& parcel, const Piece& piece);
std::vector<Piece> pieces_of(const wire::Parcel& parcel);

Message hello_of(wire::Hello::Role role, std::uint32_t rank = 0, JobId job = {});
Message fault_of(JobId job, const Error& error);

}  // namespace millrace::proto

namespace millrace::wire {

void to_wire(proto::Position in, Position* out);
void to_wire(const proto::Progress& in, Progress* out);
proto::Position from_wire(const Position& in);
proto::Progress from_wire(const Progress& in);

}  // namespace millrace::wire
