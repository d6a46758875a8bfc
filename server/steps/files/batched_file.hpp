// One open file of a job: it batches the writes, and keeps a failure until a call can report it.
#pragma once

#include <functional>
#include <map>
#include <utility>

#include "server/steps/files/applied_rule.hpp"
#include "server/steps/step_context.hpp"
#include "server/steps/step_input.hpp"
#include "server/storage/values/written_ranges.hpp"

namespace millrace::server {

// Every call is collective, and has the same outcome everywhere. A failure to change the file is not thrown
// where it happens, since no rank is waiting there: the file is abandoned, later changes are dropped, and
// the calls that have an outcome throw it. Writes and reads have source files of their own.
class BatchedFile {
 public:
  // After a `failed_close` of its model, no file is created or opened for writing.
  BatchedFile(const StepContext& context, std::string job, proto::FileId id, const wire::Open& call,
              const std::optional<Error>& failed_close);
  BatchedFile(const BatchedFile&) = delete;
  BatchedFile& operator=(const BatchedFile&) = delete;
  ~BatchedFile();

  void define(const proto::Definition& definition);

  // Writes, and puts of consecutive elements, gather in a batch. Their arguments must last until end_batch().
  void write(const StepCall& step_call, std::shared_ptr<Weights> weights);  // null unless it is regridded
  void put(const wire::Access& access, std::byte* values);  // those are on its home, or else on aggregator 0
  void forbid_publishing(const Error& reason);
  void end_batch();

  void regrid_from(BatchedFile& source, Weights& weights, const wire::RegridStored& call);

  struct ReadResult {
    std::optional<Error> failure;
    std::uint64_t out_of_range = 0;  // values that do not fit the ranks' type
  };

  // Reads the calls as one batch.
  std::vector<ReadResult> read(std::span<const StepCall* const> step_calls);
  std::string get(proto::VariableId variable, const proto::Slab& slab);  // returns the values on aggregator 0
  std::vector<std::string> get(const wire::Access& access);              // likewise, one string for each part
  void get_at_home(const wire::Access& access, std::byte* room);

  // For a reader that has just opened or checked the file, and not collective. Empty unless ranks on this
  // node may read the file themselves.
  std::optional<wire::ResidentFile> resident() const;
  void count_read_by_ranks(std::uint64_t bytes);

  const proto::Schema& schema() const;
  void check();  // a reader also takes up what is stored now
  bool sync();   // returns whether storage keeps up: this sync was short against the time since the last
  void close();
  std::uint64_t stamp() const;  // aggregator 0's file_stamp()

  // Whether a sync may be left to a later one. The first is not, as it may publish the file.
  bool can_share_flush() const { return writable_ && file_ && synced_at_ && !reason_not_to_publish_; }

  // Fails a file that is open for writing, because a background close of its model has failed.
  void halt(const Error& failed_close);

  // Closes the file without publishing it. Returns the path where it is left, if it was open for writing.
  std::optional<std::filesystem::path> abandon();

  // Whether this file is open for reading only, and `other` writes the same one.
  bool is_changed_by(const BatchedFile& other) const;

  // Makes every later read-ahead fail. Returns false if that was already so.
  bool stop_reading_ahead() { return !std::exchange(has_writer_, true); }

  bool is_writable() const { return writable_; }
  bool failure_thrown() const { return failure_thrown_; }  // by check() or sync()
  const std::string& path() const { return status_.path; }
  const FileStatus& status() const { return status_; }

 private:
  static Slabs slabs_of(const wire::Access& access);
  void create(proto::FileOptions options);
  void open(const wire::Open& call);
  Error halting_error(const Error& failed_close) const;
  void follow_replacement();
  void decide_rounding();
  std::uint64_t store(std::span<const RecordTransfer> batch);
  std::uint64_t write_batch(std::vector<RecordTransfer> batch);
  void try_change(const std::function<void()>& change);
  void fail(const Error& error);
  void report_failed_creation();
  void count_written(PhaseTimer& timed, std::uint64_t bytes);
  void count_read(PhaseTimer& timed, std::uint64_t bytes);
  Error with_path(const Error& error, const std::string& doing = "") const;
  CrashSafeFile& stored() const;
  RecordTransfer checked_transfer(const StepCall& step_call, std::size_t place = 0) const;
  void add_to_batch(RecordTransfer transfer, const std::function<std::string()>& describe);
  RecordTransfer checked_transfer(const wire::Access& access, std::byte* values) const;
  bool can_join_batch(const wire::Access& put) const;
  void put_slab(const wire::Access& access);
  void read_batch(std::span<const StepCall* const> step_calls);

  const StepContext* context_;
  FileStatus status_;
  std::uint64_t rotation_;
  bool writable_;
  proto::FileOptions options_;
  std::unique_ptr<CrashSafeFile> file_;
  std::optional<Error> failure_;
  std::optional<Error> reason_not_to_publish_;  // writing goes on, but the file is never published
  bool failure_thrown_ = false;
  bool creation_failed_ = false;  // creation failed; not reported if the ranks learn of it before they write
  bool has_writer_ = false;       // the file is open for reading here, and for writing elsewhere
  std::vector<RecordTransfer> batch_;
  std::string first_in_batch_;                     // describes the batch's first write, for messages
  std::map<proto::VariableId, RangeSet> batched_;  // the hulls of the regions in `batch_`
  std::optional<AppliedRule> rule_;
  std::optional<proto::Instant> synced_at_;
  std::vector<std::byte> partial_plane_;  // see write_regridded()
};

}  // namespace millrace::server
