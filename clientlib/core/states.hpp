// The state behind the public handles: Connection, Decomposition, File and Pending.
#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "clientlib/core/connection/membership.hpp"
#include "clientlib/core/maps.hpp"
#include "clientlib/core/paths.hpp"
#include "clientlib/core/reading/prefetcher.hpp"
#include "clientlib/core/reading/read_cache.hpp"
#include "clientlib/core/reading/resident_files.hpp"
#include "clientlib/core/whole_owners.hpp"
#include "proto/base/errors.hpp"
#include "proto/model/schema.hpp"
#include "proto/wire/pool.hpp"

namespace millrace::detail {

// The result of a call that the model need not wait for.
struct PendingCall {
  std::uint64_t call = 0;
  std::optional<client::Outbox::Result> result;
  bool seen = false;
};

using client::CallKind;

// A file that the job has closed in the background, and can open again without asking for its definitions.
struct ClosedFile {
  std::string path;  // as absolute_path() gives it
  proto::Schema schema;
  std::shared_ptr<PendingCall> close;
  std::uint64_t changes;  // possible_changes() of its name, at the close
};

struct JobState {
  explicit JobState(client::Settings options);
  JobState(const JobState&) = delete;
  JobState& operator=(const JobState&) = delete;
  ~JobState();

  client::Membership& membership();  // throws once the rank has left the job, and in a forked child
  bool active() const { return membership_ != nullptr; }

  // These block while the control messages that wait to be sent exceed a quarter of the staging budget.
  client::Outbox::Stamp call(wire::Call request);
  client::Outbox::Stamp call(const wire::Transfer& transfer);
  client::Outbox::Stamp call(proto::FileId file, const proto::Definition& definition);

  // Collective, and waits. Returns every key that some rank gives, with the greatest of its numbers or with
  // all their bits.
  proto::Pooled pool(const proto::Pooled& own, bool joins_bits = false);

  // The same in two halves, of which only the second waits.
  std::shared_ptr<PendingCall> begin_pool(const proto::Pooled& own, bool joins_bits = false);
  proto::Pooled end_pool(PendingCall& pending_call);

  // For a failure that this rank alone may have met. Every rank gets the job's failure, and this one throws
  // it.
  [[noreturn]] void fail_job(const Error& error);

  void access(wire::Access access, proto::Arena::Buffer room = {});  // with room in staging, it is at home

  // Keeps a file from being published, for a reason that only this rank knows.
  void forbid_publishing(proto::FileId file, const Error& reason);

  client::Outbox::Result await(std::uint64_t call);
  std::string inspect(wire::Inspect::What what, const std::filesystem::path& path);  // collective, and waits
  std::shared_ptr<PendingCall> track_call(std::uint64_t call);
  void wait_for_result(PendingCall& pending_call);  // also marks the result as seen
  void collect_results();                           // stores the results that have arrived, without waiting

  // Records a read or a get_all that was served without the server. Its fingerprint is sent before the next
  // call, so that the server still compares the ranks' calls.
  void note_cached(std::uint64_t fingerprint, const std::string& variable,
                   std::optional<std::uint64_t> record = {});
  void note_resident_bytes(proto::FileId file, std::uint64_t bytes);

  // Whether the server has opened the file for writing. Ranks hear of that at different times.
  bool is_opened_for_writing(proto::FileId file);

  // Drops what was read ahead from the files that the server opened for writing before `call`. Every rank has
  // waited for that call, so all know of the same files.
  void drop_stale_reads(std::uint64_t call);

  // Waits for every result that is outstanding, and throws the first failure that the model has not seen.
  void wait_for_all_results();

  void finish();
  void leave(bool finished) noexcept;

  const client::Settings settings;
  std::uint32_t aggregators = 0;
  Statistics statistics;
  int depth = 0;           // how deeply calls into the library are nested
  proto::Instant entered;  // when the outermost call began
  CallKind entered_by = CallKind::connect;
  client::CallTimes call_times;
  std::deque<ClosedFile> closed_files;                        // the latest first
  std::map<std::filesystem::path, bool> caching_directories;  // their keeps_names_for_a_time()
  std::uint64_t decompositions = 0;
  std::uint64_t fetches = 0;  // calls that read whole records ahead; the aggregators take them in turn
  client::ReadCache read_cache;
  client::ResidentFiles resident_files;

  std::deque<std::pair<std::uint64_t, Decomposition>> held_by_first_rank;  // by their cells; the latest last

  // What finish() does first: it closes the streams that the model left open.
  std::vector<std::function<void()>> before_finish;

 private:
  template <class... Request>
  client::Outbox::Stamp post_call(client::Membership::Urgency urgency, Request&&... request);
  void await_backlog();
  void send_cached_reads(client::Outbox& outbox);
  client::CallTimes blocked_so_far() const;

  wire::Call cached_reads_;    // since the last call
  std::uint64_t backlog_ = 0;  // Outbox::backlog() after the last call
  std::uint64_t forks_at_start_;
  int exceptions_at_start_ = std::uncaught_exceptions();
  std::unique_ptr<client::Membership> membership_;
  std::deque<std::shared_ptr<PendingCall>> pending_calls_;  // unanswered, or failed and unseen
  std::size_t pending_after_collecting_ = 0;
};

// Adds its own lifetime to the time for which the model was blocked.
class BlockedTimer {
 public:
  BlockedTimer(JobState& job, CallKind kind) : job_(job) {
    if (job_.depth == 0) {
      job_.entered = std::chrono::steady_clock::now();
      job_.entered_by = kind;
    }
    ++job_.depth;
  }
  BlockedTimer(const BlockedTimer&) = delete;
  BlockedTimer& operator=(const BlockedTimer&) = delete;
  ~BlockedTimer() {
    --job_.depth;
    if (job_.depth == 0) {
      const auto time = std::chrono::steady_clock::now() - job_.entered;
      job_.statistics.blocked += time;
      job_.call_times.add(job_.entered_by, time);
    }
  }

