#include "server/doctor/writes.hpp"

#include <fcntl.h>
#include <sys/resource.h>

#include <array>
#include <cstring>
#include <numeric>

#include "proto/errors.hpp"
#include "server/storage/descriptor.hpp"
#include "server/storage/mpi_io.hpp"

namespace millrace::server::doctor {
namespace {

using proto::concat;
using Word = std::uint32_t;

constexpr std::uint32_t trials = 200;
constexpr std::uint32_t words_each = 5;
constexpr rlim_t size_limit = 4096;

// Opened by all, with the server's hints. Each sees every Nth word, from its own rank on.
class InterleavedFile {
 public:
  InterleavedFile(const Team& team, const std::filesystem::path& path, const StorageSettings& settings)
      : team_(team), name_(path) {
    Hints hints;
    team.together([&] {
      hints = merge_hints(settings.hints, {});
      descriptor_ = Descriptor(path, O_RDWR | O_CREAT, "create", name_);
    });
    MPI_Info info = MPI_INFO_NULL;
    MPI_Info_create(&info);
    for (const auto& [key, value] : hints) {
      MPI_Info_set(info, key.c_str(), value.c_str());
    }
    // ROMIO takes a colon for the end of a file system's name.
    const std::string name = name_.find(':') == std::string::npos ? name_ : descriptor_.link();
    const int opened = MPI_File_open(team.comm(), name.c_str(), MPI_MODE_RDWR, info, &file_);
    MPI_Info_free(&info);
    check(opened, "open");
    interleave();
  }

  // The result is this process's own.
  int write(std::uint64_t trial, const std::array<Word, words_each>& words) {
    MPI_Status status;
    return MPI_File_write_at_all(file_, static_cast<MPI_Offset>(trial) * words_each, words.data(), words_each,
                                 MPI_UINT32_T, &status);
  }

  void close() { check(MPI_File_close(&file_), "close"); }

  void check(int result, std::string_view action) const {
    team_.together([&] {
      if (result != MPI_SUCCESS) {
        std::array<char, MPI_MAX_ERROR_STRING> reason{};
        int length = 0;
        MPI_Error_string(result, reason.data(), &length);
        proto::fail(ErrorCode::storage, "MPI-IO cannot ", action, " '", name_, "': ", reason.data());
      }
    });
  }

 private:
  void interleave() {
    MPI_Datatype spaced = MPI_DATATYPE_NULL;
    MPI_Type_create_resized(MPI_UINT32_T, 0, static_cast<MPI_Aint>(team_.size() * sizeof(Word)), &spaced);
    MPI_Type_commit(&spaced);
    const int result = MPI_File_set_view(file_, MPI_Offset{sizeof(Word)} * team_.rank(), MPI_UINT32_T, spaced,
                                         "native", MPI_INFO_NULL);
    MPI_Type_free(&spaced);
    check(result, "set a view of");
  }

  const Team& team_;
  std::string name_;
  Descriptor descriptor_;
  MPI_File file_ = MPI_FILE_NULL;
};

// Word k of the file should hold k + 1.
std::uint32_t count_wrong_trials(const std::filesystem::path& path, std::uint32_t processes) {
  const std::size_t bytes = std::size_t{processes} * words_each * sizeof(Word);
  const Descriptor file(path, O_RDONLY, "open", path.string());
  std::vector<Word> expected(bytes / sizeof(Word));
  std::uint32_t wrong = 0;
  for (std::uint32_t trial = 0; trial < trials; ++trial) {
    std::iota(expected.begin(), expected.end(), trial * processes * words_each + 1);
    const std::string found = file.read(trial * bytes, bytes, path.string());
    wrong += found.size() != bytes || std::memcmp(found.data(), expected.data(), bytes) != 0 ? 1 : 0;
  }
  return wrong;
}

}  // namespace

Finding try_small_writes(const Team& team, const std::filesystem::path& path,
                         const StorageSettings& settings) {
  if (team.size() == 1) {
    return {"not tried, since that takes several processes", Verdict::warning,
            "Give --aggregators 3 or more."};
  }
  InterleavedFile file(team, path, settings);
  int failure = MPI_SUCCESS;
  for (std::uint32_t trial = 0; trial < trials; ++trial) {
    std::array<Word, words_each> words{};
    for (std::uint32_t word = 0; word < words_each; ++word) {
      words.at(word) = (trial * words_each + word) * team.size() + team.rank() + 1;
    }
    const int result = file.write(trial, words);
    failure = failure == MPI_SUCCESS ? result : failure;
  }
  file.close();
  file.check(failure, "write");
  std::uint32_t wrong = 0;
  team.together([&] { wrong = team.rank() == 0 ? count_wrong_trials(path, team.size()) : 0; });
  if (wrong == 0) {
    return {concat(team.size(), " processes wrote into one block ", trials, " times, and nothing was lost")};
  }
  return {concat(team.size(), " processes wrote into one block ", trials, " times, and ", wrong,
                 " came out wrong"),
          Verdict::problem,
          "Use --aggregators 1 on this file system. With several, it needs an MPI-IO that does not sieve "
          "without locks (ROMIO, or Open MPI from 4.1.7 and 5.0.6) and, on NFS, the mount option noac."};
}

Finding try_failing_write(const Team& team, const std::filesystem::path& path,
                          const StorageSettings& settings) {
  InterleavedFile file(team, path, settings);
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tight{std::min(size_limit, usual.rlim_cur), usual.rlim_max};
  setrlimit(RLIMIT_FSIZE, &tight);
  std::uint64_t reported = file.write(size_limit, {}) != MPI_SUCCESS ? 1 : 0;
  setrlimit(RLIMIT_FSIZE, &usual);
  file.close();
  team.maximum({&reported, 1});
  if (reported != 0) {
    return {"a write past a file-size limit was reported as failed"};
  }
  const std::string hidden = "a write past a file-size limit was reported as a success";
  if (settings.verify || (team.rank() == 0 && hides_write_errors())) {
    return {hidden + ", so the server reads every write back", Verdict::warning,
            "ROMIO is faster and safer: leave OMPI_MCA_io unset, or use an MPI that was built with it."};
  }
  return {hidden + ", so a full disk could go unnoticed", Verdict::problem, "Run the server with --verify."};
}

}  // namespace millrace::server::doctor
