#include "launch/tools/maps/netcdf_forms.hpp"

#include <algorithm>

#include "clientlib/maps/netcdf_map.hpp"

namespace millrace::launch {
namespace {

using maps::Integers;
using proto::fail;

void append_rank(Map& map, Integers entries, std::int64_t base) {
  const std::uint64_t cells = proto::element_count(map.shape);
  for (std::int64_t& entry : entries) {
    entry = checked_index(entry, base, cells, map.ranks.size());
  }
  map.ranks.push_back(std::move(entries));
}

Map read_parallelio(const File& file) {
  maps::NetcdfMapReader reader(file);
  if (reader.fortran_order) {
    std::ranges::reverse(reader.shape);
  }
  Map map{.shape = checked_shape(reader.shape)};
  for (std::size_t rank = 0; rank < reader.lengths.size(); ++rank) {
    append_rank(map, reader.read_rank(rank), 0);
  }
  return map;
}

Map read_e3sm(const File& file, const std::string& label) {
  Map map{.name = label, .shape = checked_shape(file.attribute(label + ".dims").as<std::int64_t>())};
  const Integers lengths = maps::read_lengths(file, label + ".raw_nreqs");
  const Variable offsets = file.variable(label + ".raw_offsets");
  std::uint64_t total = 0;
  for (const std::int64_t length : lengths) {
    total = proto::checked_sum(total, static_cast<std::uint64_t>(length));
  }
  if (offsets.shape() != Extents{total}) {
    fail(ErrorCode::bad_file, "'", offsets.name(), "' does not have the ", total, " entries that '", label,
         ".raw_nreqs' announces");
  }
  std::int64_t first = 0;
  for (const std::int64_t length : lengths) {
    const Slab part{.start = {first}, .count = {length}};
    append_rank(map, length == 0 ? Integers{} : offsets.get<std::int64_t>(part), 1);
    first += length;
  }
  return map;
}

std::vector<std::string> e3sm_labels(const File& file) {
  std::vector<std::string> labels;
  while (file.has_attribute(proto::concat("D", labels.size() + 1, ".dims"))) {
    labels.push_back(proto::concat("D", labels.size() + 1));
  }
  return labels;
}

}  // namespace

std::vector<Map> read_netcdf_maps(const File& file, const std::string& label) {
  const std::vector<std::string> labels = e3sm_labels(file);
  if (labels.empty() && !file.has_variable("maplen")) {
    fail(ErrorCode::bad_file,
         "it has neither ParallelIO's variable 'maplen' nor E3SM-IO's attribute 'D1.dims'");
  }
  if (!label.empty() && std::ranges::find(labels, label) == labels.end()) {
    fail(ErrorCode::not_found, "it has no map ", label,
         labels.empty() ? "; leave the label out" : "; the last one is " + labels.back());
  }
  std::vector<Map> maps;
  if (labels.empty()) {
    maps.push_back(read_parallelio(file));
  }
  for (const std::string& each : label.empty() ? labels : std::vector{label}) {
    maps.push_back(read_e3sm(file, each));
  }
  return maps;
}

void write_netcdf_map(const Map& map, Connection& io, const std::filesystem::path& path) {
  File file = io.create(path, {.format = Format::cdf5, .header_reserve = 0});
  maps::NetcdfMapWriter writer(file, Extents(map.shape), std::ssize(map.ranks));
  writer.add_table(
      static_cast<std::int32_t>(std::ranges::max_element(map.ranks, {}, std::ranges::size)->size()));
  for (std::size_t rank = 0; rank < map.ranks.size(); ++rank) {
    writer.write_rank(rank, map.ranks[rank]);
  }
  file.close();
}

}  // namespace millrace::launch
