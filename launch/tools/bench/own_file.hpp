// How `bench` knows the files that it made, which are the only ones that it replaces.
#pragma once

#include <filesystem>

#include "launch/supervise/service.hpp"
#include "proto/model/schema.hpp"

namespace millrace::launch {

// Adds a global attribute that holds the file's path, so that a copy under another name does not count.
void mark_as_benchmark(proto::Schema& schema, const std::filesystem::path& output);

// Throws unless every file that creating `output` would replace or remove has that mark.
void check_only_benchmarks_replaced(const std::filesystem::path& output, Service& service);

}  // namespace millrace::launch
