// The shallow-water equations on a doubly periodic f-plane: an Arakawa C grid, stepped forward-backward.
#pragma once

#include <mpi.h>

#include <cstddef>
#include <span>
#include <vector>

namespace shallow_water {

constexpr double cell_size = 5000;  // m
constexpr double mean_depth = 100;  // m
constexpr int steps_per_hour = 48;

// This rank's rectangle of the ny x nx grid, and who holds the rectangles around it.
class Tile {
 public:
  Tile(MPI_Comm comm, int global_ny, int global_nx);
  Tile(const Tile&) = delete;
  Tile& operator=(const Tile&) = delete;
  ~Tile();

  // Collective. Fills the one-cell halo of a field, corners included.
  void exchange(std::span<double> field) const;

  // Of cell (j, i), where -1, `rows` and `columns` are in the halo.
  std::size_t index(int j, int i) const { return static_cast<std::size_t>(j + 1) * (columns + 2) + (i + 1); }
  std::size_t size_with_halo() const { return index(rows, columns) + 1; }

  int ny;
  int nx;
  int first_row = 0;
  int first_column = 0;
  int rows = 0;
  int columns = 0;

 private:
  MPI_Comm grid_ = MPI_COMM_NULL;
  MPI_Datatype column_ = MPI_DATATYPE_NULL;
  int south_ = 0;
  int north_ = 0;
  int west_ = 0;
  int east_ = 0;
};

// Each field has a halo. No sum crosses cells, so the result is the same on any number of ranks.
class Ocean {
 public:
  // At rest, under a mound of water.
  explicit Ocean(const Tile& tile);

  // Both are collective.
  void exchange_halos();
  void advance();

  std::vector<double> eta;  // surface height, at cell centres
  std::vector<double> u;    // velocity along x, on western faces
  std::vector<double> v;    // velocity along y, on southern faces
  int step = 0;

 private:
  template <class Tendency>
  void update(std::vector<double>& field, Tendency tendency);

  const Tile* tile_;
  std::vector<double> next_;
};

}  // namespace shallow_water
