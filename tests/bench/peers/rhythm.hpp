// A model's run: it computes, writes one record of every field, and ends that output with a close or a sync.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <string>

#include "driver.hpp"

namespace peers {

enum class Rhythm : std::uint8_t {
  files,     // a file for each output: NAME.0.nc, NAME.1.nc and so on, for the path NAME.nc
  synced,    // one file, synced after each output
  reopened,  // one file, opened and closed for each output
};

Rhythm rhythm_named(const std::string& name);

// Runs the workload in `directory` once, computes once more, and finishes the library. Prints the measure
// "blocked": the time in the library's calls, from the first output to the return of finish().
void run_model(Library& library, const std::filesystem::path& directory, const std::filesystem::path& output,
               Rhythm rhythm, std::chrono::milliseconds compute);

}  // namespace peers
