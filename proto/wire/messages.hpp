// The messages between ranks, aggregators and the sequencer on aggregator 0. Those to and from the sequencer
// pass along a tree of the aggregators. Any change to them needs a new protocol_version.
#pragma once

#include <chrono>
#include <memory>
#include <span>
#include <vector>

#include "proto/base/fields.hpp"
#include "proto/model/selection.hpp"
#include "proto/wire/calls.hpp"

namespace millrace::proto {

constexpr std::uint32_t protocol_version = 2;

using Instant = std::chrono::steady_clock::time_point;

// Bytes that travel without a copy. Without an owner they must outlive the socket.
struct Bytes {
  std::span<const std::byte> view;
  std::shared_ptr<const void> owner;

  static Bytes of(std::string text) {
    const auto held = std::make_shared<const std::string>(std::move(text));
    return {.view = std::as_bytes(std::span(*held)), .owner = held};
  }
  std::string_view text() const { return {reinterpret_cast<const char*>(view.data()), view.size()}; }
};

// The first message on every link.
struct Hello {
  enum class Role : std::uint8_t { home, data, aggregator, observer };

  Role role = Role::observer;
  std::uint32_t rank = 0;  // in the job, or among the aggregators
  std::string machine;
  std::uint32_t pid = 0;
  std::optional<std::uint32_t> staging_descriptor;  // offered for shared memory
  std::uint64_t staging_inode = 0;

  MILLRACE_FIELDS(role, rank, machine, pid, staging_descriptor, staging_inode)
};

// The answer to it.
struct HelloReply {
  bool shared = false;  // the aggregator can reach the staging buffer

  MILLRACE_FIELDS(shared)
};

// Rank -> home -> sequencer.
struct Join {
  std::string name;
  std::uint32_t rank = 0;
  std::uint32_t size = 0;
  std::uint64_t connection = 0;  // the home's number for the link
  std::uint64_t staging = 0;     // the rank's budget, in bytes

  MILLRACE_FIELDS(name, rank, size, connection, staging)
};

// The sizes that a job works with, and the server's settings that its ranks go by.
struct JobLimits {
  std::uint64_t reserved_bytes = 0;  // of each aggregator's budget, in bytes
  std::uint64_t round_elements = 1;  // the most that one aggregator owns in one round
  std::uint64_t window = 0;          // bytes of definitions and puts that a rank may have under way
  std::uint64_t root_window = 0;     // the same for rank 0
  std::uint64_t stripe_size = 0;     // 0 if the file system decides
  Rearranger rearranger = Rearranger::automatic;

  MILLRACE_FIELDS(reserved_bytes, round_elements, window, root_window, stripe_size, rearranger)
};

// Sequencer -> all aggregators, at a job's first Join.
struct Admit {
  std::string name;
  std::uint32_t size = 0;
  JobLimits job_limits;

  MILLRACE_FIELDS(name, size, job_limits)
};

// Sequencer -> home -> rank: the answer to Join.
struct Registration {
  std::uint64_t connection = 0;
  std::uint32_t rank = 0;
  JobLimits job_limits;
  std::optional<Error> refusal;

  MILLRACE_FIELDS(connection, rank, job_limits, refusal)
};

// Sequencer -> all aggregators -> ranks: every rank has joined.
struct AllJoined {
  std::uint64_t least_staging = 0;  // of any rank

  MILLRACE_FIELDS(least_staging)
};

// Rank 0 -> home -> sequencer -> all aggregators.
struct Calls {
  std::vector<Call> calls;

  MILLRACE_FIELDS(calls)
};

// Any other rank -> home.
struct Fingerprints {
  std::vector<std::uint64_t> values;

  MILLRACE_FIELDS(values)
};

// Rank -> home, ahead of the Decompose call that it belongs to.
struct MapPart {
  std::vector<Segment> segments;

  MILLRACE_FIELDS(segments)
};

// Rank -> home -> sequencer: an independent operation on a file.
struct Access {
  enum class Kind : std::uint8_t {
    put,
    get,
    forbid_publishing
  };  // a taint keeps the file from being published

  Kind kind = Kind::put;
  FileId file{};
  VariableId variable{};
  Slab slab;
  std::string values;
  std::optional<Error> reason;  // of a taint

  // The home fills these in.
  std::uint32_t rank = 0;
  std::uint32_t home = 0;
  std::uint64_t after = 0;  // the number of calls that the rank had made
  std::uint64_t bytes = 0;  // of the values, which only aggregator 0 gets

  // In a step, one Access may stand for those of many ranks. Its slab then bounds theirs.
  bool merged = false;
  std::vector<Access> parts;  // only on aggregator 0

  MILLRACE_FIELDS(kind, file, variable, slab, values, reason, rank, home, after, bytes, merged)
};

// Aggregator 0 -> home -> rank, for each Access in turn. A get's values are the payload.
struct Answer {
  std::uint32_t rank = 0;
  std::optional<Error> error;

  MILLRACE_FIELDS(rank, error)
};

// One segment of one round of a transfer.
struct Piece {
  Position position;
  std::uint64_t fingerprint = 0;
  std::uint32_t segment = 0;
  std::uint32_t bytes = 0;   // 0 in the reply to a read that failed
  std::uint64_t offset = 0;  // of the values, in the rank's staging buffer or in the payload

  MILLRACE_FIELDS(position, fingerprint, segment, bytes, offset)
};

// The pieces of a run of calls, between one rank and one aggregator.
struct Batch {
  enum class Kind : std::uint8_t {
    written,   // the values of writes
    requests,  // for the values of reads, with the room for them if it is staged
    replies,   // to those

