// The yardstick: what the file system gives to plain writes.
#pragma once

#include <cstdint>
#include <filesystem>

namespace millrace::launch {

// The seconds that `writers` processes take to create a scratch file in `directory`, pwrite `bytes` into it,
// a contiguous share each, and flush it and its directory.
double time_raw_write(const std::filesystem::path& directory, std::uint64_t bytes, std::uint32_t writers);

// Writes and removes as many bytes, untimed. Whichever timed write came first would otherwise pay for memory
// that the other finds ready: on a virtual machine, the first touch of a page can cost three times its write.
void rehearse_write(const std::filesystem::path& directory, std::uint64_t bytes);

}  // namespace millrace::launch
