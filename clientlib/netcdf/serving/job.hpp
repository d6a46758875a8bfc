// The server's job of one process that writes its files alone, or of the ranks that write theirs together.
#pragma once

#include <filesystem>

#include "clientlib/netcdf/serving/mpi.hpp"
#include "clientlib/netcdf/serving/writer.hpp"
#include "proto/base/closing.hpp"

namespace millrace::netcdf {

// What is known of the guard of this process.
struct Guarding {
  bool receives_calls = false;
  bool from_the_start = true;  // so it is in the other processes of this executable too
};

// Its functions are collective unless they say otherwise. The ranks hear of a failed background close at
// different times, so they throw that only where they meet.
class Job {
 public:
  // Throws Unserved if some rank cannot reach the server. `ranks` outlives it, and is null for one process.
  Job(Guarding guarding, Ranks* ranks);

  // Not collective.
  Ranks& ranks() { return *ranks_; }
  bool has_several_ranks() const { return connection_.size() > 1; }
  bool is_first_rank() const { return connection_.rank() == 0; }
  Connection& connection() { return connection_; }
  Writer& writer() { return writer_; }

  // These throw on every rank if any has heard of a failure.
  void combine(std::vector<Tally>& tallies);
  bool any(bool own);
  void meet() { any(false); }

  bool any_without_failing(bool own);  // for a call that only reads

  // A creation does not wait for the server.
  File create(const std::filesystem::path& path, CreateOptions options);
  File open(const std::filesystem::path& path, Mode mode);

  // Opens a file that the job has closed lately, if it is unchanged. That waits for nothing.
  std::optional<File> reopen(const std::filesystem::path& path);

  // These finish in the background if they may.
  void sync(File& file);
  void close(File& file);

 private:
  Connection connect(Guarding guarding);
  bool may_finish_later(File& file);

  Ranks* ranks_;
  std::string name_;
  proto::Closing closing_ = proto::Closing::wait;
  Connection connection_;
  Writer writer_{connection_};
};

// Not collective. Throws if this process has heard that a background close or sync has failed.
void require_closes_succeeded();

}  // namespace millrace::netcdf
