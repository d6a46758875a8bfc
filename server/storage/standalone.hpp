// Inspects or recovers a file without a server, for the commands. The process must have no other thread.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "proto/model/schema.hpp"
#include "server/storage/journal/recovery.hpp"

namespace millrace::server {

struct FileSummary {
  std::vector<proto::Dimension> unlimited;
  std::vector<std::string> omissions;  // what `open` does not show, each as a phrase
};

FileSummary summarise_file(const std::filesystem::path& path);

// Takes the writer's lock and applies the journal. A partial file of which nothing was confirmed is removed.
// Throws unless the file's writer is known to have ended, or the user says so and nothing shows otherwise.
Recovery recover_file(const std::filesystem::path& path, bool writer_ended = false);

}  // namespace millrace::server
