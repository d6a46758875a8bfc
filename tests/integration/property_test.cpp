// Random jobs against a serial reference. MILLRACE_TEST_SEEDS says how many run on each server, and
// MILLRACE_TEST_SEED which comes first.
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "tests/integration/harness/judge.hpp"
#include "tests/integration/scenario.hpp"

namespace millrace::test {
namespace {

constexpr double unmapped = 99;  // what halos and skipped places hold

template <class T>
std::string bytes_as(const Numbers& numbers) {
  std::string bytes(numbers.size() * sizeof(T), '\0');
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    const auto value = static_cast<T>(numbers[i]);
    std::memcpy(&bytes[i * sizeof(T)], &value, sizeof(T));
  }
  return bytes;
}

// The numbers are whole and positive, so signed and unsigned types hold them alike.
std::string bytes_as(Type type, const Numbers& numbers) {
  if (type == Type::float32 || type == Type::float64) {
    return type == Type::float32 ? bytes_as<float>(numbers) : bytes_as<double>(numbers);
  }
  switch (size_of(type)) {
    case 1:
      return bytes_as<std::int8_t>(numbers);
    case 2:
      return bytes_as<std::int16_t>(numbers);
    case 4:
      return bytes_as<std::int32_t>(numbers);
    default:
      return bytes_as<std::int64_t>(numbers);
  }
}

std::string name_of(std::size_t field) {
  return "v" + std::to_string(field);
}

Path path_of(const Scratch& scratch, std::size_t file) {
  return scratch / (std::to_string(file) + ".nc");
}

// One rank's part in a scenario.
class Player {
 public:
  Player(Connection& io, const Scenario& scenario, const Scratch& scratch) : io_(io), scenario_(scenario) {
    for (const Map& map : scenario.maps) {
      decompositions_.push_back(
          map.boxes.empty() ? io.decomposition(scenario.shape, map.indices[io.rank()], {map.rearranger})
                            : io.decomposition(scenario.shape, map.boxes[io.rank()], {map.rearranger}));
    }
    for (std::size_t file = 0; file < scenario.files.size(); ++file) {
      files_.push_back(create(path_of(scratch, file), scenario.files[file]));
    }
  }

  void operator()(const call::Define& define) {
    const Field& field = scenario_.fields[define.field];
    auto dimensions = files_[field.file].dimensions();
    if (!field.has_records) {
      dimensions.erase(dimensions.begin());
    }
    files_[field.file].add_variable(name_of(define.field), field.type, dimensions, field.options);
  }

  void operator()(const call::Write& write) {
    const Numbers mine = my_part(write.map, write.values);
    const std::string bytes = bytes_as(write.in_memory, mine);
    variable(write.field)
        .write(decompositions_[write.map], {write.in_memory, bytes.data(), mine.size()}, write.record);
  }

  void operator()(const call::Read& read) {
    Numbers values(decompositions_[read.map].local_size(), unmapped);
    variable(read.field).read(decompositions_[read.map], values, read.record);
    EXPECT_TRUE(same(values, my_part(read.map, read.expected))) << "in a read of " << name_of(read.field);
  }

  // The check tells the other ranks of the records that it adds.
  void operator()(const call::Put& put) {
    if (!put.rank) {
      variable(put.field).put_all(put.values, put.slab);
      return;
    }
    if (io_.rank() == *put.rank) {
      variable(put.field).put(put.values, put.slab);
    }
    files_[scenario_.fields[put.field].file].check();
  }

  void operator()(const call::Get& get) {
    EXPECT_TRUE(same(variable(get.field).get_all<double>(get.slab), get.expected))
        << "in a get of " << name_of(get.field);
  }

  void operator()(const call::Sync& sync) { files_[sync.file].sync_async(); }

  void operator()(const call::Reopen& reopen) {
    File& file = files_[reopen.file];
    const Path path = file.path();
    file.close_async();
    file = io_.open(path, reopen.options);
  }

  void operator()(const call::Replace& replace) {
    File& file = files_[replace.file];
    const Path path = file.path();
    if (replace.abandons) {
      file.abandon();
    } else {
      file.close_async();
    }
    file = create(path, scenario_.files[replace.file]);
  }

