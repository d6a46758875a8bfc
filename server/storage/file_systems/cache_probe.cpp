#include "server/storage/file_systems/cache_probe.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdio>

#include "proto/base/errors.hpp"
#include "proto/net/contact.hpp"
#include "server/storage/files/caching.hpp"
#include "server/storage/files/mount.hpp"
#include "server/storage/files/same_file.hpp"
#include "server/storage/files/writer_lock.hpp"

namespace millrace::server {
namespace {

constexpr std::size_t probe_part_bytes = 1000;  // small files are the ones that clients cache whole

std::optional<std::string> first_probe_fault(const AggregatorGroup& group, bool failed,
                                             const std::string& what) {
  const Error mine(ErrorCode::storage, proto::concat("aggregator ", group.rank(), " ", what));
  const std::optional<Error> first = group.agree(failed ? std::optional(mine) : std::nullopt);
  return first ? std::optional<std::string>(first->what()) : std::nullopt;
}

}  // namespace

bool shares_one_cache(const AggregatorGroup& group, const std::filesystem::path& directory) {
  struct stat status {};
  ::stat(directory.c_str(), &status);
  const std::uint64_t mount =
      std::hash<std::string>()(proto::concat(proto::this_machine(), " ", status.st_dev, " ", status.st_ino));
  std::array extremes{mount, ~mount};
  group.maximum(extremes);
  return extremes[0] == ~extremes[1];
}

// MooseFS's client keeps the bytes that it has read, and which chunks are holes, until one of its threads
// handles the master's notice of a change. The writer's fsync does not wait for that, and no call of the
// reader does: not O_DIRECT, a lock, or opening the file again.
std::optional<std::string> known_cache_fault(const AggregatorGroup& group,
                                             const std::filesystem::path& directory) {
  const Descriptor handle(::open(directory.c_str(), O_PATH | O_CLOEXEC));
  return first_probe_fault(
      group, handle && mount_of(handle).type == moosefs_type,
      "uses MooseFS, whose client can return old bytes after another node has flushed new ones");
}

CacheProbe::CacheProbe(const AggregatorGroup& group, const std::filesystem::path& directory) : group_(group) {
  std::string token = group.rank() == 0 ? proto::random_token() : std::string();
  group.broadcast(token);
  path_ = directory / (".millrace-probe-" + token);
  renamed_ = path_.string() + "-renamed";
}

CacheProbe::~CacheProbe() {
  file_ = {};
  if (group_.rank() == 0) {
    ::unlink(path_.c_str());
    ::unlink(renamed_.c_str());
  }
}

void CacheProbe::write(std::uint64_t offset, const std::string& bytes) const {
  file_.write(std::as_bytes(std::span(bytes)), offset, "write", path_.native());
}

void CacheProbe::flush() const {
  group_.together([&] { file_.sync(path_.native()); });
}

// Every aggregator reads the file and compares it with expected_. That leaves the whole file in every node's
// cache.
std::optional<std::string> CacheProbe::compare(const std::string& what) const {
  std::string found;
  group_.together([&] {
    drop_cache(file_);
    found = file_.read(0, expected_.size() + 1, path_.native());
  });
  return first_probe_fault(group_, found != expected_, what);
}

std::optional<std::string> CacheProbe::try_new_file() {
  expected_.assign(std::max<std::size_t>(probe_part_bytes, 2 * std::size_t{group_.size()}), '.');
  group_.together([&] {
    file_ = {};
    if (group_.rank() == 0) {
      file_ = Descriptor(path_, O_RDWR | O_CREAT | O_EXCL, "create", path_.native());
      write(0, expected_);
      file_.sync(path_.native());
    }
  });
  const auto without_file = open_same_file(group_, file_, path_, O_RDWR, path_.native());
  if (without_file) {
    return proto::concat("aggregator ", *without_file, " does not find the file that aggregator 0 made");
  }
  return std::nullopt;
}

std::optional<std::string> CacheProbe::try_names() {
  auto fault = try_new_file();
  if (fault) {
    return fault;
  }
  group_.on_first([&] { check_system(::rename(path_.c_str(), renamed_.c_str()), "rename", path_.native()); });
  return try_new_file();
}

// The first and the last aggregator each overwrite what the other wrote, and append to it.
std::optional<std::string> CacheProbe::try_flushed_writes() {
  std::optional<std::string> fault = compare("does not read what aggregator 0 wrote into a new file");
  char letter = 'a';
  for (const std::uint32_t writer : {group_.size() - 1, 0U, group_.size() - 1}) {
    expected_.assign(expected_.size() + probe_part_bytes, letter++);
    group_.together([&] {
      if (group_.rank() == writer) {
        write(0, expected_);
      }
    });
    flush();
    const auto stale = compare(proto::concat("does not read what aggregator ", writer, " wrote and flushed"));
    fault = fault ? fault : stale;
  }
  return fault;
}

// Each aggregator writes two bytes, with a byte of every other aggregator between them.
std::optional<std::string> CacheProbe::try_shared_page() {
  const std::string mark = "#";
  group_.together([&] {
    write(group_.rank(), mark);
    write(group_.size() + group_.rank(), mark);
  });
  expected_.replace(0, 2 * std::size_t{group_.size()}, 2 * std::size_t{group_.size()}, mark.front());
  flush();
  return compare("finds bytes missing from a page that all had written to");
}

std::optional<std::string> CacheProbe::try_writer_lock() {
  group_.on_first([&] { lock_for_writing(file_, path_.native()); });
  return first_probe_fault(group_, group_.rank() != 0 && !is_locked(file_),
                           "does not see aggregator 0's lock");
}

}  // namespace millrace::server
