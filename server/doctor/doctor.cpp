#include "server/doctor/doctor.hpp"
#include "server/storage/backend/mpi_io.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <zmq.h>

#include <algorithm>
#include <array>
#include <iomanip>
#include <iostream>
#include <thread>

#include "proto/base/arena.hpp"
#include "proto/base/errors.hpp"
#include "proto/base/printable.hpp"
#include "proto/base/spelling.hpp"
#include "server/doctor/caches.hpp"
#include "server/storage/file_systems/stripes.hpp"
#include "server/storage/storage.hpp"
#include "server/storage/versions.hpp"
#include "server/system/mpi_start.hpp"
#include "server/telemetry/status.hpp"

namespace millrace::server {
namespace {

namespace fs = std::filesystem;
using doctor::Finding;
using doctor::Verdict;
using doctor::warning_unless;
using proto::concat;
using proto::format_size;

constexpr std::uint64_t most_mpi_memory = 200U << 20;
constexpr std::uint64_t least_descriptors = 4096;
constexpr std::uint64_t descriptors_besides_ranks = 256;  // files of the pool, MPI and ZeroMQ
constexpr std::uint64_t mpi_segment = 16U << 20;          // what Open MPI 5 puts in /dev/shm for a process

using Memory = std::array<std::uint64_t, 2>;  // resident, and private writable

Memory memory_in_use() {
  return {process_memory("VmRSS:"), process_memory("VmData:")};
}

std::uint64_t least_of_all(const AggregatorGroup& group, std::uint64_t mine) {
  return ~group.largest(~mine);
}

Finding mpi_version(const AggregatorGroup& group, bool has_threads) {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  std::string version = text.data();
  version.resize(std::min(version.size(), version.find_first_of(",\n")));
  std::ranges::replace(version, '\t', ' ');
  version += concat(", ", group.size(), group.size() == 1 ? " process" : " processes");
  if (!has_threads) {
    return {.text = version + ", without threads",
            .verdict = Verdict::problem,
            .remedy = "Build against an MPI that has MPI_THREAD_FUNNELED."};
  }
  return {.text = version};
}

Finding library_versions() {
  const LibraryVersions formats = find_library_versions();
  std::array<int, 3> zeromq{};
  zmq_version(zeromq.data(), &zeromq[1], &zeromq[2]);
  const std::string text = concat("PnetCDF ", formats.pnetcdf, ", HDF5 ", formats.hdf5, ", ZeroMQ ",
                                  zeromq[0], ".", zeromq[1], ".", zeromq[2]);
  if (!formats.hdf5.starts_with(formats.hdf5_built_for + ".")) {
    return {.text = concat(text, "; built for HDF5 ", formats.hdf5_built_for),
            .verdict = Verdict::problem,
            .remedy = "Load the HDF5 that Millrace was built with, or build it again."};
  }
  if (zmq_has("curve") == 0) {
    return {.text = text + " without CURVE",
            .verdict = Verdict::warning,
            .remedy =
                "To serve on a network other than ib* or hsn*, use a ZeroMQ that was built with libsodium."};
  }
  return {.text = text};
}

Finding mpi_memory(const AggregatorGroup& group, const Memory& before) {
  group.all_to_all(std::vector<std::string>(group.size(), "?"));  // transports connect when first used
  Memory taken = memory_in_use();
  std::ranges::transform(taken, before, taken.begin(),
                         [](auto now, auto then) { return now - std::min(now, then); });
  group.maximum(taken);
  const std::string text = concat("starting MPI takes ", format_size(taken[0]), " resident and ",
                                  format_size(taken[1]), " of VmData in a process");
  return warning_unless(std::ranges::max(taken) < most_mpi_memory, text,
                        "A transport may be setting buffers aside. With Open MPI, try OMPI_MCA_btl=^openib, "
                        "and on one node OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader. Each of MPI's threads "
                        "also counts a stack of 'ulimit -s'.");
}

Finding striping(const AggregatorGroup& group, const fs::path& path, const StorageSettings& settings) {
  FoundStriping found;
  group.on_first(
      [&] { found = find_striping(create_striped(path, wanted_striping({}, settings), path.string())); });
  const auto [size, count] = found.striping;
  const std::string text = concat(format_size(size),
                                  count == all_targets ? " on all targets"
                                  : count > 0          ? concat(" on ", count, " targets")
                                                       : "",
                                  ", from ", found.source);
  if (count == 1) {
    return {.text = text,
            .verdict = Verdict::warning,
            .remedy = "One target limits a file's speed; 'millrace plan' suggests a --stripe-count."};
  }
  return {.text = settings.stripe_size == 0 || settings.stripe_size == size
                      ? text
                      : concat(text, "; the server cuts at ", format_size(settings.stripe_size), ", as set")};
}

// A server raises its soft limit to the hard one.
Finding descriptors(const AggregatorGroup& group) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const std::uint64_t most = least_of_all(group, limit.rlim_max);
  const std::string text =
      concat("an aggregator may open ", most, ", enough for about ",
             (most - std::min(most, descriptors_besides_ranks)) / 2, " ranks of its own");
  return warning_unless(most >= least_descriptors, text,
                        "Raise 'ulimit -Hn', or use more aggregators and --rearranger subset.");
}

Finding shared_staging(const AggregatorGroup& group, std::uint64_t staging) {
  bool shared = false;
  group.together(
      [&] { shared = proto::Arena(staging, proto::Arena::Sharing::by_descriptor).descriptor() >= 0; });
  if (least_of_all(group, shared ? 1 : 0) != 0) {
    return {.text = concat("a rank can share ", format_size(staging), " of staging with its aggregator")};
  }
  return {.text = concat("a rank cannot share ", format_size(staging),
                         " of staging, and will send through sockets"),
          .verdict = Verdict::warning,
          .remedy = "Raise 'ulimit -f' above --staging, and allow memfd_create in the container."};
}

Finding room_for_mpi(const AggregatorGroup& group) {
  std::error_code missing;
  const std::uint64_t mine = fs::space("/dev/shm", missing).available;
  const std::uint64_t room = least_of_all(group, missing ? 0 : mine);
  const std::string text = concat(format_size(room), " free; MPI uses it, and staging does not");
  return warning_unless(room >= mpi_segment * std::thread::hardware_concurrency(), text,
                        "Give it 16 MiB for each MPI process of a node, as with Docker's --shm-size.");
}

class Report {
 public:
  explicit Report(const AggregatorGroup& group) : prints_(group.rank() == 0) {}

