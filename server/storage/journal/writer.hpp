// The process that keeps a journal, and whether it has ended.
#pragma once

#include <cstdint>
#include <string>

#include "server/system/descriptor.hpp"

namespace millrace::server {

// All of it is empty in a journal that does not name its writer.
struct Writer {
  std::string host;           // for messages
  std::string process_table;  // tells one boot of one node, and one container in it, from all others
  std::uint32_t pid = 0;
  std::uint64_t start_time = 0;     // of the process, because its id may be given to another
  bool lock_is_unreliable = false;  // other nodes may not see its lock on the journal
};

enum class WriterState : std::uint8_t { ended, running, unknown };

// Takes the lock on a new journal, and describes this process.
Writer become_writer(const Descriptor& journal, std::string_view name);

// A writer on this node is looked for among the processes. For any other, only its lock can tell.
WriterState state_of(const Writer& writer, const Descriptor& journal);

}  // namespace millrace::server
