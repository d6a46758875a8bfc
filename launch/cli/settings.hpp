// Each setting has one name and one validation, whether it comes as a flag, a variable or a TOML key.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "server/system/settings.hpp"

namespace millrace::launch {

using Scopes = unsigned;

namespace scope {
constexpr Scopes server = 1;      // how a server behaves
constexpr Scopes sidecar = 2;     // how a sidecar is started
constexpr Scopes client = 4;      // read by the client library
constexpr Scopes admin = 8;       // how a running server is reached
constexpr Scopes per_job = 16;    // the server's, but a job may choose otherwise
constexpr Scopes standing = 32;   // the server's, but never a sidecar's
constexpr Scopes planned = 64;    // what a plan takes into account
constexpr Scopes examined = 128;  // what the doctor tries
constexpr Scopes observer = 256;  // how `status` reaches a running server
constexpr Scopes with_own_ranks = server | sidecar | client | admin;
constexpr Scopes all = ~0U;
}  // namespace scope

constexpr std::uint64_t default_staging = 64U << 20;  // the client library's default

struct Configuration;

struct Setting {
  std::string name;
  std::string value;  // what the help shows as its value; empty for a switch
  Scopes scopes;
  std::string help;
  void (*apply)(Configuration&, const std::string& text);

  std::string flag() const { return "--" + name; }
  std::string variable() const;  // MILLRACE_STRIPE_SIZE for stripe-size
};

std::span<const Setting> all_settings();

struct Configuration {
  server::Settings server;
  std::uint32_t aggregators = 1;
  std::vector<std::string> launcher;  // empty for the mpiexec that Millrace was built with
  std::optional<std::uint64_t> staging;
  std::optional<Transport> transport;
  std::filesystem::path save_decompositions;

  // The settings as they were given, in order, so that they can be passed to other processes.
  struct Given {
    const Setting* setting;
    std::string text;
    std::string source;
  };
  std::vector<Given> given;

  // Throws an Error that begins with `source` if `text` is not valid.
  void set(const Setting& setting, const std::string& text, const std::string& source);

  // Calls set(), unless the user has given the setting.
  void choose(std::string_view name, const std::string& text, const std::string& source);

  bool was_given(std::string_view name) const;
};

void apply_file(Configuration& configuration, const std::filesystem::path& path);
void apply_environment(Configuration& configuration, Scopes scopes);

std::uint32_t parse_count(std::string_view text, std::uint64_t least, std::uint64_t most);
double parse_fraction(std::string_view text);
std::chrono::milliseconds parse_positive_duration(const std::string& text);
std::filesystem::path parse_path(std::string_view text);
std::uint64_t parse_stripe_size(const std::string& text);
std::uint32_t parse_stripe_count(const std::string& text);
server::FileRule parse_file_rule(const std::string& text);  // a TOML inline table

}  // namespace millrace::launch
