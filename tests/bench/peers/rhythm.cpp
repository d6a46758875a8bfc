#include "rhythm.hpp"

#include <stdexcept>
#include <thread>
#include <vector>

#include "timing.hpp"

namespace peers {
namespace {

void begin_output(Library& library, const Workload& workload, std::filesystem::path path, Rhythm rhythm,
                  int record) {
  if (rhythm == Rhythm::files) {
    library.create(path.replace_extension(std::to_string(record) + path.extension().string()), workload);
  } else if (record == 0) {
    library.create(path, workload);
  } else if (rhythm == Rhythm::reopened) {
    library.open_to_append(path, workload);
  }
}

// A model's ranks leave a time step together, so no rank's time in I/O is a wait for another's computing.
void compute_together(MPI_Comm ranks, std::chrono::milliseconds compute) {
  std::this_thread::sleep_for(compute);
  MPI_Barrier(ranks);
}

}  // namespace

Rhythm rhythm_named(const std::string& name) {
  if (name == "files") {
    return Rhythm::files;
  }
  if (name == "synced") {
    return Rhythm::synced;
  }
  if (name == "reopened") {
    return Rhythm::reopened;
  }
  throw std::invalid_argument("there is no rhythm " + name);
}

void run_model(Library& library, const std::filesystem::path& directory, const std::filesystem::path& output,
               Rhythm rhythm, std::chrono::milliseconds compute) {
  const int rank = rank_in(library.ranks());
  const Workload workload = load_workload(directory, rank);
  std::vector<char> values = load_values(directory, rank);
  const std::vector<Access> all = accesses(workload);
  library.decompose(workload);

  double blocked = 0;
  auto next = all.begin();
  for (int record = 0; record < workload.frames; ++record) {
    compute_together(library.ranks(), compute);
    blocked += seconds_of([&] {
      begin_output(library, workload, output, rhythm, record);
      for (; next != all.end() && next->record == record; ++next) {
        library.write(workload, next->field, rhythm == Rhythm::files ? 0 : record,
                      values.data() + next->offset);
      }
      if (rhythm == Rhythm::synced) {
        library.sync();
      } else {
        library.close();
      }
    });
  }
  compute_together(library.ranks(), compute);
  blocked += seconds_of([&] {
    if (rhythm == Rhythm::synced) {
      library.close();
    }
    library.finish();
  });
  print_slowest(library.ranks(), "blocked", blocked);
}

}  // namespace peers
