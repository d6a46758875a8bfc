// Removes the unpublished file that a failed `bench` or `copy` leaves.
#pragma once

#include <filesystem>

#include "launch/tools/ranks/threaded_ranks.hpp"
#include "server/storage/files/side_files.hpp"

namespace millrace::launch {

// Another process may be writing the same path, or have left data there. So the file is removed only if the
// command failed while writing it, and no writer has taken the path since. Construct this before the
// Service, so that a sidecar has closed the file before this destructor runs.
class PartialFileRemover {
 public:
  explicit PartialFileRemover(const std::filesystem::path& output) : partial_(server::partial_path(output)) {}
  PartialFileRemover(const PartialFileRemover&) = delete;
  PartialFileRemover& operator=(const PartialFileRemover&) = delete;
  ~PartialFileRemover();

  // The ranks call claim() once the server has created the file, and disclaim() once it has published it.
  void claim() const { claimed_[0] = true; }
  void disclaim() const { claimed_[0] = false; }

 private:
  std::filesystem::path partial_;
  SharedArray<std::atomic<bool>> claimed_{1};
};

}  // namespace millrace::launch
