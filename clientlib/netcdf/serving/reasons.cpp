#include "clientlib/netcdf/serving/reasons.hpp"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <map>
#include <string>

namespace millrace::netcdf {
namespace {

struct Counts {
  pid_t process = getpid();
  std::map<std::pair<std::string_view, std::string_view>, long> files;  // by library and reason
};

// A forked child counts anew. It is never destroyed, because the notes are written after all destructors.
Counts& counts() {
  static Counts& all = *new Counts;
  if (all.process != getpid()) {
    all = {};
  }
  return all;
}

// A bare system call passes the guard by. The file exists only under `millrace run --intercept`.
[[gnu::destructor]] void write_notes() {
  const char* const contact = std::getenv("MILLRACE_CONTACT");
  std::string lines;
  std::erase_if(counts().files, [](const auto& each) { return each.second == 0; });
  for (const auto& [note, files] : counts().files) {
    lines.append(std::to_string(files))
        .append(" ")
        .append(note.first)
        .append(" ")
        .append(note.second)
        .append("\n");
  }
  if (contact == nullptr || lines.empty()) {
    return;
  }
  const auto notes = static_cast<int>(syscall(
      SYS_openat, AT_FDCWD, proto::intercept_notes_of(contact).c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  if (notes >= 0) {
    [[maybe_unused]] const ssize_t written = ::write(notes, lines.data(), lines.size());
    ::close(notes);
  }
}

}  // namespace

void note_served(std::string_view library, int files) {
  counts().files[{library, proto::served_note}] += files;
}

void note_unserved(std::string_view library, std::string_view reason) {
  ++counts().files[{library, reason}];
}

}  // namespace millrace::netcdf