    // These have no pieces. The rank's staging is full, so the aggregator is to copy what it has borrowed:
    crowded,  // if it has memory to spare before it next releases any
    spill,    // at once, as far as it has credit
  };

  Kind kind = Kind::written;
  bool staged = false;       // the offsets are into the staging buffer
  std::uint64_t number = 0;  // by which a Release names staged values
  std::vector<Piece> pieces;

  MILLRACE_FIELDS(kind, staged, number, pieces)
};

// Aggregator -> rank: the staged values of these batches have been stored or copied.
struct Release {
  std::vector<std::uint64_t> batches;

  MILLRACE_FIELDS(batches)
};

// Sequencer -> all aggregators -> ranks: the aggregators have memory for the pieces before `limit`.
struct Credit {
  Position limit;
  std::uint64_t executed = 0;  // calls carried out; the home fills it in

  MILLRACE_FIELDS(limit, executed)
};

// Rank -> home: send a Credit when it covers this position.
struct CreditWanted {
  Position position;

  MILLRACE_FIELDS(position)
};

// Home -> rank, for each call that has a result. The payload is a schema, or the values of a get_all. A read
// has one only if it failed: it has succeeded when a Credit counts it as executed.
struct Outcome {
  std::uint64_t call = 0;
  std::optional<Error> error;
  bool subset = false;                   // of a decomposition: its pieces go to the home
  Shape lengths;                         // of the file's dimensions, after a check or a sync
  std::uint64_t most_rank_elements = 0;  // of a decomposition: the most that any rank holds
  std::uint64_t bytes_to_follow = 0;     // of a payload that is beyond one frame, in further outcomes

  MILLRACE_FIELDS(call, error, subset, lengths, most_rank_elements, bytes_to_follow)
};

// Home -> ranks: the server has opened for writing a file that this job is reading.
struct OpenedForWriting {
  FileId file{};
  std::uint64_t executed = 0;  // calls of this job at that time; it precedes the outcomes of all others

  MILLRACE_FIELDS(file, executed)
};

// Sequencer -> all aggregators: carry out everything before `limit`.
struct Step {
  Position limit;
  std::vector<Access> accesses;  // in order; only aggregator 0 gets their values
  std::optional<Error> abort;    // afterwards, leave the job's files unpublished

  MILLRACE_FIELDS(limit, accesses, abort)
};

// Aggregator -> its parent: the least of its own and of all aggregators below it.
struct Progress {
  Position ready;    // all input before this is here
  Position retired;  // all memory before this is free
  std::uint64_t steps = 0;
  bool frozen = false;  // `ready` is final

  bool operator==(const Progress&) const = default;

  MILLRACE_FIELDS(ready, retired, steps, frozen)
};

// Aggregator 0 -> sequencer: the most elements that any aggregator holds for one round of a transfer.
struct RoundMemory {
  DecompositionId decomposition{};
  std::uint32_t rounds = 1;
  std::uint64_t writing = 0;
  std::uint64_t reading = 0;

  MILLRACE_FIELDS(decomposition, rounds, writing, reading)
};

// Aggregator -> sequencer: the job cannot go on. Without a job, in either direction: the server cannot.
struct Fault {
  Error error{ErrorCode::connection, ""};

  MILLRACE_FIELDS(error)
};

// Sequencer -> all aggregators, after a Fault: say what has arrived, and take no more.
struct Freeze {};

// Rank 0 -> home -> sequencer, after a Pause. The same comes back if the job may go on, and otherwise an End.
struct Resume {};

// Sequencer -> all aggregators -> ranks.
struct End {
  std::optional<Error> error;

  MILLRACE_FIELDS(error)
};

// How a rank's time went, in microseconds.
struct TimeReport {
  std::uint64_t connected_us = 0;  // from connect() on
  std::uint64_t blocked_us = 0;    // of that, inside the library's calls
  std::uint64_t staging_us = 0;    // of that, waiting for room in staging
  std::uint64_t results_us = 0;    // and waiting for the server to carry out a call
  std::uint64_t jobs = 1;          // that these times add up

  MILLRACE_FIELDS(connected_us, blocked_us, staging_us, results_us, jobs)
};

// Rank -> home.
struct Goodbye {
  bool complete = false;  // everything that it staged has been delivered
  TimeReport time_report;
  TimeReport program;  // with the jobs that the same process finished on this server before

  MILLRACE_FIELDS(complete, time_report, program)
};

// Aggregator -> sequencer -> all aggregators: a step that is taking long has moved bytes to or from storage.
struct StorageProgress {};

// Observer or aggregator -> sequencer.
struct Stop {
  std::chrono::milliseconds grace{};

  MILLRACE_FIELDS(grace)
};

// Sequencer -> all aggregators.
struct Exit {};

// Observer -> aggregator, and back with JSON as the payload.
struct Status {};

using Body = std::variant<Hello, HelloReply, Join, Admit, Registration, AllJoined, Calls, Fingerprints,
                          MapPart, Access, Answer, Batch, Release, Credit, CreditWanted, Outcome,
                          OpenedForWriting, Step, Progress, RoundMemory, Fault, Freeze, Resume, End, Goodbye,
                          Stop, Exit, Status, StorageProgress>;

struct Message {
  JobId job{};
  Body body;
  Bytes payload;
  std::optional<std::uint32_t> home;  // the aggregator that a Join is from, or that an answer is for
};

}  // namespace millrace::proto
