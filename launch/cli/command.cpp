#include "launch/cli/command.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdlib>
#include <iostream>

#include "proto/base/errors.hpp"
#include "proto/base/printable.hpp"

namespace millrace::launch {
namespace {

constexpr int usage_status = 2;

CLI::Option* add_flag_with_value(CLI::App& parser, const std::string& name, const std::string& value,
                                 const std::string& help) {
  return parser.add_option(name)->description(help)->type_name(value)->take_all();
}

void declare(CLI::App& parser, const Command& command) {
  if (command.help.empty()) {
    parser.group("");
  }
  for (const Option& option : command.options) {
    if (!option.name.starts_with("--")) {
      parser.add_option(option.name)->description(option.help)->required(option.required);
    } else if (option.value.empty()) {
      parser.add_flag(option.name)->description(option.help)->disable_flag_override();
    } else {
      add_flag_with_value(parser, option.name, option.value, option.help);
    }
  }
  const std::string heading = "Settings (also MILLRACE_* variables, and keys of the --config file)";
  add_flag_with_value(parser, "--config", "FILE", "A TOML file of settings")->group(heading);
  for (const Setting& setting : all_settings()) {
    if ((setting.scopes & command.scopes) == 0) {
      continue;
    }
    if (setting.value.empty()) {
      parser.add_flag(setting.flag())->description(setting.help)->take_all()->group(heading);
    } else {
      add_flag_with_value(parser, setting.flag(), setting.value, setting.help)->group(heading);
    }
  }
  if (command.takes_program) {
    parser.footer("The program follows two dashes: millrace " + command.name + " -- mpirun -n 4 ./model");
  }
}

std::vector<std::string> settings_files(const CLI::App& parser) {
  std::vector<std::string> files = parser.get_option("--config")->results();
  if (const char* file = std::getenv("MILLRACE_CONFIG"); files.empty() && file != nullptr && *file != '\0') {
    files.emplace_back(file);
  }
  return files;
}

// Later sources win: the file, the environment, the flags.
Configuration configuration_from(const CLI::App& parser, Scopes scopes) {
  Configuration configuration;
  for (const std::string& file : settings_files(parser)) {
    apply_file(configuration, file);
  }
  apply_environment(configuration, scopes);
  for (const Setting& setting : all_settings()) {
    if (const CLI::Option* flag = parser.get_option_no_throw(setting.flag())) {
      for (const std::string& text : flag->results()) {
        configuration.set(setting, text, setting.flag());
      }
    }
  }
  return configuration;
}

void take_options(const CLI::App& parser, const Command& command) {
  for (const Option& option : command.options) {
    for (const std::string& text : parser.get_option(option.name)->results()) {
      proto::in_context(option.name, [&] { option.take(text); });
    }
  }
}

// The contact file counts as an output, because the command's server may be the one to write it.
CommandFiles all_files(const CLI::App& parser, const Command& command, const server::Settings& settings) {
  CommandFiles files = command.files ? command.files() : CommandFiles{};
  for (const std::string& file : settings_files(parser)) {
    files.inputs.push_back({.role = "the settings file", .path = file});
  }
  files.outputs.push_back({.role = "the contact file", .path = settings.contact});
  files.outputs.push_back({.role = "the trace", .path = settings.reports.trace});
  files.outputs.push_back({.role = "the report", .path = settings.reports.report});
  return files;
}

int refuse(const std::string& reason, const std::string& command) {
  proto::print_message(reason);
  std::cerr << "See 'millrace " << command << (command.empty() ? "" : " ") << "--help'.\n";
  return usage_status;
}

}  // namespace

int dispatch(const std::vector<Command>& commands, const std::vector<std::string>& arguments) {
  CLI::App parser("Millrace: I/O forwarding and aggregation for simulation codes", "millrace");
  parser.set_version_flag("--version", "millrace " MILLRACE_VERSION);
  parser.require_subcommand(0, 1);
  for (const Command& command : commands) {
    declare(*parser.add_subcommand(command.name, command.help), command);
  }
  const auto command =
      std::ranges::find(commands, arguments.empty() ? "" : arguments.front(), &Command::name);
  const bool known = command != commands.end();

  // The program's arguments are kept from the parser, which would interpret "[a,b]" and "++".
  const auto dashes = known && command->takes_program ? std::ranges::find(arguments, "--") : arguments.end();
  Invocation invocation;
  invocation.program.assign(dashes == arguments.end() ? dashes : dashes + 1, arguments.end());
  try {
    parser.parse(std::vector<std::string>(std::make_reverse_iterator(dashes), arguments.rend()));
    if (!known) {
      std::cerr << parser.help();
      return usage_status;
    }
    if (command->takes_program && invocation.program.empty()) {
      return refuse("name the program to run after '--'", command->name);
    }
    const CLI::App& chosen = *parser.get_subcommand(command->name);
    invocation.configuration = configuration_from(chosen, command->scopes);
    take_options(chosen, *command);
  } catch (const CLI::Success& request) {
    return parser.exit(request);
  } catch (const CLI::ParseError& error) {
    return refuse(error.what(), known ? command->name : "");
  } catch (const Error& error) {
    return refuse(error.what(), command->name);
  }
  check_outputs(all_files(*parser.get_subcommand(command->name), *command, invocation.configuration.server));
  return command->execute(invocation);
}

}  // namespace millrace::launch
