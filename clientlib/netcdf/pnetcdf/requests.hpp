// PnetCDF's puts and gets, from their calls until they are carried out.
#pragma once

#include <map>

#include "clientlib/netcdf/pnetcdf/buffer.hpp"
#include "clientlib/netcdf/serving/job.hpp"
#include "clientlib/netcdf/serving/mirror.hpp"

namespace millrace::netcdf {

struct Posted {
  int varid;
  bool is_get;
  bool is_buffered;
  Parts parts;
  ModelBuffer buffer;
  int status = NC_NOERR;  // of a get that has been carried out
};

// Carries the puts out, and then the gets. If `is_collective`, every rank calls it, with any requests or
// none.
void carry_out(Job& job, Mirror& mirror, std::span<Posted> requests, bool is_collective);

// The nonblocking requests of one file, and the buffer that the model has attached for them.
class PostedRequests {
 public:
  static constexpr int none = -1;  // NC_REQ_NULL

  int add(Posted request);  // returns its id

  // Takes the requests that a wait or a cancel names, and sets their ids to `none`. Each has the place of its
  // status, or null.
  struct Taken {
    std::vector<Posted> requests;
    std::vector<int*> statuses;
    int status = NC_NOERR;
  };
  Taken take(int count, int* ids, int* statuses);

  int size() const { return static_cast<int>(posted_.size()); }

  // The buffer is only counted, because each request has room of its own.
  void attach(Offset bytes);
  void detach();
  bool has_buffer() const { return attached_ > 0; }
  Offset attached() const;
  Offset used() const { return used_; }

 private:
  void take_one(std::map<int, Posted>::iterator request, int* status, Taken& taken);

  std::map<int, Posted> posted_;
  int next_id_ = 0;
  Offset attached_ = 0;
  Offset used_ = 0;
};

}  // namespace millrace::netcdf
