// Converts between netCDF's types and shapes and HDF5's datatypes and dataspaces.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "millrace/types.hpp"
#include "proto/model/shape.hpp"
#include "server/storage/hdf5/library/handle.hpp"

namespace millrace::server::hdf5 {

// These types have native byte order. They serve both in memory and in the files that we make, so HDF5
// converts nothing.
Handle datatype(Type type);
Handle text_type(std::size_t length);

// Bytes that an element takes in a chunk. For a string, those are its address in the heap.
std::uint64_t stored_size(Type type);

struct Classified {
  Type type = Type::uint8;
  std::string unsupported;  // the kind of type, if it is none of netCDF's atomic ones
};

// A string of fixed length counts as text if the length is 1, and otherwise as a string.
Classified classify(hid_t stored);

// The memory type for reading or writing values of `type` that are stored as `stored`. Not for strings.
Handle memory_type(Type type, hid_t stored);

// Reads `count` strings of fixed or variable length, and joins them with a NUL after each. `read` is given a
// memory type and a buffer.
std::string read_strings(hid_t stored, std::size_t count, const std::function<void(hid_t, void*)>& read);
std::vector<const char*> string_pointers(std::string_view joined);

std::vector<hsize_t> sizes(const proto::Shape& shape);
Handle dataspace(const proto::Shape& shape);  // scalar if the shape is empty

}  // namespace millrace::server::hdf5
