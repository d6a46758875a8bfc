// The messages between ranks, aggregators and the sequencer on aggregator 0. Those to and from the sequencer
// pass along a tree of the aggregators. Any change to them needs a new protocol_version.
#pragma once

#include <chrono>
#include <memory>
#include <span>
#include <vector>

#include "proto/base/closing.hpp"
#include "proto/base/fields.hpp"
#include "proto/model/selection.hpp"
#include "proto/wire/calls.hpp"

namespace millrace::proto {

constexpr std::uint32_t protocol_version = 5;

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

// The answer to Hello.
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
  ModelId model{};
  Closing closing = Closing::by_call;

  MILLRACE_FIELDS(name, rank, size, connection, staging, model, closing)
};

// A job's size limits, and the server's settings that its ranks need.
struct JobLimits {
  std::uint64_t reserved_bytes = 0;  // the part of each aggregator's budget that is kept for this job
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
  ModelId model{};
  Closing closing = Closing::by_call;

  MILLRACE_FIELDS(name, size, job_limits, model, closing)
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
  std::uint64_t least_staging = 0;  // the smallest staging budget of any rank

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
  enum class Kind : std::uint8_t { put, get, forbid_publishing };

  Kind kind = Kind::put;
  FileId file{};
  VariableId variable{};
  Slab slab;
  std::string values;
  std::optional<Error> reason;  // why the file must not be published, for Kind::forbid_publishing

  // The values of an access at home go between the rank's home and the file, and not through the sequencer.
  bool at_home = false;
  std::optional<std::uint64_t> offset;  // of their room in shared staging; without it they are the payload
  std::uint64_t bytes = 0;              // of the values; the home fills it in unless they are in staging

  // The home fills these in.
  std::uint32_t rank = 0;
  std::uint32_t home = 0;
  std::uint64_t after = 0;  // the number of calls that the rank had made

  // In a step, one merged Access may stand for those of many ranks. Its slab is then their bounding box.
  bool merged = false;
  std::vector<Access> parts;  // only on aggregator 0

  MILLRACE_FIELDS(kind, file, variable, slab, values, reason, at_home, offset, bytes, rank, home, after,
                  merged)
};

// Aggregator 0 -> home -> rank, for each Access in turn. A get's values are the payload, unless it is at
// home.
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
struct Parcel {
  enum class Kind : std::uint8_t {
    written,   // the values of writes
    requests,  // requests for the values of reads, with their room in staging if `staged`
    replies,   // the answers to requests

    // These two have no pieces. The rank's staging is full, and the aggregator is to copy its pieces out:
    crowded,  // if it has memory to spare before it next releases any
    spill,    // at once, as far as it has credit

    last,  // has no pieces, and is acknowledged at once: a background close waits for the earlier parcels
  };

  Kind kind = Kind::written;
  bool staged = false;       // the offsets are into the staging buffer
  std::uint64_t number = 0;  // identifies a staged parcel in a Release
  std::vector<Piece> pieces;

  MILLRACE_FIELDS(kind, staged, number, pieces)
};

// Aggregator -> rank: the staged values of these parcels have been stored or copied.
struct Release {
  std::vector<std::uint64_t> parcels;

  MILLRACE_FIELDS(parcels)
};

// Sequencer -> all aggregators -> ranks: the aggregators have memory for the pieces before `limit`.
struct Credit {
  Position limit;

  MILLRACE_FIELDS(limit)
};

// Home -> rank: the server has carried out this many calls, and the reads among them that have had no Outcome
// have succeeded. The rank's limits on what it may have under way count from here.
struct Executed {
  std::uint64_t calls = 0;

  MILLRACE_FIELDS(calls)
};

// Rank -> home: send a Credit when it covers this position.
struct CreditWanted {
  Position position;

  MILLRACE_FIELDS(position)
};

// Home -> rank, for each call that has a result. The payload is a schema, or the values of a get_all. A read
// has one only if it failed.
struct Outcome {
  std::uint64_t call = 0;
  std::optional<Error> error;
  bool subset = false;                   // for a decomposition: its pieces go to the home
  Shape lengths;                         // of the file's dimensions, after a check or a sync
  std::uint64_t most_rank_elements = 0;  // for a decomposition: the most elements on any rank
  std::uint64_t bytes_to_follow = 0;     // payload bytes in further Outcomes, if one frame is too small
  std::uint64_t stamp = 0;               // for a background close: the file_stamp() that it left

  // For a sync: how many syncs of the file its flush served. 0 if storage keeps up with them.
  std::uint64_t syncs_per_flush = 0;

  MILLRACE_FIELDS(call, error, subset, lengths, most_rank_elements, bytes_to_follow, stamp, syncs_per_flush)
};

// Sequencer -> all aggregators -> ranks: the server will carry out this many calls, of which the last is a
// background close or sync, even if the ranks die. What the model's other jobs write later comes after them.
struct Accepted {
  std::uint64_t calls = 0;

