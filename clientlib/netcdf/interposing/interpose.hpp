// Defining a function of another library, and finding that library's own.
#pragma once

#include <dlfcn.h>

namespace millrace::netcdf {

constexpr int not_built_status = -128;  // NC_ENOTBUILT

inline void* library_at(const void* address) {
  Dl_info found{};
  return address != nullptr && dladdr(address, &found) != 0 ? dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD)
                                                            : nullptr;
}

// The library that defines `landmark`. Python loads libraries out of the program's sight, so the search
// begins at the caller's own.
inline void* library_with(const char* landmark, const void* caller) {
  void* const calling = library_at(caller);
  const void* const found = calling != nullptr ? dlsym(calling, landmark) : nullptr;
  return library_at(found != nullptr ? found : dlsym(RTLD_DEFAULT, landmark));
}

template <class... Arguments>
int call_real(void* library, const char* name, Arguments... arguments) {
  const auto function =
      reinterpret_cast<int (*)(Arguments...)>(library != nullptr ? dlsym(library, name) : nullptr);
  return function != nullptr ? function(arguments...) : not_built_status;
}

}  // namespace millrace::netcdf

// Each function has a name of its own in C++, and the library's name for the linker. The library's header
// would declare it with other types.
#define MILLRACE_INTERPOSE(name, ...)                                               \
  [[gnu::visibility("default")]] int interposed_##name(__VA_ARGS__) __asm__(#name); \
  int interposed_##name(__VA_ARGS__)
#define MILLRACE_CALLER __builtin_return_address(0)
