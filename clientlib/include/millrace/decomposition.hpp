// Which elements of a global array a rank holds.
#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <ranges>
#include <vector>

#include "millrace/types.hpp"

namespace millrace {

namespace detail {
struct DecompositionState;
struct Internal;
}  // namespace detail

// One number for each dimension, slowest first. Takes any mix of integer types: {nlev, ncol}.
class Extents : public std::vector<std::int64_t> {
 public:
  Extents() = default;

  template <class... Integers>
  requires(std::is_integral_v<Integers>&&...) Extents(Integers... values)
      : std::vector<std::int64_t>{static_cast<std::int64_t>(values)...} {}

  template <std::ranges::common_range R>
  requires std::is_integral_v<std::ranges::range_value_t<R>> Extents(const R& values)
      : std::vector<std::int64_t>(std::ranges::begin(values), std::ranges::end(values)) {}
};

// A rectangle of the global array. In the rank's buffer it lies in C order, inside a margin of halo cells
// that writing skips and reading leaves alone.
struct Box {
  Extents start;
  Extents count;
  Extents halo;        // the margin before the box in each dimension; none if empty
  Extents halo_after;  // the margin after it; as `halo` if empty
};

struct DecompositionOptions {
  Rearranger rearranger = Rearranger::automatic;
};

// A handle; copies refer to the same decomposition, which lives until free() or the end of the job.
class MILLRACE_API Decomposition {
 public:
  explicit Decomposition(std::shared_ptr<detail::DecompositionState> state) : state_(std::move(state)) {}

  Extents shape() const;

  // The number of elements in this rank's buffers, skipped ones and halos included.
  std::size_t local_size() const;

  // Collective, and waits. Writes every rank's map to a file in ParallelIO's netCDF form.
  void save(const std::filesystem::path& path) const;

  // Collective. Writes that were made with it still complete.
  void free();

 private:
  friend class File;
  friend class Variable;
  friend struct detail::Internal;
  std::shared_ptr<detail::DecompositionState> state_;
};

}  // namespace millrace
