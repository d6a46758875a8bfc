#include "ocean.hpp"

#include <array>
#include <cmath>
#include <cstdint>
#include <stdexcept>

namespace shallow_water {
namespace {

constexpr double gravity = 9.81;    // m/s^2
constexpr double coriolis = 1e-4;   // 1/s
constexpr double viscosity = 2000;  // m^2/s
constexpr double time_step = 3600.0 / steps_per_hour;

int cut(int length, int part, int parts) {
  return static_cast<int>(std::int64_t{length} * part / parts);
}

// The advection and friction of the velocity component `q` at cell `c`, in a flow of (u, v).
double transport(const std::vector<double>& q, std::size_t c, std::size_t row, double u, double v) {
  const double advection = (u * (q[c + 1] - q[c - 1]) + v * (q[c + row] - q[c - row])) / (2 * cell_size);
  const double laplacian =
      (q[c + 1] + q[c - 1] + q[c + row] + q[c - row] - 4 * q[c]) / (cell_size * cell_size);
  return viscosity * laplacian - advection;
}

}  // namespace

Tile::Tile(MPI_Comm comm, int global_ny, int global_nx) : ny(global_ny), nx(global_nx) {
  int size = 0;
  MPI_Comm_size(comm, &size);
  std::array<int, 2> parts{};
  MPI_Dims_create(size, 2, parts.data());
  if (parts[0] > ny || parts[1] > nx) {
    throw std::invalid_argument("the grid is too small for this many ranks");
  }

  std::array<int, 2> periodic{1, 1};
  std::array<int, 2> place{};
  MPI_Cart_create(comm, 2, parts.data(), periodic.data(), 0, &grid_);
  MPI_Cart_get(grid_, 2, parts.data(), periodic.data(), place.data());
  MPI_Cart_shift(grid_, 0, 1, &south_, &north_);
  MPI_Cart_shift(grid_, 1, 1, &west_, &east_);

  first_row = cut(ny, place[0], parts[0]);
  first_column = cut(nx, place[1], parts[1]);
  rows = cut(ny, place[0] + 1, parts[0]) - first_row;
  columns = cut(nx, place[1] + 1, parts[1]) - first_column;
  MPI_Type_vector(rows, 1, columns + 2, MPI_DOUBLE, &column_);
  MPI_Type_commit(&column_);
}

Tile::~Tile() {
  MPI_Type_free(&column_);
  MPI_Comm_free(&grid_);
}

void Tile::exchange(std::span<double> field) const {
  const auto shift = [&](std::size_t from, int to_rank, std::size_t into, int from_rank, int count,
                         MPI_Datatype type) {
    MPI_Sendrecv(&field[from], count, type, to_rank, 0, &field[into], count, type, from_rank, 0, grid_,
                 MPI_STATUS_IGNORE);
  };
  shift(index(0, columns - 1), east_, index(0, -1), west_, 1, column_);
  shift(index(0, 0), west_, index(0, columns), east_, 1, column_);
  shift(index(rows - 1, -1), north_, index(-1, -1), south_, columns + 2, MPI_DOUBLE);
  shift(index(0, -1), south_, index(rows, -1), north_, columns + 2, MPI_DOUBLE);
}

Ocean::Ocean(const Tile& tile) : eta(tile.size_with_halo()), u(eta), v(eta), tile_(&tile), next_(eta) {
  const double radius = 0.1 * tile.ny;
  for (int j = 0; j < tile.rows; ++j) {
    for (int i = 0; i < tile.columns; ++i) {
      const double x = (tile.first_column + i - 0.4 * tile.nx) / radius;
      const double y = (tile.first_row + j - 0.5 * tile.ny) / radius;
      eta[tile.index(j, i)] = 2 * std::exp(-x * x - y * y);
    }
  }
  exchange_halos();
}

void Ocean::exchange_halos() {
  tile_->exchange(eta);
  tile_->exchange(u);
  tile_->exchange(v);
}

template <class Tendency>
void Ocean::update(std::vector<double>& field, Tendency tendency) {
  for (int j = 0; j < tile_->rows; ++j) {
    for (std::size_t c = tile_->index(j, 0); c < tile_->index(j, tile_->columns); ++c) {
      next_[c] = field[c] + time_step * tendency(c);
    }
  }
  field.swap(next_);
  tile_->exchange(field);
}

void Ocean::advance() {
  const std::size_t row = tile_->columns + 2;
  const auto depth_between = [&](std::size_t a, std::size_t b) {
    return mean_depth + 0.5 * (eta[a] + eta[b]);
  };

  update(eta, [&](std::size_t c) {
    const double along_x = u[c + 1] * depth_between(c, c + 1) - u[c] * depth_between(c - 1, c);
    const double along_y = v[c + row] * depth_between(c, c + row) - v[c] * depth_between(c - row, c);
    return -(along_x + along_y) / cell_size;
  });
  update(u, [&](std::size_t c) {
    const double v_here = 0.25 * (v[c - 1] + v[c] + v[c + row - 1] + v[c + row]);
    return coriolis * v_here - gravity * (eta[c] - eta[c - 1]) / cell_size +
           transport(u, c, row, u[c], v_here);
  });
  update(v, [&](std::size_t c) {
    const double u_here = 0.25 * (u[c - row] + u[c - row + 1] + u[c] + u[c + 1]);
    return -coriolis * u_here - gravity * (eta[c] - eta[c - row]) / cell_size +
           transport(v, c, row, u_here, v[c]);
  });
  ++step;
}

}  // namespace shallow_water
