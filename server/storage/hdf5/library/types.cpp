#include "server/storage/hdf5/library/types.hpp"

#include <cstring>

#include "proto/base/errors.hpp"

namespace millrace::server::hdf5 {
namespace {

Handle copy_of(hid_t type) {
  return {H5Tcopy(type), "copy a type"};
}

hid_t native_number(Type type) {
  switch (type) {
    case Type::int8:
      return H5T_NATIVE_INT8;
    case Type::int16:
      return H5T_NATIVE_INT16;
    case Type::int32:
      return H5T_NATIVE_INT32;
    case Type::int64:
      return H5T_NATIVE_INT64;
    case Type::uint16:
      return H5T_NATIVE_UINT16;
    case Type::uint32:
      return H5T_NATIVE_UINT32;
    case Type::uint64:
      return H5T_NATIVE_UINT64;
    case Type::float32:
      return H5T_NATIVE_FLOAT;
    case Type::float64:
      return H5T_NATIVE_DOUBLE;
    default:
      return H5T_NATIVE_UINT8;
  }
}

Classified classify_number(hid_t stored, H5T_class_t kind) {
  const std::size_t size = H5Tget_size(stored);
  for (const Type type : {Type::int8, Type::int16, Type::int32, Type::int64, Type::uint8, Type::uint16,
                          Type::uint32, Type::uint64, Type::float32, Type::float64}) {
    const hid_t native = native_number(type);
    if (size_of(type) == size && H5Tget_class(native) == kind &&
        (kind == H5T_FLOAT || H5Tget_sign(native) == H5Tget_sign(stored))) {
      return {.type = type};
    }
  }
  return {.unsupported = proto::concat(size * 8, kind == H5T_FLOAT ? "-bit float" : "-bit integer")};
}

std::string read_fixed_strings(hid_t stored, std::size_t count,
                               const std::function<void(hid_t, void*)>& read) {
  const std::size_t width = H5Tget_size(stored);
  std::string padded(proto::checked_product(count, width), '\0');
  read(stored, padded.data());
  std::string joined;
  for (std::size_t at = 0; at < padded.size(); at += width) {
    joined.append(&padded[at], ::strnlen(&padded[at], width)).push_back('\0');
  }
  return joined;
}

}  // namespace

Handle text_type(std::size_t length) {
  Handle type = copy_of(H5T_C_S1);
  check(H5Tset_size(type, length), "size a string type");
  return type;
}

Handle datatype(Type type) {
  if (type == Type::string) {
    Handle strings = text_type(H5T_VARIABLE);
    check(H5Tset_cset(strings, H5T_CSET_UTF8), "set the encoding of a string type");
    return strings;
  }
  return type == Type::text ? text_type(1) : copy_of(native_number(type));
}

std::uint64_t stored_size(Type type) {
  return type == Type::string ? 16 : size_of(type);
}

Classified classify(hid_t stored) {
  switch (const H5T_class_t kind = H5Tget_class(stored)) {
    case H5T_INTEGER:
    case H5T_FLOAT:
      return classify_number(stored, kind);
    case H5T_STRING:
      return {.type = H5Tis_variable_str(stored) > 0 || H5Tget_size(stored) > 1 ? Type::string : Type::text};
    case H5T_COMPOUND:
      return {.unsupported = "compound"};
    case H5T_ENUM:
      return {.unsupported = "enum"};
    case H5T_VLEN:
      return {.unsupported = "vlen"};
    case H5T_OPAQUE:
      return {.unsupported = "opaque"};
    case H5T_ARRAY:
      return {.unsupported = "array"};
    case H5T_REFERENCE:
      return {.unsupported = "reference"};
    default:
      return {.unsupported = "an HDF5 type that netCDF lacks"};
  }
}

// Text keeps its stored type, because a conversion between two kinds of padding would replace a lone
// character by its terminator.
Handle memory_type(Type type, hid_t stored) {
  return type == Type::text ? copy_of(stored) : datatype(type);
}

std::string read_strings(hid_t stored, std::size_t count, const std::function<void(hid_t, void*)>& read) {
  if (H5Tis_variable_str(stored) <= 0) {
    return read_fixed_strings(stored, count, read);
  }
  const Handle type = text_type(H5T_VARIABLE);
  check(H5Tset_cset(type, H5Tget_cset(stored)), "set the encoding of a string type");
  std::vector<char*> pointers(count);
  read(type, pointers.data());
  std::string joined;
  for (char* pointer : pointers) {
    joined.append(pointer != nullptr ? pointer : "").push_back('\0');
    H5free_memory(pointer);
  }
  return joined;
}

std::vector<const char*> string_pointers(std::string_view joined) {
  std::vector<const char*> pointers;
  std::size_t at = 0;
  for (std::size_t end = joined.find('\0'); end != std::string_view::npos; end = joined.find('\0', at)) {
    pointers.push_back(&joined[at]);
    at = end + 1;
  }
  return pointers;
}

std::vector<hsize_t> sizes(const proto::Shape& shape) {
  return {shape.begin(), shape.end()};
}

Handle dataspace(const proto::Shape& shape) {
  return {shape.empty() ? H5Screate(H5S_SCALAR)
                        : H5Screate_simple(static_cast<int>(shape.size()), sizes(shape).data(), nullptr),
          "make a dataspace"};
}

}  // namespace millrace::server::hdf5
