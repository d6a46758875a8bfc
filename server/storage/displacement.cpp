#include "server/storage/displacement.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>

#include "proto/base/errors.hpp"
#include "server/storage/files/side_files.hpp"
#include "server/storage/journal/recovery.hpp"
#include "server/storage/journal/unfinished.hpp"
#include "server/storage/replacement.hpp"

namespace millrace::server {
namespace {

// Some file systems cannot flush a directory.
void flush_directory_of(const std::filesystem::path& path) {
  const Descriptor directory(::open(path.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  const int result = directory ? ::fsync(directory.number()) : 0;
  check_system(errno == EINVAL ? 0 : result, "flush the directory of", path.string());
}

void remove_unless_written(const std::filesystem::path& path) {
  check_no_running_writer(path, path.string());
  remove_with_journal(path);
}

}  // namespace

std::filesystem::path linked_file(std::filesystem::path path) {
  constexpr int most_links = 40;
  std::error_code ignored;
  for (int links = 0; links < most_links && std::filesystem::is_symlink(path, ignored); ++links) {
    path = path.parent_path() / std::filesystem::read_symlink(path, ignored);
  }
  return path;
}

void check_displaceable(const std::filesystem::path& file) {
  const std::string name = file.string();
  if (check_replaceable(file, {}, name)) {
    check_system(::access((file.parent_path() / ".").c_str(), W_OK | X_OK), "rename", name);
    check_no_running_writer(partial_path(file), name);
    check_writer_ended(Descriptor(file, O_RDONLY | O_NONBLOCK, "open", name), file, name, false);
  }
}

void rename_with_journal(const std::filesystem::path& from, const std::filesystem::path& to) {
  check_displaceable(from);
  const std::optional<std::filesystem::path> journal =
      find_journal(Descriptor(from, O_RDONLY | O_NONBLOCK, "rename", from.string()), from);
  check_system(::rename(from.c_str(), to.c_str()), "rename", from.string());
  if (journal) {
    check_system(::rename(journal->c_str(), journal_path(to).c_str()), "rename", journal->string());
  }
  flush_directory_of(to);
}

std::optional<std::filesystem::path> displace(const std::filesystem::path& file) {
  if (!name_is_taken(file)) {
    return std::nullopt;
  }
  std::size_t number = 1;
  while (name_is_taken(displaced_path(file, number))) {
    ++number;
  }
  rename_with_journal(file, displaced_path(file, number));
  return displaced_path(file, number);
}

// The copy gets its name only when it is whole and on storage.
void settle_working_files(const std::filesystem::path& file) {
  check_no_running_writer(file, file.string());
  const std::filesystem::path shortened = shortened_path(file);
  if (!name_is_taken(file) && name_is_taken(shortened)) {
    rename_with_journal(shortened, file);
  }
  for (const std::filesystem::path& working : {shortened, constants_path(file)}) {
    remove_unless_written(partial_path(working));
    remove_unless_written(working);
  }
}

void remove_side_file(const std::filesystem::path& file) {
  const std::string suffix = file.extension();
  if (!suffix.starts_with(displaced_suffix) && suffix != constants_suffix) {
    proto::fail(ErrorCode::denied, "'", file.string(), "' is not a file that a stream may remove");
  }
  remove_unless_written(file);
}

}  // namespace millrace::server
