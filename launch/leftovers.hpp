// Removes the unpublished file that a failed `bench` or `copy` leaves.
#pragma once

#include <filesystem>
#include <optional>

#include "launch/crew.hpp"

namespace millrace::launch {

// Make it before the Service, so that a sidecar has let go of the file when this goes.
class Leftovers {
 public:
  explicit Leftovers(std::filesystem::path output) : partial_(output += ".partial") {}
  Leftovers(const Leftovers&) = delete;
  Leftovers& operator=(const Leftovers&) = delete;
  ~Leftovers();

  // A rank calls it once the server has created the file. Only that very file is ever removed: another
  // process may be writing the same path, or have left data there.
  void claim() const { claimed_[0] = identity(); }

 private:
  // Inode numbers are used again, so the time of birth counts too.
  struct Identity {
    std::uint64_t inode = 0;
    std::int64_t born_s = 0;
    std::uint32_t born_ns = 0;

    bool operator==(const Identity&) const = default;
  };

  std::optional<Identity> identity() const;

  std::filesystem::path partial_;
  SharedArray<std::optional<Identity>> claimed_{1};
};

}  // namespace millrace::launch
