// A duplicate of the model's communicator, so that this library's messages cannot match the model's.
#pragma once

#include <functional>
#include <string>

#include "pio.h"

namespace millrace::pio {

class Communicator {
 public:
  explicit Communicator(MPI_Comm original);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  MPI_Comm get() const { return comm_; }
  int rank() const;
  int size() const;

  // These are collective.
  void broadcast(int root, std::string& bytes) const;

  // Runs `work` on `root` alone, and gives every rank its result. If it fails, all throw the same failure.
  std::string compute_on(int root, const std::function<std::string()>& work) const;
  void on(int root, const std::function<void()>& work) const;

  // Runs `work` on every rank. If it fails on any, all throw the failure of the lowest such rank.
  void together(const std::function<void()>& work) const;

 private:
  MPI_Comm comm_ = MPI_COMM_NULL;
};

}  // namespace millrace::pio
