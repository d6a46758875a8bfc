// Calls that Millrace's own streams, ParallelIO layer and commands need beyond the public interface. This
// header is not installed, and may change in any release.
#pragma once

#include "millrace/millrace.hpp"
#include "proto/model/schema.hpp"

namespace millrace::detail {

// What can be chosen for a decomposition.
struct MapOptions {
  Rearranger rearranger = Rearranger::automatic;
  bool overlaps = false;  // several ranks may write a cell, which then gets the lowest rank's value
  std::uint64_t most_warm_bytes = UINT64_MAX;  // that are made resident in advance, in each region of staging
};

struct MILLRACE_API Internal {
  static const std::shared_ptr<JobState>& state_of(Connection& connection);
  static FileState& state_of(const File& file) { return *file.file_; }
  static const PendingState& state_of(const Pending& pending) { return *pending.state_; }
  static DecompositionState& state_of(const Decomposition& decomposition) { return *decomposition.state_; }

  static const proto::Schema& schema_of(const File& file);

  // Collective. Gives a new file all the definitions of `schema`, under the same ids. A _FillValue takes its
  // variable's type if that can hold it, and is otherwise kept as it is.
  static void define_like(File& target, const proto::Schema& schema);

  // Converts as a write or a read does, and returns how many values did not fit. Those become `fill`, or
  // netCDF's default if it is empty.
  static std::size_t convert(Input from, Output to, std::string_view fill);
  static bool always_fits(Type from, Type to);

  static void rename(const Dimension& dimension, std::string_view name);
  static void rename(const Variable& variable, std::string_view name);

  static Decomposition decomposition(Connection& connection, const Extents& shape,
                                     std::span<const std::int64_t> indices, const MapOptions& options);

  static Decomposition decomposition(Connection& connection, const Extents& shape, std::span<const Box> boxes,
                                     const MapOptions& options);

  // Collective. Follows the ranks' own puts within `slab`, and makes the records that they add known to all.
  static void end_puts(const Variable& variable, const Slab& slab);

  // Makes the same known to this rank alone, for a slab that some rank has put.
  static void lengthen(const Variable& variable, const Slab& slab);

  // Waits until the server has carried out this rank's puts.
  static void await_puts(Connection& connection);

  // For a job of one rank, which holds all of that many cells.
  static Decomposition undivided(Connection& connection, std::uint64_t cells);

  static std::optional<Error> failure_of(Connection& connection);  // as far as this rank has heard

  // Waits for every sync and close that was started, and throws the first failure not yet seen.
  static void wait_for_all(Connection& connection);
};

}  // namespace millrace::detail
