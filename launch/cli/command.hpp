// The subcommands, described as data, so that only one file needs the argument parser.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "launch/cli/command_files.hpp"
#include "launch/cli/settings.hpp"

namespace millrace::launch {

// An argument of one command only. What several commands share is a Setting.
struct Option {
  std::string name;   // "--frames", or "IN" for a positional argument
  std::string value;  // what the help shows as its value; a flag without one is a switch
  std::string help;
  std::function<void(const std::string&)> take;  // called for each occurrence; throws an Error to refuse it
  bool required = false;
};

// These make options that set `target`, which must outlive them.
template <class Target, class Parse>
Option value_option(const std::string& name, const std::string& value, const std::string& help,
                    Target& target, Parse parse) {
  return {.name = name, .value = value, .help = help, .take = [&target, parse](const std::string& text) {
            target = parse(text);
          }};
}

inline Option switch_option(const std::string& name, const std::string& help, bool& target) {
  return value_option(name, "", help, target, [](const std::string&) { return true; });
}

inline Option required(Option argument) {
  argument.required = true;
  return argument;
}

// A `parse` for whole numbers.
inline auto count_within(std::uint64_t least, std::uint64_t most) {
  return [=](const std::string& text) { return parse_count(text, least, most); };
}

struct Invocation {
  Configuration configuration;
  std::vector<std::string> program;  // what followed "--"
};

// Returns the server's settings, and throws unless they name a contact file.
const server::Settings& settings_with_contact(const Invocation& invocation);

struct Command {
  std::string name;
  std::string help;   // empty for one that only Millrace itself runs
  Scopes scopes = 0;  // of the settings that it takes
  std::vector<Option> options;
  bool takes_program = false;
  std::function<CommandFiles()> files;            // that its options name; those of the settings are added
  std::function<int(const Invocation&)> execute;  // returns the exit status
};

Command run_command();
Command serve_command();
Command status_command();
Command stop_command();
Command bench_command();
Command copy_command();
Command recover_command();
Command streams_command();
Command decomp_command();
Command plan_command();
Command doctor_command();
Command examine_command();  // one of the processes that `doctor` starts

// Executes the command that `arguments` name and returns its exit status, or 2 if they are not understood.
int dispatch(const std::vector<Command>& commands, const std::vector<std::string>& arguments);

}  // namespace millrace::launch
