#include "server/storage/files/cache_probe.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdio>

#include "proto/contact.hpp"
#include "proto/errors.hpp"
#include "server/storage/files/caching.hpp"
#include "server/storage/files/same_file.hpp"
#include "server/storage/hold.hpp"

namespace millrace::server {
namespace {

constexpr std::size_t probe_part_bytes = 1000;  // small files are the ones that clients cache whole

std::optional<std::string> first_complaint(const Team& team, bool complains, const std::string& what) {
  const Error mine(ErrorCode::storage, proto::concat("aggregator ", team.rank(), " ", what));
  const std::optional<Error> first = team.agree(complains ? std::optional(mine) : std::nullopt);
  return first ? std::optional<std::string>(first->what()) : std::nullopt;
}

}  // namespace

bool shares_one_cache(const Team& team, const std::filesystem::path& directory) {
  struct stat status {};
  ::stat(directory.c_str(), &status);
  const std::uint64_t mount =
      std::hash<std::string>()(proto::concat(proto::this_machine(), " ", status.st_dev, " ", status.st_ino));
  std::array extremes{mount, ~mount};
  team.maximum(extremes);
  return extremes[0] == ~extremes[1];
}

CacheProbe::CacheProbe(const Team& team, const std::filesystem::path& directory) : team_(team) {
  std::string token = team.rank() == 0 ? proto::random_token() : std::string();
  team.broadcast(token);
  path_ = directory / (".millrace-probe-" + token);
  renamed_ = path_.string() + "-renamed";
}

CacheProbe::~CacheProbe() {
  file_ = {};
  if (team_.rank() == 0) {
    ::unlink(path_.c_str());
    ::unlink(renamed_.c_str());
  }
}

void CacheProbe::write(std::uint64_t offset, const std::string& bytes) const {
  file_.write(std::as_bytes(std::span(bytes)), offset, "write", path_.native());
}

void CacheProbe::flush() const {
  team_.together([&] { file_.sync(path_.native()); });
}

// It leaves the whole file in every node's cache.
std::optional<std::string> CacheProbe::compare(const std::string& what) const {
  std::string found;
  team_.together([&] {
    drop_cache(file_);
    found = file_.read(0, expected_.size() + 1, path_.native());
  });
  return first_complaint(team_, found != expected_, what);
}

std::optional<std::string> CacheProbe::try_new_file() {
  expected_.assign(std::max<std::size_t>(probe_part_bytes, 2 * std::size_t{team_.size()}), '.');
  team_.together([&] {
    file_ = {};
    if (team_.rank() == 0) {
      file_ = Descriptor(path_, O_RDWR | O_CREAT | O_EXCL, "create", path_.native());
      write(0, expected_);
      file_.sync(path_.native());
    }
  });
  if (const auto blind = open_same_file(team_, file_, path_, O_RDWR, path_.native())) {
    return proto::concat("aggregator ", *blind, " does not find the file that aggregator 0 made");
  }
  return std::nullopt;
}

std::optional<std::string> CacheProbe::try_names() {
  if (auto fault = try_new_file()) {
    return fault;
  }
  team_.together([&] {
    if (team_.rank() == 0) {
      check_system(::rename(path_.c_str(), renamed_.c_str()), "rename", path_.native());
    }
  });
  return try_new_file();
}

// The first and the last aggregator each overwrite what the other wrote, and append to it.
std::optional<std::string> CacheProbe::try_flushed_writes() {
  std::optional<std::string> fault = compare("does not read what aggregator 0 wrote into a new file");
  char letter = 'a';
  for (const std::uint32_t writer : {team_.size() - 1, 0U, team_.size() - 1}) {
    expected_.assign(expected_.size() + probe_part_bytes, letter++);
    team_.together([&] {
      if (team_.rank() == writer) {
        write(0, expected_);
      }
    });
    flush();
    const auto stale = compare(proto::concat("does not read what aggregator ", writer, " wrote and flushed"));
    fault = fault ? fault : stale;
  }
  return fault;
}

// Each writes two bytes, with those of all others between them.
std::optional<std::string> CacheProbe::try_shared_page() {
  const std::string mark = "#";
  team_.together([&] {
    write(team_.rank(), mark);
    write(team_.size() + team_.rank(), mark);
  });
  expected_.replace(0, 2 * std::size_t{team_.size()}, 2 * std::size_t{team_.size()}, mark.front());
  flush();
  return compare("finds bytes missing from a page that all had written to");
}

std::optional<std::string> CacheProbe::try_writer_lock() {
  team_.together([&] {
    if (team_.rank() == 0) {
      lock_for_writing(file_, path_.native());
    }
  });
  return first_complaint(team_, team_.rank() != 0 && !is_locked(file_), "does not see aggregator 0's lock");
}

}  // namespace millrace::server
