// Moving values between a model's memory and a file. The C and the Fortran interface both end here.
#pragma once

#include <limits>

#include "tables.hpp"

namespace millrace::pio {

// A model's buffer. C does not say how long it is, and its untyped calls leave the type to the file.
struct Memory {
  static constexpr std::size_t ample = std::numeric_limits<std::size_t>::max();

  void* data;
  std::optional<Type> type;
  std::size_t room = ample;  // in elements
};

template <class T>
Memory memory_at(const T* data) {
  if constexpr (std::is_void_v<T>) {
    return {const_cast<T*>(data), std::nullopt};
  } else {
    return {const_cast<T*>(data), type_of<T>()};
  }
}

// The type of the elements in `memory`, for a variable or an attribute of type `stored`. Throws if the two do
// not convert.
Type type_in_memory(const PioFile& file, const Memory& memory, Type stored, const std::string& name);

void put_attribute(PioFile& file, int varid, const char* name, int type, PIO_Offset length,
                   const Memory& from);
void get_attribute(PioFile& file, int varid, const char* name, const Memory& to);
void get_fill_value(PioFile& file, FileVariable& variable, int* no_fill, const Memory& to);

// An empty count reaches to the present end of each dimension. Text that is shorter than its slab is padded
// with NULs, and text that is longer than its buffer is cut. Only the root calls `given` and looks at `from`.
void put_slab(PioFile& file, Variable& variable, const std::function<Slab()>& given, const Memory& from);
void get_slab(PioFile& file, const Variable& variable, Slab slab, const Memory& to);

// At the variable's current frame.
void write_array(PioFile& file, FileVariable& variable, int ioid, const Memory& from, const void* fill);
void read_array(PioFile& file, FileVariable& variable, int ioid, const Memory& to);

}  // namespace millrace::pio
