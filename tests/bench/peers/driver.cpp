// driver WORKLOAD_DIRECTORY OUTPUT [KEY=VALUE]...: prints the seconds from create to close, and those
// blocked.
#include "driver.hpp"

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <thread>

namespace peers {
namespace {

namespace fs = std::filesystem;

template <class T>
std::vector<T> load(const fs::path& path) {
  std::vector<T> values(fs::file_size(path) / sizeof(T));
  std::ifstream(path, std::ios::binary)
      .read(reinterpret_cast<char*>(values.data()), static_cast<std::streamsize>(values.size() * sizeof(T)));
  return values;
}

// As workloads.py writes it.
Workload read_workload(const fs::path& directory, int rank) {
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

// So that no library meets colder memory than another: see rehearse_write() in launch/bench.
void rehearse(const fs::path& path, std::uintmax_t bytes) {
  const std::string block(4U << 20, 'x');
  std::ofstream file(path, std::ios::binary);
  for (std::uintmax_t done = 0; done < bytes; done += block.size()) {
    file << block;
  }
  file.close();
  fs::remove(path);
}

// MPI_Barrier spins, and would take the cores from those who are still at work.
void meet(MPI_Comm ranks) {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ibarrier(ranks, &request);
  for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && done == 0;) {
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
}

void measure(Writer& writer, const fs::path& directory, const std::string& output, int compute_ms) {
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(writer.ranks(), &rank);
  MPI_Comm_size(writer.ranks(), &size);
  const Workload workload = read_workload(directory, rank);
  std::vector<char> values = load<char>(directory / ("values." + std::to_string(rank)));
  writer.decompose(workload);
  meet(writer.ranks());
  if (rank == 0) {
    rehearse(output + ".rehearsal", values.size() * size * 3 / 2);
  }
  meet(writer.ranks());

  const double began = MPI_Wtime();
  double computing = 0;
  char* next = values.data();
  writer.create(output, workload);
  for (int record = 0; record < workload.frames; ++record) {
    computing -= MPI_Wtime();
    std::this_thread::sleep_for(std::chrono::milliseconds(compute_ms));
    computing += MPI_Wtime();
    for (std::size_t number = 0; number < workload.fields.size(); ++number) {
      const Field& field = workload.fields[number];
      if (field.records || record == 0) {
        writer.write(workload, number, record, next);
        next += (workload.maps[field.map].indices.size() * field.width + 7) / 8 * 8;
      }
    }
    writer.end_record();
  }
  writer.close();
  const double elapsed = MPI_Wtime() - began;

  std::vector<double> slowest{elapsed, elapsed - computing};
  meet(writer.ranks());
  MPI_Allreduce(MPI_IN_PLACE, slowest.data(), 2, MPI_DOUBLE, MPI_MAX, writer.ranks());
  if (rank == 0) {
    std::cout << "seconds " << slowest[0] << ' ' << slowest[1] << '\n';
  }
  writer.finish();
}

}  // namespace
}  // namespace peers

int main(int count, char** words) {
  MPI_Init(&count, &words);
  try {
    const std::vector<std::string> arguments(words, words + count);
    peers::Settings settings{{"compute", "0"}};
    for (std::size_t next = 3; next < arguments.size(); ++next) {
      const std::size_t equals = arguments[next].find('=');
      settings[arguments[next].substr(0, equals)] = arguments[next].substr(equals + 1);
    }
    const auto writer = peers::start(settings);
    if (writer->ranks() != MPI_COMM_NULL) {
      peers::measure(*writer, arguments.at(1), arguments.at(2), std::stoi(settings.at("compute")));
    }
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Finalize();
}
