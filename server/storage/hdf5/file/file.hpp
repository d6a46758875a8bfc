// One HDF5 file, as all aggregators open, flush and close it together. In a file that is being written, only
// aggregator 0 runs HDF5, and every aggregator reads and writes bytes at the addresses that aggregator 0
// gives it. A file that is only read is opened in HDF5 by every aggregator.
#pragma once

#include <functional>
#include <optional>

#include "proto/base/first_failure.hpp"
#include "server/storage/backend/backend.hpp"
#include "server/storage/backend/reservation.hpp"
#include "server/storage/hdf5/file/compression_pool.hpp"
#include "server/storage/hdf5/file/crash_safe_io.hpp"
#include "server/storage/hdf5/file/dataset_pool.hpp"

namespace millrace::server::hdf5 {

// The state that all files of one driver have in common.
struct DriverState {
  const AggregatorGroup& group;
  DatasetPool datasets;
  const ForkServer* inspector;                   // may be null
  std::unique_ptr<CompressionPool> compression;  // made when values are first written or read
  bool started = false;                          // a server that writes only classic files never starts HDF5
  std::uint64_t kept_bytes = 0;                  // of metadata, held for files that are closed for now
};

enum class Access : std::uint8_t { closed, reading, writing };

// A file that is closed for now must be opened again before it is closed for good.
enum class Closing : std::uint8_t { for_good, for_now };

// Unless it says otherwise, every call that is not const is collective and throws the same Error everywhere.
class File {
 public:
  File(DriverState& library, BackendOptions options);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  const AggregatorGroup& group() const { return library_.group; }
  const BackendOptions& options() const { return options_; }
  Access access() const { return access_; }
  bool failed() const { return failure_.happened(); }
  bool has_metadata() const { return id_ >= 0; }  // HDF5 has the file open on this aggregator
  bool is_valid_only_when_closed() const { return valid_only_when_closed_; }
  hid_t id() const { return id_; }
  std::uint64_t openings() const { return openings_; }

  // Opens the file with this access. If it is open with another, it is closed first.
  void open(Access access);
  void close(Closing closing = Closing::for_good);
  void flush();
  void flush_if_needed();  // call it after anything that may have overwritten what the last flush stored
  void move_to(const std::filesystem::path& path) { options_.path = path; }

  // Claims room for the file to grow by `bytes`.
  void reserve(std::uint64_t bytes);

  // These run `work` on every aggregator and agree on its outcome. After a failed change the file accepts no
  // more changes, and stays as a crash would leave it. `*maximum` becomes the largest value that any
  // aggregator left there.
  void inspect_together(const std::function<void()>& work, std::uint64_t* maximum = nullptr);
  void change_together(const std::function<void()>& work, std::uint64_t* maximum = nullptr);

  // Every aggregator flushes what it wrote, after which any of them may read or overwrite it.
  void flush_caches();

  // Sends nothing, but every aggregator must call it. Notes that aggregators other than 0 may write the
  // variable's values.
  void note_written_by_all(proto::VariableId variable);

  // Not collective. The file must be open, and the last four also need has_metadata().
  FileBytes& bytes() { return *bytes_; }
  UnflushedWrites& unflushed_writes() const { return *options_.unflushed; }
  CrashSafeIo& io() { return *io_; }
  SpaceAllocator& allocator() { return io_->allocator(); }
  Handle& dataset_handle(std::size_t variable) { return library_.datasets.use(this, variable); }
  void close_datasets() { library_.datasets.close(this); }

 private:
  void open_bytes(Access access);
  void open_metadata(Access access);
  bool close_locally();
  void close_written(Closing closing);
  void keep(ClosedFile closed);
  std::optional<Error> try_together(const std::function<void()>& work, std::uint64_t* maximum = nullptr);

  DriverState& library_;
  BackendOptions options_;
  Reservation reservation_;
  Access access_ = Access::closed;
  std::optional<FileBytes> bytes_;
  std::unique_ptr<CrashSafeIo> io_;
  ClosedFile closed_;
  hid_t id_ = H5I_INVALID_HID;
  std::uint64_t openings_ = 0;
  std::uint64_t size_ = 0;       // includes all that HDF5 has allocated
  bool caches_flushed_ = false;  // at least once, so this node's cache may hold outdated bytes
  bool valid_only_when_closed_ = false;
  bool values_first_ = false;  // the latest must_flush_values_first() of aggregator 0's CrashSafeIo
  bool needs_flush_ = false;   // the latest needs_flush() of the same
  proto::FirstFailure failure_;
};

}  // namespace millrace::server::hdf5
