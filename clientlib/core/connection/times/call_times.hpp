// At which calls a rank's time went.
#pragma once

#include <array>
#include <string_view>

#include "proto/wire/messages.hpp"

namespace millrace::client {

// A call into the library. The names serve every interface, so `finish` is also the wait in MPI_Finalize.
enum class CallKind : std::uint8_t {
  connect,
  decomposition,
  create,
  open,
  define,
  write,
  read,
  put,
  get,
  check,
  sync,
  close,
  streams,
  finish
};

class CallTimes {
 public:
  void add(CallKind kind, proto::Instant::duration time) { times_.at(proto::index_of(kind)) += time; }
  proto::Instant::duration total() const;
  wire::TimeReport report() const;  // with the calls alone

 private:
  std::array<proto::Instant::duration, proto::index_of(CallKind::finish) + 1> times_{};
};

// Adds all but the time connected.
void add_times(wire::TimeReport& sum, const wire::TimeReport& more);

// The guard's waits belong to the process, and to none of its jobs. They are reported together, under the
// name of the longest.
void note_guards_time(std::string_view operation, std::string_view path, proto::Instant::duration time);
wire::TimeReport with_guards_time(wire::TimeReport of_program);

}  // namespace millrace::client
