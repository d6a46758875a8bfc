// Calls a function of one of the model's libraries by its name.
#pragma once

#include <dlfcn.h>

#include "clientlib/netcdf/serving/real_group.hpp"

namespace millrace::netcdf {

// The arguments have the very types of the function's parameters.
struct RealCalls {
  void* library = nullptr;  // its dlopen() handle, which also leads to the libraries that it uses

  template <class Function>
  void find(const char* name, Function& function) const {
    function = reinterpret_cast<Function>(dlsym(library, name));
  }

  template <class... Arguments>
  int call(const char* name, Arguments... arguments) const {
    int (*function)(Arguments...) = nullptr;
    find(name, function);
    return function != nullptr ? function(arguments...) : NC_ENOTBUILT;
  }

  template <class... Arguments>
  void must(const char* name, Arguments... arguments) const {
    check(call(name, arguments...));
  }
};

}  // namespace millrace::netcdf
