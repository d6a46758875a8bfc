// The client library. Every failure is a millrace::Error.
//
// Calls are collective unless they say otherwise: every rank of the job makes them, in the same order. They
// do not synchronise the ranks. An error in a call's own arguments is thrown at once, and the call counts as
// not made. A failure on the server is thrown, alike on every rank, by the next open, read, sync, close or
// finish that it concerns. A connection and its handles are for one thread at a time.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "millrace/decomposition.hpp"
#include "millrace/file.hpp"
#include "millrace/streams.hpp"
#include "millrace/types.hpp"
#include "millrace/values.hpp"

namespace millrace {

namespace detail {
struct JobState;
}

// A setting that is left out comes from its MILLRACE_* variable, or else has its default.
struct ConnectOptions {
  std::string job;  // the same on every rank, and unique to this launch
  int rank = 0;
  int size = 1;
  std::filesystem::path contact;                     // the server's contact file
  std::optional<std::uint64_t> staging;              // this rank's budget in bytes; 64 MiB
  std::optional<Transport> transport;                // automatic
  std::optional<std::chrono::milliseconds> timeout;  // for the server to appear, or to answer; 60 s
  std::filesystem::path save_decompositions;         // a directory that gets a file for each decomposition

  // Called on the caller's thread about ten times a second while a call waits. If it throws, the exception
  // passes to the caller and the job fails.
  std::function<void()> while_waiting;
};

struct Statistics {
  std::chrono::duration<double> blocked{};  // inside this library's calls, from connect() on
  std::uint64_t bytes_written = 0;
  std::uint64_t bytes_read = 0;
};

// One rank's membership of a job. Destroying it is not collective, and leaves open files unpublished.
class MILLRACE_API Connection {
 public:
  explicit Connection(std::shared_ptr<detail::JobState> job) : job_(std::move(job)) {}
  Connection(Connection&&) noexcept = default;
  Connection& operator=(Connection&& other) noexcept;
  ~Connection();

  int rank() const;
  int size() const;
  int aggregators() const;
  Statistics statistics() const;  // of this rank

  // `indices` gives each local element's place in the flattened array: 0-based, C order, negative to skip it.
  // Any order will do. Cells that no rank holds are written as fill. A cell held twice can be read, not
  // written.
  Decomposition decomposition(const Extents& shape, std::span<const std::int64_t> indices,
                              const DecompositionOptions& options = {});

  template <Buffer R>
  requires std::is_integral_v<std::ranges::range_value_t<R>> &&
      (!std::is_same_v<std::ranges::range_value_t<R>, std::int64_t>)Decomposition
      decomposition(const Extents& shape, const R& indices, const DecompositionOptions& options = {}) {
    return decomposition(
        shape, std::vector<std::int64_t>(std::ranges::begin(indices), std::ranges::end(indices)), options);
  }

  // Several boxes lie one after another in the rank's buffer.
  Decomposition decomposition(const Extents& shape, const Box& box, const DecompositionOptions& options = {});
  Decomposition decomposition(const Extents& shape, std::span<const Box> boxes,
                              const DecompositionOptions& options = {});

  // Only rank 0's path is used, relative to its working directory. create() does not wait for the server;
  // open() does.
  File create(const std::filesystem::path& path, const CreateOptions& options = {});
  File open(const std::filesystem::path& path, const OpenOptions& options = {});

  // Has the server read a stream file, and waits. The path is used as that of open() is.
  Streams streams(const std::filesystem::path& path, const StreamsOptions& options);

  // Closes the files that are still open, waits for everything, and throws any failure not yet seen.
  void finish();

 private:
  friend struct detail::Internal;
  std::shared_ptr<detail::JobState> job_;
};

// Waits for the server, not for the other ranks.
MILLRACE_API Connection connect(const ConnectOptions& options);

// Takes job, rank and size from the launcher's environment (mpirun, mpiexec, srun). Without one it is a job
// of one rank. For an MPI communicator, include <millrace/mpi.hpp>.
MILLRACE_API Connection connect();

// Fills in job, rank and size as connect() does, for a caller that has other options to set. Each call names
// a new job, so every rank calls it once for each connection.
MILLRACE_API ConnectOptions from_launcher(ConnectOptions options = {});

// A name that no other launch has.
MILLRACE_API std::string fresh_job_id();

}  // namespace millrace
