// Closes and syncs that finish in the background, for the interfaces of other libraries. This header is not
// installed, and may change in any release.
#pragma once

#include "millrace/millrace.hpp"
#include "proto/base/closing.hpp"

namespace millrace::detail {

// A function is collective only if it says so. The ranks learn of a failure at different times, so an
// interface has them agree on what failure() gives before it reports that.
struct MILLRACE_API Background {
  // The setting `close`. Throws if it is misspelt.
  static proto::Closing setting();

  // The same number in all processes of a launch, if its launcher tells which they are.
  static std::optional<std::uint64_t> launch();
  static bool is_only_process();

  // Collective. The other functions are for a job that connected with Closing::background.
  static Connection connect(const ConnectOptions& options, proto::Closing closing);

  // For a process that writes files alone. The first of a launch is often the only one that writes, so all
  // aggregators serve it. Any other has a local job.
  static Connection connect_alone(const std::string& job, proto::Closing closing);

  // Collective. They return when the server has accepted the call, and will finish it whatever becomes of the
  // ranks. The file is open for writing.
  static void sync(File& file);
  static void close(File& file);

  // Whether a sync or a close of the file has to wait, as far as this rank knows. One that is sure to fail
  // reports that itself. And the guard knows a file only by the name that it was opened with.
  static bool must_wait(File& file);

  // Whether this process has a close or a sync that the server has not finished, in any of its jobs.
  static bool is_pending();

  // The first that has failed, as far as this process has heard. After that the model can store nothing more.
  static const Error* failure();

  // For rank 0. If this is false, only the server can tell whether the file can be created.
  static bool looks_creatable(const std::filesystem::path& path, bool clobber);

  // A job keeps the definitions of the files that it closed last. This has a bit for each that, as far as
  // this rank can tell, is the file at `path` and is unchanged.
  static constexpr int most_closed_files = 16;
  static std::uint16_t matching_closed_files(Connection& connection, const std::filesystem::path& path);

  // Collective. Opens the file whose bit all ranks have, and waits for nothing.
  static File reopen(Connection& connection, int bit, const std::filesystem::path& path,
                     const OpenOptions& options);
};

}  // namespace millrace::detail
