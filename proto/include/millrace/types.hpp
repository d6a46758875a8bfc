// Element types, formats, options and errors, which the client library and the server both use.
#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

#define MILLRACE_API __attribute__((visibility("default")))

namespace millrace {

// netCDF's atomic types, with netCDF's numbers. `text` is its char.
enum class Type : std::uint8_t {
  int8 = 1,
  text,
  int16,
  int32,
  float32,
  float64,
  uint8,
  uint16,
  uint32,
  int64,
  uint64,
  string
};

// netcdf4_classic is stored as netcdf4 is, and holds only the types and dimensions of cdf2.
enum class Format : std::uint8_t { cdf1, cdf2, cdf5, netcdf4, netcdf4_classic };
constexpr bool is_netcdf4(Format format) {
  return format == Format::netcdf4 || format == Format::netcdf4_classic;
}

enum class Mode : std::uint8_t { read, append };
enum class Rearranger : std::uint8_t { automatic, box, subset };
enum class Transport : std::uint8_t { automatic, ipc, tcp, shm };
enum class Codec : std::uint8_t { none, deflate, zstd };

struct Compression {
  Codec codec = Codec::none;
  int level = 0;
  bool shuffle = true;

  bool operator==(const Compression&) const = default;
};

constexpr Compression deflate(int level = 1) {
  return {.codec = Codec::deflate, .level = level};
}
constexpr Compression zstd(int level = 3) {
  return {.codec = Codec::zstd, .level = level};
}

enum class ErrorCode : std::uint8_t {
  invalid = 1,   // an argument or a call that makes no sense here
  not_found,     // no such file, directory, variable, dimension or attribute
  exists,        // the file or the name is taken
  bounds,        // an index, a record or a slab outside the variable
  range,         // a value that the target type cannot hold
  unsupported,   // valid netCDF that this format, or Millrace, cannot hold
  denied,        // no permission, a read-only file, or a path that has a writer
  bad_file,      // not netCDF, truncated or damaged
  storage,       // the file system or a file-format library failed
  disagreement,  // the ranks of a job made different calls
  connection,    // the server or a rank is gone, or refused the job
};

class MILLRACE_API Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
  ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

// A C++ type that stands for one netCDF type. Plain `char` is text; `signed char` is a number.
template <class T>
concept Element = std::is_same_v<T, float> || std::is_same_v<T, double> ||
    (std::is_integral_v<T> && !std::is_same_v<T, bool> && sizeof(T) <= 8);

template <Element T>
constexpr Type type_of() {
  constexpr bool is_signed = std::is_signed_v<T>;
  if constexpr (std::is_same_v<T, char>) {
    return Type::text;
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? Type::float32 : Type::float64;
  } else if constexpr (sizeof(T) == 1) {
    return is_signed ? Type::int8 : Type::uint8;
  } else if constexpr (sizeof(T) == 2) {
    return is_signed ? Type::int16 : Type::uint16;
  } else if constexpr (sizeof(T) == 4) {
    return is_signed ? Type::int32 : Type::uint32;
  } else {
    return is_signed ? Type::int64 : Type::uint64;
  }
}

// Bytes in one element. A string has no fixed size, and gives 0.
constexpr std::size_t size_of(Type type) {
  switch (type) {
    case Type::int8:
    case Type::uint8:
    case Type::text:
      return 1;
    case Type::int16:
    case Type::uint16:
      return 2;
    case Type::int32:
    case Type::uint32:
    case Type::float32:
      return 4;
    case Type::int64:
    case Type::uint64:
    case Type::float64:
      return 8;
    case Type::string:
      break;
  }
  return 0;
}

}  // namespace millrace