 private:
  JobState& job_;
};

struct DecompositionState {
  std::shared_ptr<JobState> job;
  proto::Shape shape;
  proto::Shares shares;
  std::uint64_t local_size = 0;
  std::vector<client::LocalSegment> segments;
  bool whole = false;  // each record goes to one aggregator
  proto::DecompositionId id{};
  std::optional<client::Outbox::RankMaxima> maxima;
  std::vector<std::vector<proto::Span>> spans;  // by segment, from the first read of a resident file on
  bool freed = false;

  // If writes are regridded: the weights, and the shape of a record in the file.
  std::optional<proto::WeightsId> weights;
  proto::Shape regridded_shape;

  const proto::Shape& stored_shape() const { return weights ? regridded_shape : shape; }
  const client::Outbox::RankMaxima& await_maxima();  // at first, it waits until every rank has made the map
};

struct FileState {
  FileState(std::shared_ptr<JobState> of, proto::FileId number, std::filesystem::path given,
            proto::Schema known);

  std::shared_ptr<JobState> job;
  proto::FileId id{};
  std::filesystem::path path;
  proto::Schema schema;
  client::WholeOwners owners;
  bool read_ahead = false;               // the option of open()
  std::optional<Prefetcher> prefetcher;  // if it is open for reading only
  bool writable = true;
  bool open = true;
  bool publishing_forbidden = false;
  std::string absolute_path;                // on rank 0
  std::shared_ptr<PendingCall> opening;     // if the ranks did not wait for the file's definitions
  std::vector<proto::Shape> stored_chunks;  // by variable, once `opening` has been waited for
  bool has_renamed = false;
  bool is_new = false;
  std::shared_ptr<PendingCall> first_sync;  // in the background

  Error locate(const Error& error) const;  // puts the rank and the file's path before the message

  // Runs `checks` on this rank, and adds the rank and the file's path to any Error that they throw.
  template <class Checks>
  decltype(auto) with_error_context(Checks checks) const {
    try {
      return checks();
    } catch (const Error& error) {
      throw locate(error);
    }
  }

  void mark_closed();
  void take_up_stored_chunks();  // waits for `opening`
  void check_open() const;
  void check_writable() const;
  void define(const proto::Definition& definition);

  // These two report numbers that were out of range for their target type.
  Error range_error(proto::VariableId variable, std::size_t out_of_range, Type target) const;
  void note_out_of_range(proto::VariableId variable, std::size_t out_of_range);
};

struct PendingState {
  std::shared_ptr<FileState> file;
  std::shared_ptr<PendingCall> pending_call;
  CallKind kind;
};

File create_file(const std::shared_ptr<JobState>& job, const std::filesystem::path& path,
                 const CreateOptions& options);
File create_file(const std::shared_ptr<JobState>& job, const std::filesystem::path& path,
                 const proto::FileOptions& options);

// With an `assumed` schema, it does not wait for the server.
File open_file(const std::shared_ptr<JobState>& job, const std::filesystem::path& path,
               const OpenOptions& options, std::optional<proto::Schema> assumed = {});

// The path as the server needs it. Only rank 0's is used.
std::string absolute_path(const JobState& job, const std::filesystem::path& path);

// Gives the call its `path` and its `directory`. An absolute path may name a directory that only the server's
// nodes have, unless that directory is to be made.
template <class Request>
void set_path(Request& request, const JobState& job, const std::filesystem::path& path,
              bool makes_directories = false) {
  request.set_path(absolute_path(job, path));
  if (job.settings.rank == 0) {
    *request.mutable_directory() =
        client::seen_directory(request.path(), path.is_absolute() && !makes_directories);
  }
}

// Names a slab of a variable, in a request of any kind.
template <class Request>
void set_slab(Request& request, const FileState& file, proto::VariableId variable, const proto::Slab& slab) {
  request.set_file(index_of(file.id));
  request.set_variable(index_of(variable));
  to_wire(slab, request.mutable_slab());
}

// A decomposition that the library makes for itself. With `weights`, its writes are regridded into records of
// `regridded_shape`.
Decomposition derived_decomposition(const std::shared_ptr<JobState>& job, const proto::Shape& shape,
                                    std::span<const std::int64_t> indices,
                                    std::optional<proto::WeightsId> weights = {},
                                    const proto::Shape& regridded_shape = {});
Decomposition derived_decomposition(const std::shared_ptr<JobState>& job, const Extents& shape,
                                    const Box& box);

// Throws if an enumeration is out of range. A cast, or another language, may have given it any number.
template <class Enum>
void check_known(Enum value, Enum first, Enum last, std::string_view kind) {
  if (value < first || value > last) {
    proto::fail(ErrorCode::invalid, "there is no ", kind, " with the number ", static_cast<int>(value));
  }
}

// Throws unless the caller's type converts to or from the variable's.
void check_convertible(const proto::Variable& variable, Type callers);

// The value as an attribute of `variable`, if that is given: a _FillValue takes the variable's type.
proto::Attribute attribute_from(std::string_view name, const Value& value, const proto::Variable* variable);

}  // namespace millrace::detail
