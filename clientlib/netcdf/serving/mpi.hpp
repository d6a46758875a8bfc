// The MPI that the model has loaded. Nothing here depends on which it is: handles are passed on as they come,
// and no constant of its header is used.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "clientlib/netcdf/interposing/layer.hpp"
#include "clientlib/netcdf/serving/real_calls.hpp"

namespace millrace::netcdf {

// Two numbers that the ranks combine. The sum wraps around.
struct Tally {
  std::uint64_t largest = 0;
  std::uint64_t sum = 0;
};

// The ranks of one of the model's communicators. It lasts as long as the process.
class Ranks {
 public:
  Ranks(RealCalls mpi, MpiHandle comm);  // collective

  int rank() const { return rank_; }
  int size() const { return size_; }
  MpiHandle comm() const { return comm_; }
  MpiHandle no_info() const { return no_info_; }
  const RealCalls& mpi() const { return mpi_; }
  MpiHandle handle_in(const void* array, int index) const;
  bool is_no_datatype(MpiHandle datatype) const;
  bool are_those_of(MpiHandle comm) const;

  // The hints of `info` that say how a new file is striped.
  std::map<std::string, std::string> striping_in(MpiHandle info) const;

  // Collective.
  void combine(std::span<Tally> tallies) const;
  MpiHandle alone();  // a communicator of this rank

 private:
  RealCalls mpi_;
  MpiHandle comm_ = 0;
  MpiHandle alone_ = 0;
  MpiHandle no_info_ = 0;
  MpiHandle no_datatype_ = ~MpiHandle{0};
  std::size_t handle_bytes_ = 0;
  MpiHandle tally_type_ = 0;
  MpiHandle tally_operation_ = 0;
  int congruent_ = 0;
  int rank_ = 0;
  int size_ = 1;
};

// Some MPIs have handles of 32 bits, above which a register may hold anything.
constexpr bool is_same_handle(MpiHandle one, MpiHandle other) {
  return static_cast<std::uint32_t>(one) == static_cast<std::uint32_t>(other);
}

}  // namespace millrace::netcdf
