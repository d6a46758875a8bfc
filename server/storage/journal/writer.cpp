#include "server/storage/journal/writer.hpp"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <fstream>
#include <sstream>

#include "proto/base/errors.hpp"
#include "server/storage/files/writer_lock.hpp"

namespace millrace::server {
namespace {

struct ProcessStatus {
  char state = 0;  // 0 if /proc does not show the process
  std::uint64_t start_time = 0;
};

ProcessStatus process_status(const std::string& pid) {
  constexpr int fields_before_start_time = 18;
  std::string line;
  std::getline(std::ifstream("/proc/" + pid + "/stat"), line, '\0');
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  ProcessStatus status;
  fields >> status.state;
  std::string skipped;
  for (int field = 0; field < fields_before_start_time; ++field) {
    fields >> skipped;
  }
  fields >> status.start_time;
  return status;
}

Writer describe_this_process() {
  std::array<char, HOST_NAME_MAX + 1> host{};
  ::gethostname(host.data(), host.size() - 1);
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  std::error_code error;
  const std::string container = std::filesystem::read_symlink("/proc/self/ns/pid", error);
  // The /proc of another container would give other processes for our ids.
  const bool own_ids = std::filesystem::read_symlink("/proc/self", error) == std::to_string(::getpid());
  return {.host = host.data(),
          .process_table = boot.empty() || container.empty() || !own_ids ? "" : boot + container,
          .pid = static_cast<std::uint32_t>(::getpid()),
          .start_time = process_status("self").start_time};
}

const Writer& this_process() {
  static const Writer self = describe_this_process();
  return self;
}

bool process_is_running(const Writer& writer) {
  const ProcessStatus status = process_status(std::to_string(writer.pid));
  if (status.state == 0) {
    return ::kill(static_cast<pid_t>(writer.pid), 0) == 0 || errno == EPERM;  // /proc may hide other users
  }
  return status.start_time == writer.start_time && status.state != 'Z' && status.state != 'X';
}

}  // namespace

Writer become_writer(const Descriptor& journal, std::string_view name) {
  Writer writer = this_process();
  lock_for_writing(journal, name);
  writer.lock_is_unreliable = !has_reliable_locks(journal);
  return writer;
}

WriterState state_of(const Writer& writer, const Descriptor& journal) {
  if (is_locked(journal)) {
    return WriterState::running;
  }
  if (!writer.process_table.empty() && writer.process_table == this_process().process_table) {
    // This process knows its own files by their paths.
    return writer.pid != this_process().pid && process_is_running(writer) ? WriterState::running
                                                                          : WriterState::ended;
  }
  return writer.lock_is_unreliable || !has_reliable_locks(journal) ? WriterState::unknown
                                                                   : WriterState::ended;
}

}  // namespace millrace::server