 private:
  File create(const Path& path, const CreateOptions& options) {
    File file = io_.create(path, options);
    file.add_dimension("time", unlimited);
    for (std::size_t d = 0; d < scenario_.shape.size(); ++d) {
      file.add_dimension("d" + std::to_string(d), scenario_.shape[d]);
    }
    return file;
  }

  Variable variable(std::size_t field) const {
    return files_[scenario_.fields[field].file].variable(name_of(field));
  }

  Numbers my_part(std::size_t map, const Numbers& whole) const {
    Numbers mine;
    for (const std::int64_t index : scenario_.maps[map].indices[io_.rank()]) {
      mine.push_back(index < 0 ? unmapped : whole[index]);
    }
    return mine;
  }

  Connection& io_;
  const Scenario& scenario_;
  std::vector<Decomposition> decompositions_;
  std::vector<File> files_;
};

void play(const Server& server, const Scenario& scenario) {
  const Scratch scratch(output_directory());
  run_job(server, scenario.job, [&](Connection& io) {
    Player player(io, scenario, scratch);
    for (const Call& next : scenario.calls) {
      std::visit(player, next);
    }
  });
  for (std::size_t f = 0; f < scenario.fields.size(); ++f) {
    const Netcdf file(path_of(scratch, scenario.fields[f].file));
    EXPECT_EQ(file.type(name_of(f)), scenario.fields[f].type);
    EXPECT_TRUE(same(file.numbers(name_of(f)), scenario.outcome[f])) << "in " << name_of(f);
  }
}

void play_seeds(const Server& server, int usual_first, int usual_seeds) {
  const int first = setting("MILLRACE_TEST_SEED", usual_first);
  for (int seed = first; seed < first + setting("MILLRACE_TEST_SEEDS", usual_seeds); ++seed) {
    EXPECT_NO_THROW(play(server, draw_scenario(seed)));
    ASSERT_FALSE(testing::Test::HasFailure()) << "repeat with MILLRACE_TEST_SEED=" << seed;
  }
}

bool writes_from_one_node(const Server& server) {
  return server.log().find("aggregator 0 alone") != std::string::npos;
}

// MooseFS shows this file at the top of every mount.
bool is_on_moosefs() {
  const char* directory = std::getenv("MILLRACE_TEST_DIRECTORY");
  return directory != nullptr && std::filesystem::exists(std::filesystem::path(directory) / ".masterinfo");
}

void play_seeds(int aggregators, const Command& flags) {
  const Server& server = shared_server(aggregators, flags);
  play_seeds(server, 1000000 * aggregators, 30);
  EXPECT_EQ(writes_from_one_node(server), aggregators > 1 && is_on_moosefs()) << server.log();
}

Command on_site(const std::string& words) {
  return {"env", std::string("LD_PRELOAD=") + SITE_SHIM, "MILLRACE_TEST_SITE=" + words};
}

TEST(Property, OneAggregatorWithTheLeastMemory) {
  play_seeds(1, {"--memory", "64KiB", "--jobs", "1"});
}

TEST(Property, TwoAggregatorsWithTheDefaults) {
  play_seeds(2, {});
}

TEST(Property, ThreeAggregatorsWithTheLeastMemory) {
  play_seeds(3, {"--memory", "64KiB", "--jobs", "2"});
}

TEST(Property, ThreeAggregatorsWithAPoolOfOne) {
  play_seeds(3, {"--memory", "1MiB", "--jobs", "4", "--open-files", "1", "--open-datasets", "1"});
}

// The last is two links away from the sequencer.
TEST(Property, SixAggregatorsThatVerify) {
  play_seeds(6, {"--memory", "1MiB", "--jobs", "4", "--verify"});
}

TEST(Property, AFileSystemThatLosesTheWritesOfOtherNodes) {
  const Server server(3, {"--open-files", "1"}, on_site("nodes lossy"));
  play_seeds(server, 7000000, 30);
  EXPECT_TRUE(writes_from_one_node(server));
}

}  // namespace
}  // namespace millrace::test
