// Removes the unpublished file that a failed `bench` or `copy` leaves.
#pragma once

#include <filesystem>

#include "launch/tools/ranks/file_identity.hpp"
#include "launch/tools/ranks/threaded_ranks.hpp"

namespace millrace::launch {

// Another process may be writing the same path, or have left data there. So only the very file that this
// command made is removed, and only if no writer has it. Construct this before the Service, so that a sidecar
// has closed the file before this destructor runs.
class PartialFileRemover {
 public:
  explicit PartialFileRemover(const std::filesystem::path& output);
  PartialFileRemover(const PartialFileRemover&) = delete;
  PartialFileRemover& operator=(const PartialFileRemover&) = delete;
  ~PartialFileRemover();

  // Rank 0 calls this once the server has created the file.
  void claim() const { made_[0] = identity_of(partial_); }

 private:
  bool is_left() const { return made_[0] && made_[0] == identity_of(partial_); }

  std::filesystem::path partial_;
  SharedArray<std::optional<FileIdentity>> made_{1};
};

}  // namespace millrace::launch
