#include "server/storage/journal/unfinished.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <tuple>

#include "proto/base/errors.hpp"
#include "server/storage/files/side_files.hpp"
#include "server/storage/files/writer_lock.hpp"
#include "server/storage/journal/journal_file.hpp"
#include "server/storage/journal/recovery.hpp"
#include "server/system/log.hpp"

namespace millrace::server {
namespace {

// A copy of a journal has no writer.
WriterState writer_state_in(const JournalReader& journal) {
  if (!journal.exists() || journal.is_left()) {
    return WriterState::ended;
  }
  if (journal.size() == 0) {
    return is_locked(journal.descriptor()) ? WriterState::running : WriterState::ended;
  }
  const JournalEntry first = journal[0];
  return first.own_identity == identity_of(journal.descriptor())
             ? state_of(first.writer, journal.descriptor())
             : WriterState::ended;
}

// While unconfirmed values show, the writer keeps the journal's time at or after the file's.
bool changed_after_journal(const Descriptor& file, const std::filesystem::path& journal) {
  struct stat data {};
  struct stat stamp {};
  return ::fstat(file.number(), &data) != 0 || ::stat(journal.c_str(), &stamp) != 0 ||
         std::tie(data.st_mtim.tv_sec, data.st_mtim.tv_nsec) >
             std::tie(stamp.st_mtim.tv_sec, stamp.st_mtim.tv_nsec);
}

void check_values_were_written(const Examination& found, std::string_view name) {
  if (found.outcome == Recovery::nothing_confirmed) {
    proto::fail(ErrorCode::bad_file, "cannot open '", name,
                "': it has been neither synced nor closed, so any of its values may be missing");
  }
  if (found.outcome == Recovery::other_content && found.shows_unconfirmed_values) {
    proto::fail(ErrorCode::bad_file, "cannot open '", name,
                "': its writer did not close it, and another program has changed it since, so it may hold "
                "values that nobody wrote. To use it as it is, remove '",
                found.journal.string(), "'");
  }
}

}  // namespace

WriterState state_of_writer(const std::filesystem::path& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  return file && is_locked(file) ? WriterState::running : writer_state_in(JournalReader(journal_path(path)));
}

void check_no_running_writer(const std::filesystem::path& path, std::string_view name) {
  if (state_of_writer(path) == WriterState::running) {
    fail_locked(name);
  }
}

void check_writer_ended(const Descriptor& file, const std::filesystem::path& path, std::string_view name,
                        bool user_says_so) {
  const JournalReader journal(find_journal(file, path).value_or(journal_path(path)));
  const WriterState state = writer_state_in(journal);
  if (state == WriterState::running) {
    fail_locked(name);
  }
  if (state == WriterState::unknown && !user_says_so) {
    const Writer writer = journal[0].writer;
    proto::fail(ErrorCode::denied, "cannot write '", name, "': its last writer",
                writer.pid != 0 ? proto::concat(", process ", writer.pid, " on ", writer.host, ",") : "",
                " may still be running, and this file system's locks cannot tell. Once it has ended, run "
                "'millrace recover --writer-ended' on the file");
  }
}

void prepare_for_appending(const Descriptor& file, const std::filesystem::path& path, std::string_view name) {
  if (file.links(name) > 1 && !has_reliable_locks(file)) {
    proto::fail(ErrorCode::denied, "cannot write '", name,
                "': it has other hard links, and this file system's locks cannot tell whether another "
                "writer uses one");
  }
  if (!find_journal(file, path)) {
    return;
  }
  check_writer_ended(file, path, name, false);
  const Examination found = examine(file, path, name);
  check_values_were_written(found, name);
  if (found.outcome == Recovery::restored && found.shows_unconfirmed_values &&
      changed_after_journal(file, found.journal)) {
    proto::fail(ErrorCode::bad_file, "cannot append to '", name,
                "': its writer did not close it, and another program may since have written to what was not "
                "confirmed. Run 'millrace recover' on it to drop that, or remove '",
                found.journal.string(), "' to keep it");
  }
  const Recovery outcome = recover(file, path, name);
  if (outcome == Recovery::restored || outcome == Recovery::last_sync_kept) {
    log_warning(
        proto::concat("'", name, "' was not closed by its last writer, and is now as the last sync left it"));
  }
  remove_journal(found.journal);
  remove_journal(journal_path(path));  // that of a file which had this name before
}

std::string prepare_for_reading(const Descriptor& file, const std::filesystem::path& path,
                                std::string_view name) {
  const Examination found = examine(file, path, name);
  check_values_were_written(found, name);
  if (found.outcome != Recovery::restored || found.is_as_confirmed) {
    return {};
  }
  if (found.header.starts_with("CDF")) {
    return found.header;  // all else that has changed lies past what this header describes
  }
  const bool ended = writer_state_in(JournalReader(found.journal)) == WriterState::ended;
  proto::fail(ErrorCode::bad_file, "cannot open '", name, "': it has changes that no sync has confirmed. ",
              ended ? "Its writer has ended, so run 'millrace recover' on it"
                    : "Open it after its writer's next sync");
}

}  // namespace millrace::server
