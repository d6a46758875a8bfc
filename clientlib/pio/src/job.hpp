// The server's job behind the I/O systems that have the same ranks and the same first I/O task.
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

  // Not collective. Waits for the closes, whose failure Background::failure() keeps, and leaves.
  ~Job();
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  // Not collective. Whether the job has those ranks, and has not failed as far as this rank has heard.
  bool can_serve(const Communicator& comm, int root);

  const std::string& name() const { return name_; }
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
  proto::Closing closing_;
  std::string name_;
  MPI_Group ranks_ = MPI_GROUP_NULL;
  int root_;
  Connection connection_;
  std::deque<RegisteredMap> freed_maps_;  // the latest last
  bool has_unchecked_closes_ = closes_in_background();
};

// A process's jobs. Models such as CICE make a system for each file, so the job of the system that was
// finalized last stays connected, with its maps.
class Jobs {
 public:
  // Collective. A job that all ranks of `comm` are in already, or else a new one.
  std::shared_ptr<Job> find_or_join(const Communicator& comm, int root);

  // Takes the job of a system that ends. Null lets go of the one that is kept.
  void keep(std::shared_ptr<Job> job) { kept_ = std::move(job); }

 private:
  std::vector<std::weak_ptr<Job>> jobs_;
  std::shared_ptr<Job> kept_;
};

}  // namespace millrace::pio
