// The server's job behind an I/O system. Models such as CICE make a system for each file, so a finalized
// system leaves its job paused, and the next system on the same ranks resumes it.
#pragma once

#include <deque>
#include <memory>

#include "communicator.hpp"
#include "failure.hpp"
#include "millrace/millrace.hpp"
#include "proto/base/closing.hpp"

namespace millrace::pio {

// A map, and the decomposition that the server knows it as.
struct RegisteredMap {
  Extents shape;
  std::vector<std::int64_t> indices;  // from 0; negative to skip
  Rearranger rearranger;
  Decomposition handle;
};

// Converts a rank of a system to its rank in the job, or back.
constexpr int swap_root_with_first(int rank, int root) {
  return rank == root ? 0 : rank == 0 ? root : rank;
}

// Not collective. Throws if this process has heard that a background close or sync has failed.
void require_closes_succeeded();

// All calls are collective unless they say otherwise.
class Job {
 public:
  // The server stores the values of a job's rank 0, so rank `root` of `comm` becomes the job's rank 0.
  Job(const Communicator& comm, int root, proto::Closing closing);

  Connection& connection() { return connection_; }
  bool closes_in_background() const { return closing_ == proto::Closing::background; }

  // A map that was freed, if there is one that has the wanted indices on every rank.
  std::optional<RegisteredMap> reuse_map(
      const Communicator& comm, const Extents& shape, Rearranger rearranger,
      const std::function<bool(const std::vector<std::int64_t>&)>& are_wanted);
  RegisteredMap register_map(const Extents& shape, std::vector<std::int64_t> indices, Rearranger rearranger);
  void free_map(RegisteredMap map);

  // Throws on every rank if any has heard that a background close or sync has failed. Otherwise it returns
  // the bits that any rank has in `flags`. It is for a job that closes in the background.
  std::uint32_t agree(const Communicator& comm, std::uint32_t flags = 0);

  // The same, but only while a close may be pending or may have failed. Otherwise the ranks do not wait for
  // each other.
  void check_closes(const Communicator& comm);

  // Not collective, but all ranks call it at the same place among their calls.
  void note_background_close() { has_unchecked_closes_ = closes_in_background(); }

 private:
  friend class PausedJob;

  proto::Closing closing_;
  std::string name_;
  Connection connection_;
  std::deque<RegisteredMap> freed_maps_;  // the latest last
  bool has_unchecked_closes_ = closes_in_background();
};

// The job of the system that this process finalized last.
class PausedJob {
 public:
  // Collective. The paused job if all ranks of `comm` hold it and the server still has it; else a new one.
  std::unique_ptr<Job> resume_or_connect(const Communicator& comm, int root);

  // Collective. Closes the job's files, and keeps it in place of the job that was kept before. If its closes
  // wait, it throws a failure that the model has not seen, and then keeps nothing.
  void pause(std::unique_ptr<Job> job);

  // Waits for the job's closes and leaves it.
  void leave();

 private:
  std::unique_ptr<Job> job_;
};

}  // namespace millrace::pio
