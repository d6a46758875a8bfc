// The objects that all steps and open files of an aggregator use.
#pragma once

#include <deque>

#include "server/steps/files/block_exchange.hpp"
#include "server/system/thread_pool.hpp"
#include "server/telemetry/status.hpp"

namespace millrace::server {

struct StepContext {
  const AggregatorGroup& group;
  const Settings& settings;
  Storage& storage;
  BlockExchange& exchange;
  ThreadPool& regridding_threads;
  StorageStatus& status;
  std::deque<FileStatus>& closed;  // the most recently closed files

  // Counts the failure towards the exit status. Aggregator 0 logs it.
  void report(const std::string& job, const Error& failure) const;

  // Names, in the log and the summary, a file that the rule with the glob `match` rounds.
  void note_rounded(const std::string& path, const std::string& match) const;

  // Collective. Throws unless the path lies under --root, and leads where it does for the model.
  void check_path(const std::filesystem::path& path, const proto::SeenDirectory& directory) const;

  // Collective. Reads the batch and brings its values to their owners, as BlockExchange::to_owners() does.
  std::uint64_t load(CrashSafeFile& file, std::span<const RecordTransfer> batch, std::uint64_t rotation,
                     bool read_only) const;
};

}  // namespace millrace::server