  MILLRACE_FIELDS(calls)
};

// Home -> the ranks of all jobs of a model: a background close or sync of that model has failed.
struct CloseFailed {
  Error error{ErrorCode::storage, ""};

  MILLRACE_FIELDS(error)
};

// Observer -> aggregator, and back when the closes and syncs that were accepted before it are carried out.
// If the aggregator cannot tell which are accepted, the message goes to the sequencer and back first.
struct AwaitCloses {
  ModelId model{};
  bool of_model = false;        // all of that model count
  std::vector<NameHash> names;  // and those of any model, in files of these names
  std::string sole_job;  // if only this job has such closes, the answer comes at once; else it lacks this
  std::uint64_t connection = 0;  // the aggregator's number for the link
  std::optional<Error> failure;  // in the answer: a background close of the model has failed
  bool had_to_wait = false;      // in the answer

  MILLRACE_FIELDS(model, of_model, names, sole_job, connection, failure, had_to_wait)
};

// Home -> ranks: the server has opened for writing a file that this job is reading.
struct OpenedForWriting {
  FileId file{};
  // The job's calls that had been carried out by then. This message precedes the outcomes of all later calls.
  std::uint64_t executed = 0;

  MILLRACE_FIELDS(file, executed)
};

// Sequencer -> all aggregators: carry out everything before `limit`.
struct Step {
  Position limit;
  std::vector<Access> accesses;  // in order; only aggregator 0 gets their values
  std::optional<Error> abort;    // afterwards, leave the job's files unpublished

  MILLRACE_FIELDS(limit, accesses, abort)
};

// Aggregator -> its parent: the minimum of its own progress and that of all aggregators below it.
struct Progress {
  Position ready;    // all input before this position has arrived
  Position retired;  // the memory of everything before this position has been freed
  std::uint64_t steps = 0;
  bool frozen = false;           // `ready` is final
  std::uint64_t acceptable = 0;  // the calls up to the last background close or sync that all ranks have sent

  bool operator==(const Progress&) const = default;

  MILLRACE_FIELDS(ready, retired, steps, frozen, acceptable)
};

// Aggregator 0 -> sequencer: the most elements that any aggregator holds for one round of a transfer.
struct RoundMemory {
  DecompositionId decomposition{};
  std::uint32_t rounds = 1;
  std::uint64_t writing = 0;
  std::uint64_t reading = 0;

  MILLRACE_FIELDS(decomposition, rounds, writing, reading)
};

// Aggregator 0 -> sequencer: the bytes that the job's regridding weights take on the fullest aggregator.
struct WeightMemory {
  std::uint64_t bytes = 0;

  MILLRACE_FIELDS(bytes)
};

// Aggregator -> sequencer: the job has failed. Without a job id, in either direction, and to a rank: the
// server has failed.
struct Fault {
  Error error{ErrorCode::connection, ""};

  MILLRACE_FIELDS(error)
};

// Sequencer -> all aggregators, after a Fault: report what has arrived of the job, and accept no more.
struct Freeze {};

// Sequencer -> all aggregators -> ranks.
struct End {
  std::optional<Error> error;

  MILLRACE_FIELDS(error)
};

// The time that a rank spent in one kind of call.
struct CallTime {
  std::string call;  // "write"
  std::uint64_t microseconds = 0;

  MILLRACE_FIELDS(call, microseconds)
};

// How a rank's time went, in microseconds.
struct TimeReport {
  std::uint64_t connected_us = 0;  // from connect() on
  std::uint64_t blocked_us = 0;    // of that, inside the library's calls
  std::uint64_t staging_us = 0;    // of that, waiting for room in staging
  std::uint64_t results_us = 0;    // also of blocked_us, waiting for the server to carry out a call
  std::uint64_t jobs = 1;          // the number of jobs that these times cover
  std::vector<CallTime> calls;     // blocked_us, by the kind of call

  MILLRACE_FIELDS(connected_us, blocked_us, staging_us, results_us, jobs, calls)
};

// Rank -> home.
struct Goodbye {
  bool complete = false;  // everything that it staged has been delivered
  TimeReport time_report;
  TimeReport program;  // the same, plus the earlier jobs of this process on this server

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

using Body =
    std::variant<Hello, HelloReply, Join, Admit, Registration, AllJoined, Calls, Fingerprints, MapPart,
                 Access, Answer, Parcel, Release, Credit, CreditWanted, Outcome, OpenedForWriting, Step,
                 Progress, RoundMemory, Fault, Freeze, End, Goodbye, Stop, Exit, Status,
                 StorageProgress, WeightMemory, Accepted, CloseFailed, AwaitCloses, Executed>;

struct Message {
  JobId job{};
  Body body;
  Bytes payload;
  std::optional<std::uint32_t> home;  // the aggregator that a Join is from, or that an answer is for
};

}  // namespace millrace::proto
