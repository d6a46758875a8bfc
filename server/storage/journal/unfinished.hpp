// The rules for a file that has a journal: who may change it, and what a reader sees of it. Nothing here is
// collective. `path` is where the file lies, and `name` is for messages.
#pragma once

#include <filesystem>
#include <string>

#include "server/storage/journal/writer.hpp"

namespace millrace::server {

// Whether a server is writing the file at `path`, as far as its lock and its journal tell.
WriterState state_of_writer(const std::filesystem::path& path);

// Throws if a server is known to be writing the file at `path`.
void check_no_running_writer(const std::filesystem::path& path, std::string_view name);

// Throws unless the writer that the file's journal names is known to have ended. With `user_says_so`, it
// throws only if the writer is known to be running.
void check_writer_ended(const Descriptor& file, const std::filesystem::path& path, std::string_view name,
                        bool user_says_so);

// Returns the file to its confirmed state and removes its journal. Throws, and changes nothing, if that could
// destroy another writer's values, or if the file may hold values that nobody wrote.
void prepare_for_appending(const Descriptor& file, const std::filesystem::path& path, std::string_view name);

// A reader sees what was confirmed, or this throws. Returns the header to read in place of a classic file's
// own, if that has changed since, and otherwise nothing.
std::string prepare_for_reading(const Descriptor& file, const std::filesystem::path& path,
                                std::string_view name);

}  // namespace millrace::server
