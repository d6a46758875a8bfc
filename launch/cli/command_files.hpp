// The files that a command reads and writes, and the one rule on which paths it may write.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace millrace::launch {

struct CommandFile {
  std::string role;             // for messages: "the input", "the trace"
  std::filesystem::path path;   // empty if the command was not given one
  bool through_server = false;  // an output that the server creates, with its side files
};

struct CommandFiles {
  std::vector<CommandFile> inputs;
  std::vector<CommandFile> outputs;
};

// Throws if writing an output could change, rename or remove an input or another output, under any name.
void check_outputs(const CommandFiles& files);

// The absolute path after following every symbolic link, even a last one whose target does not exist yet.
std::filesystem::path followed(const std::filesystem::path& path);

// The data files that the server may replace or remove when it creates `output`: the file itself, and its
// unfinished forms. They need not exist, and each may have a journal.
std::vector<std::filesystem::path> replaced_by(const std::filesystem::path& output);

}  // namespace millrace::launch
