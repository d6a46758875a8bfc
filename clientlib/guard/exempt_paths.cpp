#include "clientlib/guard/exempt_paths.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>

namespace millrace::client {
namespace {

constexpr auto system_directories = std::to_array<std::string_view>(
    {"/proc", "/sys", "/dev", "/etc", "/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/share"});

// These lead to ordinary files, although they lie in those directories.
constexpr auto ways_out = std::to_array<std::string_view>({"/../", "/proc/self/cwd/", "/proc/self/root/"});
constexpr std::string_view memory_directory = "/dev/shm";

// How Open MPI, MPICH, PMIx, UCX and libfabric begin the names of their shared memory.
constexpr auto mpi_segments =
    std::to_array<std::string_view>({"vader_segment", "sm_segment", "osc_sm", "osc_rdma", "open_mpi",
                                     "mpich_shar", "mpich_shm", "Intel_MPI", "ucx_", "psm", "fi_"});

// The same for their session directories, which lie wherever temporary files do.
constexpr auto mpi_directories =
    std::to_array<std::string_view>({"/openmpi-sessions-", "/pmix_dstor_", "/spmix_appdir_"});

// A user might begin a name like this too. MPI's go on with the host, and end with the user's number.
constexpr auto launchers_directories = std::to_array<std::string_view>({"/ompi.", "/prte.", "/prterun."});

bool has_launchers_directory(std::string_view path, std::string_view start) {
  const std::size_t at = path.find(start);
  if (at == std::string_view::npos) {
    return false;
  }
  std::string_view rest = path.substr(at + start.size());
  rest = rest.substr(0, rest.find('/'));
  const std::size_t dot = rest.rfind('.');
  std::array<char, 16> user{};
  const std::string_view number(user.data(), std::to_chars(user.begin(), user.end(), getuid()).ptr);
  return dot != std::string_view::npos && rest.substr(dot + 1) == number;
}

bool lies_in(std::string_view path, std::string_view directory) {
  return path.starts_with(directory) && (path.size() == directory.size() || path[directory.size()] == '/');
}

}  // namespace

bool is_exempt(std::string_view path) {
  const auto is_part = [&](std::string_view part) { return path.find(part) != std::string_view::npos; };
  if (!path.starts_with('/') || std::ranges::any_of(ways_out, is_part)) {
    return false;
  }
  if (std::ranges::any_of(mpi_directories, is_part) ||
      std::ranges::any_of(launchers_directories,
                          [&](std::string_view start) { return has_launchers_directory(path, start); })) {
    return true;
  }
  if (lies_in(path, memory_directory)) {
    const std::string_view name = path.substr(std::min(path.size(), memory_directory.size() + 1));
    return name.find('/') == std::string_view::npos &&
           std::ranges::any_of(mpi_segments, [&](std::string_view start) { return name.starts_with(start); });
  }
  return std::ranges::any_of(system_directories,
                             [&](std::string_view directory) { return lies_in(path, directory); });
}

}  // namespace millrace::client
