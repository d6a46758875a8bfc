// Times storage alone against pwrite of the same blocks: storage_speed DIRECTORY [FORMAT].

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <vector>

#include "proto/errors.hpp"
#include "proto/shares.hpp"
#include "proto/spelling.hpp"
#include "server/storage/descriptor.hpp"
#include "server/storage/storage.hpp"

namespace {

using namespace millrace;
using namespace millrace::server;

constexpr std::uint32_t variables = 8;
constexpr std::uint64_t records = 10;
constexpr std::uint64_t elements = 25ULL * 200 * 200;
constexpr int trials = 5;

struct Workload {
  const Team& team;
  std::filesystem::path path;
  proto::Range share = proto::Shares(proto::Shape{elements}, team.size()).share(team.rank());
  std::vector<double> values = std::vector<double>(share.size() * variables, 1.5);

  std::byte* block(std::uint32_t variable) {
    return reinterpret_cast<std::byte*>(&values[variable * share.size()]);
  }
};

void write_raw(Workload& work) {
  const Descriptor file(work.path, O_WRONLY | O_CREAT, "create", work.path.native());
  for (std::uint64_t block = 0; block < records * variables; ++block) {
    const auto offset = static_cast<off_t>((block * elements + work.share.begin) * sizeof(double));
    check_system(
        ::pwrite(file.number(), work.block(block % variables), work.share.size() * sizeof(double), offset),
        "write", work.path.native());
  }
  file.sync(work.path.native());
}

void write_stored(Workload& work, Storage& storage, Format format) {
  const auto file = storage.create(work.path, {.format = format});
  file->define(proto::Dimension{.name = "time", .unlimited = true});
  file->define(proto::Dimension{"cell", elements});
  std::vector<proto::VariableId> ids;
  for (std::uint32_t v = 0; v < variables; ++v) {
    file->define(proto::Variable{
        proto::concat("var", v), Type::float64, {proto::DimensionId{0}, proto::DimensionId{1}}});
    ids.push_back(proto::VariableId{v});
  }
  for (std::uint64_t record = 0; record < records; ++record) {
    std::vector<Target> targets;
    std::vector<Extent> extents;
    for (std::uint32_t v = 0; v < variables; ++v) {
      targets.push_back({ids[v], record, {elements}});
      extents.push_back({ids[v], record, work.share.begin, work.share.size(), work.block(v)});
    }
    file->prepare_write(targets);
    file->write(ids, extents);
    std::ranges::for_each(targets, [&](const Target& target) { file->complete(target); });
  }
  file->close();
}

double megabytes_per_second(const Workload& work, const std::function<void()>& write) {
  work.team.together([&] { std::filesystem::remove(work.path); });
  const double start = MPI_Wtime();
  write();
  work.team.together([] {});
  return records * variables * elements * sizeof(double) / 1e6 / (MPI_Wtime() - start);
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

void compare(const std::filesystem::path& directory, Format format) {
  const Team team(MPI_COMM_WORLD);
  Storage storage(team, {}, 32U << 20);
  Workload work{team, std::filesystem::absolute(directory) / "storage_speed.nc"};
  std::vector<double> raw;
  std::vector<double> stored;
  for (int trial = 0; trial < trials; ++trial) {
    raw.push_back(megabytes_per_second(work, [&] { write_raw(work); }));
    stored.push_back(megabytes_per_second(work, [&] { write_stored(work, storage, format); }));
  }
  if (team.rank() == 0) {
    std::filesystem::remove(work.path);
    std::cout << "pwrite " << median(raw) << " MB/s, storage " << median(stored) << " MB/s, ratio "
              << median(stored) / median(raw) << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2) {
    proto::fail(ErrorCode::invalid, "usage: storage_speed DIRECTORY [FORMAT]");
  }
  configure_mpi_io();
  MPI_Init(&argc, &argv);
  compare(argv[1], argc > 2 ? proto::parse_format(argv[2]) : Format::cdf5);
  return MPI_Finalize();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
