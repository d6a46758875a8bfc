// millrace decomp: describes a decomposition, and saves it in either of ParallelIO's forms.
#include <algorithm>
#include <iostream>

#include "launch/cli/command.hpp"
#include "launch/tools/maps/choice.hpp"
#include "launch/tools/maps/netcdf_forms.hpp"
#include "proto/base/errors.hpp"
#include "proto/base/printable.hpp"

namespace millrace::launch {
namespace {

struct DecompRequest {
  DecompositionRequest decomposition;
  proto::Shape shape;
  std::filesystem::path output;
};

Map map_of(const Distribution& distribution, std::uint32_t ranks, const std::string& name) {
  Map map{.name = name, .shape = distribution.shape};
  for (std::uint32_t rank = 0; rank < ranks; ++rank) {
    std::vector<std::int64_t>& indices = map.ranks.emplace_back();
    RankPart(distribution, rank, ranks).for_each_run([&](std::int64_t first, std::uint64_t count) {
      for (std::uint64_t cell = 0; cell < count; ++cell) {
        indices.push_back(first + static_cast<std::int64_t>(cell));
      }
    });
  }
  return map;
}

std::vector<std::shared_ptr<const Map>> maps_for(const DecompRequest& request, Service& service) {
  const Choice choice = choose(request.decomposition, service);
  const std::string& source = request.decomposition.sources.front();
  if (request.shape.empty()) {
    if (choice.maps.empty()) {
      proto::fail(ErrorCode::invalid, "'", source, "' needs a --shape");
    }
    return choice.maps;
  }
  const Distribution distribution = assign(choice, {{.shape = request.shape}}, 1).distributions.front();
  return {std::make_shared<const Map>(map_of(distribution, choice.clients, source))};
}

void describe(const Map& map) {
  const MapStatistics statistics = statistics_of(map);
  const auto [fewest, most] = std::ranges::minmax_element(map.ranks, {}, &std::vector<std::int64_t>::size);
  std::cout << proto::printable(map.name) << "\n  shape    " << proto::describe(map.shape) << "\n  ranks    "
            << map.ranks.size() << ", with " << fewest->size() << " to " << most->size() << " slots each"
            << "\n  skipped  " << statistics.skipped << " of " << statistics.slots << " slots"
            << "\n  holes    " << statistics.holes << " of " << statistics.cells << " cells"
            << "\n  repeats  " << statistics.repeats << "\n  runs     " << statistics.runs << '\n';
}

bool saves_netcdf(const std::filesystem::path& path) {
  return path.extension() == ".nc";
}

void save(const Map& map, const std::filesystem::path& path, Service& service) {
  if (!saves_netcdf(path)) {
    write_text_map(map, path);
    return;
  }
  Connection io = service.connect_alone("decomposition");
  write_netcdf_map(map, io, path);
  io.finish();
}

int decomp(const DecompRequest& request, const Configuration& configuration) {
  Service service(configuration);
  const auto maps = maps_for(request, service);
  if (!request.output.empty()) {
    if (maps.size() > 1) {
      proto::fail(ErrorCode::invalid, "only one map can be saved; choose it, as in ", maps.back()->name);
    }
    save(*maps.front(), request.output, service);
  }
  for (const auto& map : maps) {
    describe(*map);
  }
  service.finish();
  return 0;
}

CommandFiles files_of_decomp(const DecompRequest& request) {
  return {
      .inputs = decomposition_files(request.decomposition),
      .outputs = {
          {.role = "the output", .path = request.output, .through_server = saves_netcdf(request.output)}}};
}

}  // namespace

Command decomp_command() {
  const auto request = std::make_shared<DecompRequest>();
  DecompRequest& r = *request;
  return {
      .name = "decomp",
      .help = "Describe a decomposition, or save it in one of ParallelIO's forms",
      .scopes = scope::admin,
      .options = {{.name = "SOURCE",
                   .help = "block, roundrobin, tile, random, or a decomposition file",
                   .take = decomp_option(r.decomposition).take,
                   .required = true},
                  value_option("OUT", "", "Where to save it: as netCDF if the name ends in .nc, else as text",
                               r.output, parse_path),
                  clients_option(r.decomposition),
                  value_option("--shape", "AxBxC", "The array, slowest dimension first", r.shape,
                               parse_shape)},
      .files = [request] { return files_of_decomp(*request); },
      .execute =
          [request](const Invocation& invocation) { return decomp(*request, invocation.configuration); }};
}

}  // namespace millrace::launch
