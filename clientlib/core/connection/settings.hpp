// The settings of one rank's connection.
#pragma once

#include "millrace/millrace.hpp"

namespace millrace::client {

// ConnectOptions, checked, with the environment and the defaults filled in.
struct Settings {
  std::string job;
  std::uint32_t rank = 0;
  std::uint32_t size = 1;
  std::filesystem::path contact;
  std::uint64_t staging = 0;
  Transport transport = Transport::automatic;
  std::chrono::milliseconds timeout{};
  std::filesystem::path save_decompositions;
  std::function<void()> while_waiting;
};

Settings settings_from(const ConnectOptions& options);

}  // namespace millrace::client
