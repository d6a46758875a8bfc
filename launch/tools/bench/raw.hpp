// Measures the file system's speed with plain writes, as the baseline of a benchmark.
#pragma once

#include <cstdint>
#include <filesystem>

namespace millrace::launch {

// The seconds that `writers` processes take to open a new scratch file in `directory`, pwrite `bytes` into
// it, a contiguous range each, and flush it and its directory.
double time_raw_write(const std::filesystem::path& directory, std::uint64_t bytes, std::uint32_t writers);

// Writes and removes `bytes`, untimed. Otherwise the first of the two timed writes (Millrace's and the raw
// one) would alone pay for touching new memory, which on a virtual machine can cost three times the write.
void warm_up_write(const std::filesystem::path& directory, std::uint64_t bytes);

}  // namespace millrace::launch
