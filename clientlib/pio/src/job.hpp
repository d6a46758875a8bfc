// The server's job behind an I/O system. Models such as CICE make a system for each file, so a finalized
// system leaves its job paused, and the next system on the same ranks resumes it.
#pragma once

#include <deque>
#include <memory>

#include "communicator.hpp"
#include "failure.hpp"
#include "millrace/millrace.hpp"

namespace millrace::pio {

// The values of MILLRACE_PIO_CLOSE.
enum class CloseMode : std::uint8_t {
  wait,    // closefile waits
  async,   // finalize waits
  detach,  // the next openfile, syncfile or deletefile waits, or else MPI_Finalize
};

// A map, and the decomposition that the server knows it as.
struct RegisteredMap {
  Extents shape;
  std::vector<std::int64_t> indices;  // from 0; negative to skip
  Rearranger rearranger;
  Decomposition handle;
};

// All calls are collective unless they say otherwise.
class Job {
 public:
  // The server stores the values of a job's rank 0, so rank `root` of `comm` becomes the job's rank 0.
  Job(const Communicator& comm, int root);

  Connection& connection() { return connection_; }
  CloseMode close_mode() const { return close_mode_; }

  // A map that was freed, if there is one that has the wanted indices on every rank.
  std::optional<RegisteredMap> reuse_map(
      const Communicator& comm, const Extents& shape, Rearranger rearranger,
      const std::function<bool(const std::vector<std::int64_t>&)>& are_wanted);
  RegisteredMap register_map(const Extents& shape, std::vector<std::int64_t> indices, Rearranger rearranger);
  void free_map(RegisteredMap map);

  void close(File& file);

  // Not collective. Waits until this job is closing no file of that name. It does not report a close's
  // failure.
  void wait_for_close_of(const std::filesystem::path& path) const;

  // With CloseMode::detach: waits for the closes so far, and throws a failure that the model has not seen.
  void report_detached_closes();

 private:
  friend class PausedJob;

  struct Closing {
    std::filesystem::path path;
    Pending pending;
  };

  CloseMode close_mode_;
  std::string name_;
  Connection connection_;
  std::vector<Closing> closings_;
  std::deque<RegisteredMap> freed_maps_;    // the latest last
  std::optional<Failure> earlier_failure_;  // of a close that an earlier job detached
};

// The job of the system that this process finalized last.
class PausedJob {
 public:
  // Collective. The paused job if all ranks of `comm` hold it and the server still has it; else a new one.
  std::unique_ptr<Job> resume_or_connect(const Communicator& comm, int root);

  // Collective. Closes the job's files, and keeps it in place of the job that was kept before. If it `waits`,
  // it throws a failure that the model has not seen, and then keeps nothing.
  void pause(std::unique_ptr<Job> job, bool waits);

  // Waits for the job's closes and leaves it. Throws a failure that the model has not seen.
  void end();

  const Job* get() const { return job_.get(); }

 private:
  void leave();

  std::unique_ptr<Job> job_;
  std::optional<Failure> unreported_;
};

}  // namespace millrace::pio
