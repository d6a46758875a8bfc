// The MPI datatypes that describe a model's buffers.
#pragma once

#include <memory>
#include <vector>

#include "clientlib/netcdf/serving/mpi.hpp"
#include "millrace/types.hpp"

namespace millrace::netcdf {

// It stays usable when the model frees its own.
class Datatype {
 public:
  // Throws PnetCDF's status unless all its elements have one of netCDF's types.
  Datatype(const Ranks& ranks, MpiHandle handle);
  Datatype(const Datatype&) = delete;
  Datatype& operator=(const Datatype&) = delete;
  ~Datatype();

  Type element_type() const { return element_type_; }
  std::size_t elements() const { return bytes_ / size_of(element_type_); }
  bool is_basic() const { return is_basic_; }

  // Between `count` of these in the model's buffer, and their elements in a row.
  void pack(const void* buffer, Offset count, std::byte* packed) const;
  void unpack(const std::byte* packed, Offset count, void* buffer) const;

  std::vector<std::uint64_t> element_offsets() const;  // in bytes

 private:
  int packed_bytes(Offset count) const;

  const Ranks& ranks_;
  MpiHandle handle_;
  bool is_basic_;
  Type element_type_;
  std::size_t bytes_ = 0;
};

}  // namespace millrace::netcdf
