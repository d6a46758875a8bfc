// What the user asked for with --decomp and --clients, and how that applies to each variable.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "launch/cli/command.hpp"
#include "launch/supervise/service.hpp"
#include "launch/tools/maps/rank_part.hpp"

namespace millrace::launch {

struct DecompositionRequest {
  std::vector<std::string> sources;  // each a pattern's name, FILE, or FILE:LABEL
  std::optional<std::uint32_t> clients;
};

Option clients_option(DecompositionRequest& request, std::uint64_t most = 1U << 16);
Option decomp_option(DecompositionRequest& request);

std::vector<CommandFile> decomposition_files(const DecompositionRequest& request);

proto::Shape parse_shape(std::string_view text);  // 25x200x200

struct Choice {
  std::uint32_t clients = 4;
  Pattern pattern = Pattern::block;  // where no map fits
  std::vector<std::shared_ptr<const Map>> maps;
};

// Reads the files. Only those in netCDF need the server.
Choice choose(const DecompositionRequest& request, Service& service);

// One variable's record, or all of a variable without records.
struct Array {
  proto::Shape shape;
  bool decomposable = true;
};

struct Assignment {
  std::vector<Distribution> distributions;  // all different
  std::vector<std::size_t> of_array;
};

// An array gets the largest map that fits its last dimensions, or else the pattern, or stays whole if it has
// fewer than `least_cells`. Throws if a map fits no array.
Assignment assign(const Choice& choice, const std::vector<Array>& arrays, std::uint64_t least_cells);

// Below this, a file's coordinates and scalars are cheaper to put than to decompose.
constexpr std::uint64_t least_worth_decomposing = 256;

}  // namespace millrace::launch
