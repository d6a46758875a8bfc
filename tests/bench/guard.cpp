// What the guard adds to an open() while nothing is pending. Run it in an empty directory:
//   millrace run -- guard_cost
#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <pio.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

namespace {

using Open = int (*)(const char*, int, ...);

double nanoseconds_per_open(Open open_file, const char* path, int flags) {
  constexpr int opens = 200;
  const auto began = std::chrono::steady_clock::now();
  for (int left = opens; left > 0; --left) {
    close(open_file(path, flags));
  }
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - began).count() / opens;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// The two forms take turns, so that noise meets both alike.
void compare(const char* label, const char* path, int flags) {
  const auto bare_open = reinterpret_cast<Open>(dlsym(dlopen(LIBC_SO, RTLD_LAZY), "open"));
  std::vector<double> bare;
  std::vector<double> added;
  for (int round = 0; round < 2001; ++round) {
    bare.push_back(nanoseconds_per_open(bare_open, path, flags));
    added.push_back(nanoseconds_per_open(open, path, flags) - bare.back());
  }
  std::printf("%-12s %4.0f ns for open and close, and the guard adds %3.0f ns\n", label, median(bare),
              median(added));
}

}  // namespace

int main(int argc, char** argv) {
  constexpr const char* path = "./a_models_history_file.h0.0001-01.nc";
  int system = 0;
  int file = 0;
  MPI_Init(&argc, &argv);
  PIOc_Init_Intracomm(MPI_COMM_WORLD, 1, 1, 0, PIO_REARR_BOX, &system);
  PIOc_create(system, path, PIO_CLOBBER, &file);
  PIOc_closefile(file);
  compare("for reading", path, O_RDONLY);
  compare("for writing", path, O_WRONLY);
  MPI_Finalize();
}
