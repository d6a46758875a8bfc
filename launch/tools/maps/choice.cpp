#include "launch/tools/maps/choice.hpp"

#include <algorithm>

#include "launch/cli/input_file.hpp"
#include "launch/cli/text.hpp"
#include "launch/tools/maps/netcdf_forms.hpp"
#include "proto/base/errors.hpp"

namespace millrace::launch {
namespace {

namespace fs = std::filesystem;
using proto::fail;

constexpr std::string_view kind_of_file = "decomposition file";

// A file whose own name has a colon wins over FILE:LABEL.
std::pair<std::string, std::string> path_and_label(const std::string& source) {
  const std::size_t colon = source.rfind(":D");
  if (colon == std::string::npos || !number_from<std::int64_t>(source.substr(colon + 2)) ||
      fs::exists(source)) {
    return {source, ""};
  }
  return {source.substr(0, colon), source.substr(colon + 1)};
}

std::vector<Map> read_maps(const std::string& source, Service& service) {
  const auto [path, label] = path_and_label(source);
  if (!fs::exists(path) && path.find_first_of("./") == std::string::npos) {
    fail(ErrorCode::not_found, "'", source, "' is neither block, roundrobin, tile, random nor a file");
  }
  const std::string head = read_bytes(path, kind_of_file, 4096);
  std::vector<Map> maps;
  proto::in_context(proto::concat(kind_of_file, " '", path, "'"), [&] {
    if (head.starts_with("CDF") || head.starts_with("\x89HDF")) {
      service.inspect(path, [&](const File& file) { maps = read_netcdf_maps(file, label); });
    } else if (!label.empty()) {
      fail(ErrorCode::invalid, "it is not netCDF, and so has no map ", label);
    } else {
      // A file without "version" near its start is refused without reading the rest, however large.
      const bool plausible = head.find("version") != std::string::npos;
      maps.push_back(parse_text_map(plausible ? read_bytes(path, kind_of_file) : head));
    }
  });
  for (Map& map : maps) {
    map.name = path + (map.name.empty() ? "" : ":" + map.name);
  }
  return maps;
}

void choose_client_count(Choice& choice, std::optional<std::uint32_t> requested) {
  choice.clients = requested.value_or(choice.maps.empty() ? choice.clients : choice.maps[0]->ranks.size());
  for (const auto& map : choice.maps) {
    if (map->ranks.size() != choice.clients) {
      fail(ErrorCode::invalid, "'", map->name, "' is for ", map->ranks.size(), " ranks, but ",
           requested ? "--clients is " : "'" + choice.maps[0]->name + "' is for ", choice.clients);
    }
  }
}

bool fits(const proto::Shape& map, const Array& array) {
  const std::span<const std::uint64_t> shape(array.shape);
  if (!array.decomposable || proto::element_count(shape) == 0) {
    return false;
  }
  for (std::size_t trailing = 1; trailing <= shape.size(); ++trailing) {
    if (proto::same_order(map, shape.last(trailing))) {
      return true;
    }
  }
  return false;
}

// A text file does not record the order of its dimensions, so the other order is tried before giving up.
proto::Shape orient(const Map& map, const std::vector<Array>& arrays) {
  for (const proto::Shape& shape : {map.shape, proto::Shape(map.shape.rbegin(), map.shape.rend())}) {
    if (std::ranges::any_of(arrays, [&](const Array& array) { return fits(shape, array); })) {
      return shape;
    }
  }
  fail(ErrorCode::invalid, "'", map.name, "' has the shape ", proto::describe(map.shape),
       ", which fits the last dimensions of no variable");
}

}  // namespace

Option clients_option(DecompositionRequest& request, std::uint64_t most) {
  return value_option("--clients", "N", "Ranks (4, or as many as a decomposition file has)", request.clients,
                      count_within(1, most));
}

Option decomp_option(DecompositionRequest& request) {
  return {
      .name = "--decomp",
      .value = "KIND|FILE",
      .help =
          "block, roundrobin, tile, random, or a decomposition file (FILE:D3 for one of E3SM-IO's); may be "
          "repeated (block)",
      .take = [&request](const std::string& text) { request.sources.push_back(parse_path(text)); }};
}

std::vector<CommandFile> decomposition_files(const DecompositionRequest& request) {
  std::vector<CommandFile> files;
  for (const std::string& source : request.sources) {
    if (!pattern_named(source)) {
      files.push_back({.role = "the decomposition file", .path = path_and_label(source).first});
    }
  }
  return files;
}

proto::Shape parse_shape(std::string_view text) {
  std::vector<std::int64_t> lengths;
  for (const std::string& piece : split(text, "xX")) {
    const std::optional<std::int64_t> length = number_from<std::int64_t>(piece);
    if (!length) {
      fail(ErrorCode::invalid, "'", text, "' is not a shape such as 25x200x200");
    }
    lengths.push_back(*length);
  }
  return checked_shape(lengths);
}

Choice choose(const DecompositionRequest& request, Service& service) {
  Choice choice;
  for (const std::string& source : request.sources) {
    if (const std::optional<Pattern> pattern = pattern_named(source)) {
      choice.pattern = *pattern;
      continue;
    }
    for (Map& map : read_maps(source, service)) {
      choice.maps.push_back(std::make_shared<const Map>(std::move(map)));
    }
  }
  choose_client_count(choice, request.clients);
  return choice;
}

Assignment assign(const Choice& choice, const std::vector<Array>& arrays, std::uint64_t least_cells) {
  std::vector<proto::Shape> map_shapes;
  for (const auto& map : choice.maps) {
    map_shapes.push_back(orient(*map, arrays));
  }
  Assignment assignment;
  for (const Array& array : arrays) {
    const bool worthwhile =
        array.decomposable && !array.shape.empty() && proto::element_count(array.shape) >= least_cells;
    Distribution distribution{.shape = array.shape, .pattern = worthwhile ? choice.pattern : Pattern::whole};
    std::uint64_t largest = 0;
    for (std::size_t map = 0; map < map_shapes.size(); ++map) {
      const std::uint64_t cells = proto::element_count(map_shapes[map]);
      if (cells > largest && fits(map_shapes[map], array)) {
        distribution = {.shape = array.shape, .pattern = Pattern::map, .map = choice.maps[map]};
        largest = cells;
      }
    }
    const auto known = std::ranges::find(assignment.distributions, distribution);
    assignment.of_array.push_back(static_cast<std::size_t>(known - assignment.distributions.begin()));
    if (known == assignment.distributions.end()) {
      assignment.distributions.push_back(std::move(distribution));
    }
  }
  return assignment;
}

}  // namespace millrace::launch
