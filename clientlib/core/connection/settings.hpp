// The settings of one rank's connection.
#pragma once

#include "millrace/millrace.hpp"
#include "proto/base/closing.hpp"
#include "proto/base/ids.hpp"

namespace millrace::client {

// Of a process in its launch.
struct Place {
  std::uint32_t rank = 0;
  std::uint32_t size = 1;
};
Place place_in_launch();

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
  proto::Closing closing = proto::Closing::by_call;

  // A job of one rank may leave all aggregators but its home alone. The process's place chooses that home.
  std::optional<Place> local;
};

Settings settings_from(const ConnectOptions& options);

proto::Closing closing_from_environment();

// All processes of one launch are one model. Where no launcher tells which they are, each is its own.
struct Model {
  proto::ModelId id;
  bool is_whole_launch;
};
const Model& this_model();

}  // namespace millrace::client