  // A trial that throws does so on all processes, and has found a problem.
  void add(std::string_view subject, const std::function<Finding()>& trial) {
    Finding finding;
    try {
      finding = trial();
    } catch (const Error& error) {
      finding = {.text = error.what(),
                 .verdict = Verdict::problem,
                 .remedy = "Every process must be able to write there, and have the room and the memory."};
    }
    if (prints_) {
      print(subject, finding);
      safe_ = safe_ && finding.verdict != Verdict::problem;
    }
  }

  bool safe() const { return safe_; }

 private:
  static void print(std::string_view subject, const Finding& finding) {
    constexpr std::array verdicts{"ok", "warning", "PROBLEM"};
    constexpr int verdict_width = 9;
    constexpr int subject_width = 15;
    std::cout << std::left << std::setw(verdict_width)
              << verdicts.at(static_cast<std::size_t>(finding.verdict)) << std::setw(subject_width) << subject
              << proto::printable(finding.text) << '\n';
    if (!finding.remedy.empty()) {
      std::cout << std::string(verdict_width + subject_width, ' ') << proto::printable(finding.remedy)
                << '\n';
    }
    std::cout.flush();
  }

  bool prints_;
  bool safe_ = true;
};

}  // namespace

int examine_site(const fs::path& scratch, const StorageSettings& settings, std::uint64_t staging) {
  configure_mpi_io();
  const Memory before = memory_in_use();
  const bool has_threads = start_mpi();
  const AggregatorGroup group(MPI_COMM_WORLD);
  Report report(group);
  report.add("MPI", [&] { return mpi_version(group, has_threads); });
  report.add("libraries", library_versions);
  report.add("MPI's memory", [&] { return mpi_memory(group, before); });
  report.add("descriptors", [&] { return descriptors(group); });
  report.add("shared memory", [&] { return shared_staging(group, staging); });
  report.add("/dev/shm", [&] { return room_for_mpi(group); });
  report.add("stripes", [&] { return striping(group, scratch / "stripes", settings); });
  doctor::try_caches(group, scratch,
                     [&](std::string_view subject, const auto& trial) { report.add(subject, trial); });
  MPI_Finalize();
  return report.safe() ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace millrace::server
