#include "clientlib/netcdf/serving/mpi.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

namespace millrace::netcdf {
namespace {

void combine_tallies(const Tally* others, Tally* own, const int* count, const void*) {
  for (int i = 0; i < *count; ++i) {
    own[i] = {.largest = std::max(own[i].largest, others[i].largest), .sum = own[i].sum + others[i].sum};
  }
}

}  // namespace

Ranks::Ranks(RealCalls mpi, MpiHandle comm) : mpi_(mpi) {
  constexpr int digits_in_64_bits = 18;
  mpi_.must("MPI_Comm_dup", comm, &comm_);
  mpi_.must("MPI_Comm_compare", comm, comm_, &congruent_);
  mpi_.must("MPI_Comm_rank", comm_, &rank_);
  mpi_.must("MPI_Comm_size", comm_, &size_);
  mpi_.must("MPI_Info_create", &no_info_);
  mpi_.must("MPI_Info_free", &no_info_);  // which leaves MPI_INFO_NULL
  MpiHandle word = 0;
  mpi_.must("MPI_Type_create_f90_integer", digits_in_64_bits, &word);
  mpi_.must("MPI_Type_contiguous", 1, word, &no_datatype_);
  mpi_.must("MPI_Type_free", &no_datatype_);
  handle_bytes_ = no_datatype_ >> 32U == UINT32_MAX ? sizeof(int) : sizeof(void*);
  mpi_.must("MPI_Type_contiguous", 2, word, &tally_type_);
  mpi_.must("MPI_Type_commit", &tally_type_);
  mpi_.must("MPI_Op_create", &combine_tallies, 1, &tally_operation_);
}

MpiHandle Ranks::handle_in(const void* array, int index) const {
  MpiHandle handle = 0;
  std::memcpy(&handle, static_cast<const std::byte*>(array) + index * handle_bytes_, handle_bytes_);
  return handle;
}

bool Ranks::is_no_datatype(MpiHandle datatype) const {
  return is_same_handle(datatype, no_datatype_);
}

bool Ranks::are_those_of(MpiHandle comm) const {
  int likeness = 0;
  mpi_.must("MPI_Comm_compare", comm, comm_, &likeness);
  return likeness == congruent_;
}

std::map<std::string, std::string> Ranks::striping_in(MpiHandle info) const {
  std::map<std::string, std::string> hints;
  for (const char* const name : {"striping_factor", "striping_unit"}) {
    std::array<char, 32> value{};
    int is_given = 0;
    if (!is_same_handle(info, no_info_)) {
      mpi_.must("MPI_Info_get", info, name, static_cast<int>(value.size() - 1), value.data(), &is_given);
    }
    if (is_given != 0) {
      hints[name] = value.data();
    }
  }
  return hints;
}

void Ranks::combine(std::span<Tally> tallies) const {
  const std::vector own(tallies.begin(), tallies.end());
  mpi_.must("MPI_Allreduce", own.data(), tallies.data(), static_cast<int>(own.size()), tally_type_,
            tally_operation_, comm_);
}

MpiHandle Ranks::alone() {
  if (alone_ == 0) {
    mpi_.must("MPI_Comm_split", comm_, rank_, 0, &alone_);
  }
  return alone_;
}

}  // namespace millrace::netcdf
