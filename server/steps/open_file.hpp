// A file of a job, with its batch of writes and its sticky failure.
#pragma once

#include <deque>
#include <functional>
#include <set>
#include <utility>

#include "server/steps/block_exchange.hpp"
#include "server/steps/step_input.hpp"
#include "server/telemetry/status.hpp"

namespace millrace::server {

// What all files of an aggregator work with.
struct StepContext {
  const AggregatorGroup& group;
  Storage& storage;
  BlockExchange& exchange;
  StorageStatus& status;
  std::deque<FileStatus>& closed;  // the latest

  // Counts towards the exit status, and is logged once.
  void report(const std::string& job, const Error& failure) const;
};

// Every call is collective, and has the same outcome everywhere. A failure to change the file is not thrown
// where it happens, since no rank is waiting there: the file is abandoned, later changes are dropped, and
// the calls that have an outcome throw it.
class OpenFile {
 public:
  OpenFile(const StepContext& context, std::string job, proto::FileId id, const proto::Open& call,
           const std::filesystem::path& root);
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile();

  void define(const proto::Definition& definition);

  // Writes, and puts of whole records, gather in a batch. Their arguments must last until flush().
  void write(const StepCall& task);
  void put(proto::Access& access);
  void forbid_publishing(const Error& reason);
  void flush();

  struct ReadResult {
    std::optional<Error> failure;
    std::uint64_t out_of_range = 0;  // values that do not fit the ranks' type
  };

  // Reads as one batch. No two tasks are of the same record.
  std::vector<ReadResult> read(std::span<const StepCall* const> tasks);
  std::string get(proto::VariableId variable, const proto::Slab& slab);  // on aggregator 0
  std::vector<std::string> get(const proto::Access& access);             // likewise, for each of its parts

  const proto::Schema& schema() const;
  void check();
  void sync();
  void close();

  // Returns where the file is left, if it could have been changed.
  std::optional<std::filesystem::path> abandon();

  // Whether this file is open for reading only, and `other` writes the same one.
  bool is_changed_by(const OpenFile& other) const;

  // From now on, reads that are made ahead fail. False if they did already.
  bool stop_reading_ahead() { return !std::exchange(rewritten_, true); }

  bool told() const { return told_; }  // a check or a sync has thrown the file's failure
  const std::string& path() const { return status_.path; }
  const FileStatus& status() const { return status_; }

 private:
  template <class Change>
  void attempt(Change change);
  void fail(const Error& error);
  void report_refusal();
  void count_written(PhaseTimer& timed, std::uint64_t bytes);
  void count_read(PhaseTimer& timed, std::uint64_t bytes);
  Error located(const Error& error, const std::string& doing = "") const;
  StoredFile& stored() const;
  RecordTransfer checked(const StepCall& task, std::size_t place = 0) const;
  void add_to_batch(RecordTransfer transfer, const std::function<std::string()>& describe);
  std::optional<Target> whole_record(const proto::Access& put) const;
  void put_slab(const proto::Access& access);
  void read_batch(std::span<const StepCall* const> tasks);
  bool is_batched(proto::VariableId variable) const;
  void advise_next(const proto::Transfer& transfer, const Route& route);

  const StepContext* context_;
  FileStatus status_;
  std::uint64_t rotation_;
  bool writable_;
  std::unique_ptr<StoredFile> file_;
  std::optional<Error> failure_;
  std::optional<Error> reason_not_to_publish_;  // writing goes on, but the file is never published
  bool told_ = false;
  bool refused_ = false;  // at creation; that is no loss if the ranks learn of it before they write
  bool rewritten_ = false;
  std::vector<RecordTransfer> batch_;
  std::string first_in_batch_;                                     // for messages
  std::set<std::pair<proto::VariableId, std::uint64_t>> batched_;  // with their records
  std::optional<proto::VariableId> last_read_;
};

}  // namespace millrace::server
