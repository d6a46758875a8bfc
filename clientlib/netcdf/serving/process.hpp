// The jobs of this process. They are never destroyed, because a model may close its files from an exit
// handler.
#pragma once

#include <mutex>

#include "clientlib/netcdf/serving/job.hpp"

namespace millrace::netcdf {

// Threads that write a file each share a job, so their calls take turns.
class OneCall {
 public:
  OneCall();

 private:
  std::lock_guard<std::recursive_mutex> lock_;
};

void note_guarding(Guarding guarding);
bool is_forked();

// These connect at their first call, and throw Unserved.
Job& job_of_this_process();
Job& job_of(RealCalls mpi, MpiHandle comm);  // collective

// Collective. Throws Unserved if the server should not write that file, and Status if the real library is to
// find out what is wrong with it.
void check_path(Job& job, const std::filesystem::path& path, bool is_new, bool clobber);

}  // namespace millrace::netcdf
