#include "launch/tools/maps/netcdf_forms.hpp"

#include <algorithm>

#include "proto/base/errors.hpp"
#include "proto/base/limits.hpp"

namespace millrace::launch {
namespace {

using proto::fail;
using Integers = std::vector<std::int64_t>;

// A damaged header must not make us allocate what the file cannot hold.
Integers read_list(const File& file, const std::string& name, std::size_t most) {
  const Variable variable = file.variable(name);
  if (variable.shape().size() != 1 || variable.count() > most) {
    fail(ErrorCode::bad_file, "'", name, "' is not a list of at most ", most, " numbers");
  }
  return variable.get<std::int64_t>();
}

Integers read_lengths(const File& file, const std::string& name) {
  Integers lengths = read_list(file, name, proto::limits::ranks);
  checked_rank_count(std::ssize(lengths));
  if (const auto least = std::ranges::min_element(lengths); *least < 0) {
    fail(ErrorCode::bad_file, "'", name, "' gives rank ", least - lengths.begin(), " ", *least, " entries");
  }
  return lengths;
}

void append_rank(Map& map, Integers entries, std::int64_t base) {
  const std::uint64_t cells = proto::element_count(map.shape);
  for (std::int64_t& entry : entries) {
    entry = checked_index(entry, base, cells, map.ranks.size());
  }
  map.ranks.push_back(std::move(entries));
}

Map read_parallelio(const File& file) {
  Integers global_size = read_list(file, "global_size", proto::limits::variable_dimensions);
  if (file.has_attribute("array_order") && file.attribute("array_order").text().starts_with("Fortran")) {
    std::ranges::reverse(global_size);
  }
  Map map{.shape = checked_shape(global_size)};
  const Integers lengths = read_lengths(file, "maplen");
  const Variable table = file.variable("map");
  const Extents room = table.shape();
  if (room.size() != 2 || room[0] != std::ssize(lengths) || room[1] < std::ranges::max(lengths)) {
    fail(ErrorCode::bad_file, "'map' does not have the ", lengths.size(), " rows of ",
         std::ranges::max(lengths), " entries that 'maplen' announces");
  }
  for (const std::int64_t length : lengths) {
    const Slab row{.start = {map.ranks.size(), 0}, .count = {1, length}};
    append_rank(map, length == 0 ? Integers{} : table.get<std::int64_t>(row), 0);
  }
  return map;
}

Map read_e3sm(const File& file, const std::string& label) {
  Map map{.name = label, .shape = checked_shape(file.attribute(label + ".dims").as<std::int64_t>())};
  const Integers lengths = read_lengths(file, label + ".raw_nreqs");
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
  Integers lengths;
  for (const Integers& indices : map.ranks) {
    lengths.push_back(std::ssize(indices));
  }
  const std::int64_t longest = std::ranges::max(lengths);
  const Type type = proto::element_count(map.shape) > INT32_MAX ? Type::int64 : Type::int32;

  File file = io.create(path, {.format = Format::cdf5, .header_reserve = 0});
  file.set_attribute("max_maplen", static_cast<std::int32_t>(longest));
  file.set_attribute("array_order", "C");
  const Dimension dims = file.add_dimension("dims", std::ssize(map.shape));
  const Dimension task = file.add_dimension("task", std::ssize(lengths));
  const Dimension element = file.add_dimension("map_element", std::max<std::int64_t>(longest, 1));
  Variable global_size = file.add_variable("global_size", type, {dims});
  Variable maplen = file.add_variable<std::int32_t>("maplen", {task});
  Variable table = file.add_variable("map", type, {task, element});
  global_size.put(map.shape);
  maplen.put(lengths);
  for (std::size_t rank = 0; rank < map.ranks.size(); ++rank) {
    table.put(map.ranks[rank], {.start = {rank, 0}, .count = {1, lengths[rank]}});
  }
  file.close();
}

}  // namespace millrace::launch
