// Whether a job's closes and syncs wait for storage.
#pragma once

#include <cstdint>

namespace millrace::proto {

enum class Closing : std::uint8_t {
  // The values of the setting `close`, which is for the interfaces of other libraries.
  background,
  wait,

  // They wait in spite of the setting, because a process of the model could tell that they are pending.
  unguarded,            // the guard does not see its file operations
  several_executables,  // its executable may lack the guard
  unknown_launch,       // nothing tells it to which model it belongs

  by_call,  // the job uses Millrace's own interface, whose calls say whether they wait
};

}  // namespace millrace::proto
