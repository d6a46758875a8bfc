// The model's buffer of one put or get, and its values as the server takes or gives them.
#pragma once

#include <functional>

#include "clientlib/netcdf/pnetcdf/datatypes.hpp"
#include "clientlib/netcdf/serving/parts.hpp"

namespace millrace::netcdf {

class ModelBuffer {
 public:
  // For the call's variable of that number, of which it names `parts`. Throws PnetCDF's status.
  ModelBuffer(const Ranks& ranks, const PnetcdfCall& call, int number, Type stored, const Parts& parts,
              Format format);

  // These return NC_ERANGE if some number did not fit. A put with `must_copy` lets the model reuse its
  // buffer.
  int before_put(const std::function<std::string()>& fill, bool must_copy);
  void before_get();
  int after_get();

  void* values() const { return own_ ? own_.get() : model_; }  // in a row, and of the variable's type
  std::size_t bytes() const { return elements_ * size_of(stored_); }

 private:
  using Bytes = std::unique_ptr<std::byte[]>;

  void take_map(const Offset* map, std::span<const std::size_t> count);
  bool is_scattered() const { return datatype_ || !mapped_.empty(); }

  void* model_;
  Type stored_;
  Type type_;
  std::size_t elements_;
  std::unique_ptr<Datatype> datatype_;  // unless it is a basic one
  Offset datatypes_ = 0;
  std::vector<std::ptrdiff_t> mapped_;  // for each element, its place among those of the buffer
  Bytes own_;
};

}  // namespace millrace::netcdf
