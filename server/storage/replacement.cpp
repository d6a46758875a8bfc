#include "server/storage/replacement.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <cstdio>
#include <set>

#include "proto/base/errors.hpp"
#include "server/storage/files/side_files.hpp"
#include "server/storage/journal/journal_file.hpp"
#include "server/storage/journal/recovery.hpp"
#include "server/storage/journal/unfinished.hpp"
#include "server/system/log.hpp"

namespace millrace::server {
namespace {

bool holds_nothing_confirmed(const std::filesystem::path& partial, std::string_view name) {
  const Descriptor file(::open(partial.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  return file && state_of_writer(partial) == WriterState::ended &&
         (file.size(name) == 0 || examine(file, partial, name).outcome == Recovery::nothing_confirmed);
}

// A user may have renamed NAME.partial to NAME, and left its journal where it was.
void move_journal_to_renamed_file(const std::filesystem::path& target) {
  const Descriptor file(::open(target.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  const std::filesystem::path own = journal_path(target);
  const auto journal = file ? find_journal(file, target) : std::nullopt;
  if (journal && *journal != own && (!name_is_taken(own) || JournalReader(own).exists())) {
    check_system(::rename(journal->c_str(), own.c_str()), "rename", journal->string());
  }
}

// Users remove some of those files, so the numbers may have gaps.
std::set<std::size_t> earlier_numbers(const std::filesystem::path& partial) {
  std::set<std::size_t> numbers;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(absolute(partial, error).parent_path(), error), end;
       !error && entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    std::size_t number = 0;
    std::from_chars(&name[name.find_last_not_of("0123456789") + 1], name.data() + name.size(), number);
    if (number > 0 && earlier_path(partial, number).filename() == name) {
      numbers.insert(number);
    }
  }
  return numbers;
}

void set_aside(const std::filesystem::path& partial, std::string_view name) {
  const std::set<std::size_t> taken = earlier_numbers(partial);
  std::size_t number = taken.empty() ? 1 : *taken.rbegin() + 1;
  while (name_is_taken(earlier_path(partial, number))) {  // the directory may not be readable
    ++number;
  }
  const std::filesystem::path earlier = earlier_path(partial, number);
  check_system(::rename(partial.c_str(), earlier.c_str()), "set aside", partial.string());
  if (JournalReader(journal_path(partial)).exists()) {
    check_system(::rename(journal_path(partial).c_str(), journal_path(earlier).c_str()),
                 "set aside the journal of", partial.string());
  }
  log_warning(proto::concat("what an earlier run left unfinished of '", name, "' is kept as '",
                            earlier.filename().string(), "' until a new file takes that name"));
}

}  // namespace

bool name_is_taken(const std::filesystem::path& path) {
  struct stat status {};
  return ::lstat(path.c_str(), &status) == 0;
}

bool has_regular_file(const std::filesystem::path& path, std::string_view action, std::string_view name) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) {
    check_system(errno == ENOENT ? 0 : -1, action, name);
    return false;
  }
  if (S_ISDIR(status.st_mode)) {
    fail_system(EISDIR, action, name);
  }
  if (!S_ISREG(status.st_mode)) {
    proto::fail(ErrorCode::invalid, "cannot ", action, " '", name, "': it is not a regular file");
  }
  return true;
}

bool check_replaceable(const std::filesystem::path& target, const proto::FileOptions& options,
                       std::string_view name) {
  const bool replaces = has_regular_file(target, "create", name);
  if (replaces && !options.clobber) {
    fail_system(EEXIST, "create", name);
  }
  if (replaces) {
    check_system(::access(target.c_str(), W_OK), "replace", name);  // rename() does not check this
  }
  check_no_running_writer(target, name);
  const std::filesystem::path journal = journal_path(target);
  if (options.publish_at_sync && name_is_taken(journal) && !JournalReader(journal).exists()) {
    fail_without_journal(EEXIST, journal, name);
  }
  return replaces;
}

// A directory is listed only where there is a sign of such files, because that can take long.
std::vector<std::filesystem::path> free_partial_name(const std::filesystem::path& target,
                                                     std::string_view name) {
  const std::filesystem::path partial = partial_path(target);
  if (JournalReader(journal_path(partial)).exists()) {
    check_no_running_writer(partial, name);
    move_journal_to_renamed_file(target);
  }
  const bool was_taken = name_is_taken(partial);
  if (was_taken) {
    check_no_running_writer(partial, name);
    if (holds_nothing_confirmed(partial, name)) {
      check_system(::unlink(partial.c_str()), "replace", partial.string());
    } else {
      set_aside(partial, name);
    }
    ::unlink(moving_path(partial).c_str());
  }
  remove_journal(journal_path(partial));
  return was_taken || name_is_taken(earlier_path(partial, 1)) ? earlier_partials(partial)
                                                              : std::vector<std::filesystem::path>();
}

std::vector<std::filesystem::path> earlier_partials(const std::filesystem::path& partial) {
  std::vector<std::filesystem::path> found;
  for (const std::size_t number : earlier_numbers(partial)) {
    found.push_back(earlier_path(partial, number));
  }
  return found;
}

void remove_with_journal(const std::filesystem::path& path) {
  ::unlink(path.c_str());
  ::unlink(journal_path(path).c_str());
}

}  // namespace millrace::server
