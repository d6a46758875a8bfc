#include "workload.hpp"

#include <algorithm>
#include <cstring>
#include <fstream>
#include <random>
#include <stdexcept>

namespace peers {
namespace {

namespace fs = std::filesystem;

template <class T>
std::vector<T> load(const fs::path& path) {
  std::vector<T> values(fs::file_size(path) / sizeof(T));
  std::ifstream file(path, std::ios::binary);
  file.exceptions(std::ios::failbit);
  file.read(reinterpret_cast<char*>(values.data()), static_cast<std::streamsize>(values.size() * sizeof(T)));
  return values;
}

bool has_values(const Map& map, std::size_t width, const char* expected, const char* actual) {
  if (std::memcmp(expected, actual, map.indices.size() * width) == 0) {
    return true;
  }
  for (std::size_t slot = 0; slot < map.indices.size(); ++slot) {
    if (map.indices[slot] >= 0 && std::memcmp(expected + slot * width, actual + slot * width, width) != 0) {
      return false;
    }
  }
  return true;
}

}  // namespace

Workload load_workload(const fs::path& directory, int rank) {
  std::ifstream text(directory / "workload");
  text.exceptions(std::ios::failbit);
  Workload workload;
  std::size_t maps = 0;
  std::size_t fields = 0;
  text >> maps >> fields >> workload.frames;
  for (std::size_t number = 0; number < maps; ++number) {
    Map& map = workload.maps.emplace_back();
    std::size_t axes = 0;
    text >> map.whole >> axes;
    map.shape.resize(axes);
    for (std::int64_t& length : map.shape) {
      text >> length;
    }
    map.indices =
        load<std::int64_t>(directory / ("map" + std::to_string(number) + "." + std::to_string(rank)));
  }
  workload.fields.resize(fields);
  for (Field& field : workload.fields) {
    text >> field.name >> field.map >> field.width >> field.records >> field.attributes;
  }
  return workload;
}

std::vector<char> load_values(const fs::path& directory, int rank) {
  return load<char>(directory / ("values." + std::to_string(rank)));
}

std::vector<Access> accesses(const Workload& workload, const std::string& order) {
  std::vector<Access> all;
  std::size_t offset = 0;
  for (int record = 0; record < workload.frames; ++record) {
    for (std::size_t number = 0; number < workload.fields.size(); ++number) {
      const Field& field = workload.fields[number];
      if (field.records || record == 0) {
        all.push_back({.field = number, .record = record, .offset = offset});
        offset += (workload.maps[field.map].indices.size() * field.width + 7) / 8 * 8;
      }
    }
  }
  if (order == "by-variable") {
    std::ranges::stable_sort(all, {}, &Access::field);
  } else if (order == "random") {
    std::ranges::shuffle(all, std::mt19937(1));
  } else if (order != "as-written") {
    throw std::invalid_argument("there is no order " + order);
  }
  return all;
}

void check_values(const Workload& workload, const std::vector<char>& expected,
                  const std::vector<char>& actual) {
  for (const Access& access : accesses(workload)) {
    const Field& field = workload.fields[access.field];
    if (!has_values(workload.maps[field.map], field.width, expected.data() + access.offset,
                    actual.data() + access.offset)) {
      throw std::runtime_error("wrong values were read from " + field.name + ", record " +
                               std::to_string(access.record));
    }
  }
}

}  // namespace peers
