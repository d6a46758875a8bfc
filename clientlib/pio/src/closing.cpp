#include "closing.hpp"

#include "clientlib/guard/background.hpp"

namespace millrace::pio {
namespace {

using detail::Background;

bool goes_to_background(PioFile& file) {
  System& system = *file.system;
  if (!system.job().closes_in_background()) {
    return false;
  }
  const bool must_wait = !file.writable || Background::must_wait(file.handle);
  return system.job().agree(*system.comm, must_wait ? 1 : 0) == 0;
}

// A system with other ranks learns of a failure when it next creates, opens, syncs or closes a file.
void tell_systems_with_ranks_of(const System& closing) {
  for (auto& [id, system] : tables().systems.entries) {
    int likeness = MPI_UNEQUAL;
    if (system.joined) {
      MPI_Comm_compare(system.comm->get(), closing.comm->get(), &likeness);
    }
    if (likeness != MPI_UNEQUAL) {
      system.joined->note_background_close();
    }
  }
}

}  // namespace

void sync(PioFile& file) {
  if (goes_to_background(file)) {
    tell_systems_with_ranks_of(*file.system);
    Background::sync(file.handle);
  } else {
    file.handle.sync();
  }
}

void close(PioFile& file) try {
  if (goes_to_background(file)) {
    tell_systems_with_ranks_of(*file.system);
    Background::close(file.handle);
  } else if (file.system->job().closes_in_background() && !file.writable) {
    file.handle.abandon();  // closing would wait behind the job's output
  } else {
    file.handle.close();
  }
} catch (const Failure&) {
  file.handle.abandon();
  throw;
}

}  // namespace millrace::pio
