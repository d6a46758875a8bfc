// Takes times, and prints them for entrants.py.
#pragma once

#include <mpi.h>

#include <chrono>
#include <iostream>
#include <string>

namespace peers {

template <class Work>
double seconds_of(const Work& work) {
  const auto began = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
}

inline int rank_in(MPI_Comm ranks) {
  int rank = 0;
  MPI_Comm_rank(ranks, &rank);
  return rank;
}

// Collective.
inline void print_slowest(MPI_Comm ranks, const std::string& measure, double seconds) {
  MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, ranks);
  if (rank_in(ranks) == 0) {
    std::cout << "seconds " << measure << ' ' << seconds << std::endl;
  }
}

}  // namespace peers
