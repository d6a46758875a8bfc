// A small ocean model that writes its history, and checkpoints and restarts, through Millrace:
//   millrace run -- mpirun -n 4 build/bin/shallow_water
#include <getopt.h>
#include <mpi.h>

#include <array>
#include <charconv>
#include <cstdio>
#include <filesystem>
#include <map>
#include <millrace/mpi.hpp>
#include <stdexcept>
#include <string>

#include "ocean.hpp"
#include "output.hpp"

namespace shallow_water {
namespace {

constexpr const char* usage = R"(usage: shallow_water [options]
  --output DIR    where the history and the checkpoint go (the working directory)
  --streams FILE  what history to store (hourly snapshots and six-hour means)
  --hours N       the model time at which to stop (12)
  --restart FILE  go on from this checkpoint, which any number of ranks may have written
  --format NAME   cdf1, cdf2, cdf5 or netcdf4 (netcdf4)
  --nx N, --ny N  cells along x and y (256, 192))";

struct Options {
  std::filesystem::path output = ".";
  std::filesystem::path streams;
  std::filesystem::path restart;
  std::string format = "netcdf4";
  int hours = 12;
  int nx = 256;
  int ny = 192;
  bool help = false;
};

int parse_count(const std::string& text) {
  int count = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, count).ptr != end || count < 1 || count > 1000000) {
    throw std::invalid_argument("'" + text + "' is not a whole number from 1 to 1000000");
  }
  return count;
}

millrace::Format parse_format(const std::string& name) {
  using enum millrace::Format;
  const std::map<std::string, millrace::Format> formats{
      {"cdf1", cdf1}, {"cdf2", cdf2}, {"cdf5", cdf5}, {"netcdf4", netcdf4}};
  if (!formats.contains(name)) {
    throw std::invalid_argument("'" + name + "' is not cdf1, cdf2, cdf5 or netcdf4");
  }
  return formats.at(name);
}

Options parse_options(int argc, char** argv) {
  const std::array<option, 9> known{
      {{.name = "streams", .has_arg = required_argument, .flag = nullptr, .val = 's'},
       {.name = "output", .has_arg = required_argument, .flag = nullptr, .val = 'o'},
       {.name = "restart", .has_arg = required_argument, .flag = nullptr, .val = 'r'},
       {.name = "format", .has_arg = required_argument, .flag = nullptr, .val = 'f'},
       {.name = "hours", .has_arg = required_argument, .flag = nullptr, .val = 't'},
       {.name = "nx", .has_arg = required_argument, .flag = nullptr, .val = 'x'},
       {.name = "ny", .has_arg = required_argument, .flag = nullptr, .val = 'y'},
       {.name = "help", .has_arg = no_argument, .flag = nullptr, .val = 'h'},
       {}}};
  Options options;
  for (int key = 0; (key = getopt_long(argc, argv, "", known.data(), nullptr)) != -1;) {
    switch (key) {
      case 'o':
        options.output = optarg;
        break;
      case 's':
        options.streams = optarg;
        break;
      case 'r':
        options.restart = optarg;
        break;
      case 'f':
        options.format = optarg;
        break;
      case 't':
        options.hours = parse_count(optarg);
        break;
      case 'x':
        options.nx = parse_count(optarg);
        break;
      case 'y':
        options.ny = parse_count(optarg);
        break;
      case 'h':
        options.help = true;
        break;
      default:
        throw std::invalid_argument(usage);
    }
  }
  if (optind < argc) {
    throw std::invalid_argument(usage);
  }
  return options;
}

// Collective: the slowest rank's figure is the one that a model feels.
double slowest(double seconds) {
  MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return seconds;
}

// The streams' checkpoint lies beside the model's own: restart.streams.nc beside restart.nc.
std::filesystem::path of_streams(std::filesystem::path checkpoint) {
  return checkpoint.replace_extension(".streams.nc");
}

void run(const Options& options) {
  const millrace::Format format = parse_format(options.format);
  auto io = millrace::connect(MPI_COMM_WORLD, {.job = "shallow_water"});
  const Tile tile(MPI_COMM_WORLD, options.ny, options.nx);
  const auto cells = decompose(io, tile);
  Ocean ocean(tile);
  std::filesystem::path restart;
  if (!options.restart.empty()) {
    read_checkpoint(io, options.restart, cells, ocean);
    restart = std::filesystem::exists(of_streams(options.restart)) ? of_streams(options.restart) : "";
  }

  const auto stream_file = options.streams.empty() ? options.output / "streams.toml" : options.streams;
  if (options.streams.empty() && io.rank() == 0) {
    write_stream_file(stream_file, options.format);
  }
  History history(io, stream_file, options.output, restart, cells, ocean);
  const double started = MPI_Wtime();
  const auto setting_up = io.statistics().blocked;
  history.send(ocean);
  while (ocean.step < options.hours * steps_per_hour) {
    history.streams().advance(3600.0 / steps_per_hour);
    ocean.advance();
    history.send(ocean);
  }
  const double stepping = slowest(MPI_Wtime() - started);
  const double blocked = slowest((io.statistics().blocked - setting_up).count());

  const double stopped = MPI_Wtime();
  const auto checkpoint_path = options.output / "restart.nc";
  history.streams().checkpoint(of_streams(checkpoint_path));
  auto checkpoint = write_checkpoint(io, checkpoint_path, format, cells, ocean);
  history.streams().close();
  checkpoint.wait();
  const double closing = slowest(MPI_Wtime() - stopped);

  if (io.rank() == 0) {
    std::printf("Wrote the history that %s asks for, on %d x %d cells (ranks: %d, aggregators: %d).\n",
                stream_file.c_str(), tile.ny, tile.nx, io.size(), io.aggregators());
    std::printf("Wrote %s: a checkpoint at hour %d.\n", checkpoint_path.c_str(), ocean.step / steps_per_hour);
    std::printf("The model stepped for %.2f s and was blocked in output for %.1f ms of it.\n", stepping,
                1e3 * blocked);
    std::printf("The checkpoint and the final flush took %.1f ms more.\n", 1e3 * closing);
  }
  io.finish();
}

}  // namespace
}  // namespace shallow_water

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  try {
    const auto options = shallow_water::parse_options(argc, argv);
    if (options.help) {
      std::puts(shallow_water::usage);
    } else {
      shallow_water::run(options);
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "shallow_water: %s\n", error.what());
    MPI_Abort(MPI_COMM_WORLD, 1);
    return 1;
  }
  MPI_Finalize();
}
