#include "launch/tools/bench/raw.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "launch/tools/bench/span.hpp"
#include "launch/tools/maps/mixing.hpp"
#include "launch/tools/ranks/threaded_ranks.hpp"
#include "millrace/millrace.hpp"
#include "proto/base/errors.hpp"
#include "server/system/descriptor.hpp"

namespace millrace::launch {
namespace {

namespace fs = std::filesystem;
using server::check_system;
using server::Descriptor;

constexpr std::uint64_t request_bytes = 4U << 20;

// The data is not zeros, because some file systems store those without writing them.
std::vector<std::uint64_t> noise() {
  std::vector<std::uint64_t> words(request_bytes / sizeof(std::uint64_t));
  for (std::size_t word = 0; word < words.size(); ++word) {
    words[word] = mix(word);
  }
  return words;
}

void write_range(const Descriptor& file, const std::string& name, const void* source, std::uint64_t begin,
                 std::uint64_t end) {
  while (begin < end) {
    const ssize_t written =
        pwrite(file.number(), source, std::min(request_bytes, end - begin), static_cast<off_t>(begin));
    check_system(written, "write the scratch file", name);
    begin += static_cast<std::uint64_t>(written);
  }
  check_system(fsync(file.number()), "flush the scratch file", name);
}

class ScratchFile {
 public:
  explicit ScratchFile(const fs::path& directory) : path(directory / (".millrace-raw-" + fresh_job_id())) {
    const Descriptor created(path, O_WRONLY | O_CREAT | O_EXCL, "create the scratch file", path.string());
  }
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;
  ~ScratchFile() { unlink(path.c_str()); }

  Descriptor open() const { return {path, O_WRONLY | O_NOFOLLOW, "open the scratch file", path.string()}; }

  const fs::path path;
};

}  // namespace

void warm_up_write(const fs::path& directory, std::uint64_t bytes) {
  try {
    const Descriptor nameless(directory, O_WRONLY | O_TMPFILE, "write in", directory.string());
    write_range(nameless, directory, noise().data(), 0, bytes);
  } catch (const Error&) {
    // The real write names a missing directory or a full disk better, and needs no O_TMPFILE.
  }
}

double time_raw_write(const fs::path& directory, std::uint64_t bytes, std::uint32_t writers) {
  constexpr std::uint64_t alignment = 1U << 20;
  const std::uint64_t bytes_each = proto::divide_up(proto::divide_up(bytes, writers), alignment) * alignment;
  const ScratchFile scratch(directory);
  const SharedArray<Span> spans(writers);
  ThreadedRanks threaded_ranks(writers, writers);
  threaded_ranks.run([&](std::uint32_t writer) {
    const std::vector<std::uint64_t> source = noise();
    threaded_ranks.barrier();
    spans[writer].begin = std::chrono::steady_clock::now();
    write_range(scratch.open(), scratch.path, source.data(), writer * bytes_each,
                std::min(bytes, (writer + 1) * bytes_each));
    if (writer == 0) {
      fsync(Descriptor(directory, O_RDONLY | O_DIRECTORY, "open", directory.string()).number());
    }
    spans[writer].end = std::chrono::steady_clock::now();
    threaded_ranks.barrier();
  });
  return seconds_across(spans);
}

}  // namespace millrace::launch
