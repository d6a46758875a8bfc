// Where this installation has its libraries.
#pragma once

#include <dlfcn.h>

#include <filesystem>

namespace millrace::launch {

inline std::filesystem::path library_directory() {
  Dl_info client{};
  dladdr(dlsym(RTLD_DEFAULT, "millrace_connect"), &client);
  return std::filesystem::canonical(client.dli_fname).parent_path();
}

}  // namespace millrace::launch
