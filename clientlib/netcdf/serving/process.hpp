// The jobs of this process. They are never destroyed, because a model may close its files from an exit
// handler.
#pragma once

#include <mutex>

#include "clientlib/netcdf/serving/job.hpp"
#include "clientlib/netcdf/serving/reasons.hpp"

namespace millrace::netcdf {

// Threads that write a file each share a job, so their calls take turns.
class OneCall {
 public:
  OneCall();
  explicit OneCall(std::try_to_lock_t);
  OneCall(const OneCall&) = delete;
  OneCall& operator=(const OneCall&) = delete;
  ~OneCall();

  bool is_outermost() const;  // and has its turn

 private:
  std::unique_lock<std::recursive_mutex> lock_;
};

void note_guarding(Guarding guarding);
bool is_forked();

// These connect at their first call, and throw Unserved.
Job& job_of_this_process();
Job& job_of(RealCalls mpi, MpiHandle comm);  // collective

// Collective. Throws Unserved if the server should not write that file, and Status if the real library is to
// find out what is wrong with it.
void check_path(Job& job, const std::filesystem::path& path, bool is_new, bool clobber);

bool is_hdf5_file(const std::filesystem::path& path);

void note_left(std::string_view library, const Opening& opening, std::string_view reason);

// Returns the file that `serve` makes, or null if the real library is to have it. That also says what is
// wrong with a path or a mode.
template <class Serve>
auto unless_unserved(std::string_view library, const Opening& opening, bool writes, Serve serve)
    -> decltype(serve()) {
  std::string_view why = reason::unusual;
  try {
    return serve();
  } catch (const Status&) {
    return nullptr;
  } catch (const Unserved& unserved) {
    why = unserved.reason;
  } catch (const Error& error) {
    if (writes && (error.code() == ErrorCode::connection || error.code() == ErrorCode::storage)) {
      throw;
    }
    writes = writes && error.code() != ErrorCode::not_found;
  }
  if (writes) {
    note_left(library, opening, why);
  }
  return nullptr;
}

}  // namespace millrace::netcdf
