// Counts what this process does that may change a file. While a name's count stays, the process has left the
// files of that name alone.
#pragma once

#include <array>
#include <atomic>

#include "proto/net/close_counts.hpp"

namespace millrace::client {

inline constinit std::array<std::atomic<std::uint32_t>, proto::CloseCounts::slots> changes_by_name{};
inline constinit std::atomic<std::uint32_t> changes_of_any_name = 0;
inline constinit std::atomic<bool> has_uncounted_change = false;

inline void note_possible_change(proto::NameHash name) {
  ++changes_by_name[proto::CloseCounts::slot_of(name)];
}

// This is part of every open() for writing, so it mostly only reads.
inline void note_possible_change_of_any_file() {
  if (!has_uncounted_change) {
    has_uncounted_change = true;
  }
}

inline std::uint64_t possible_changes(proto::NameHash name) {
  changes_of_any_name += has_uncounted_change.exchange(false) ? 1 : 0;
  return std::uint64_t{changes_by_name[proto::CloseCounts::slot_of(name)]} + changes_of_any_name;
}

}  // namespace millrace::client
