#include "communicator.hpp"

#include <array>
#include <cstdint>
#include <exception>

#include "failure.hpp"

namespace millrace::pio {

Communicator::Communicator(MPI_Comm original) {
  require(original != MPI_COMM_NULL, PIO_EINVAL, "the communicator is MPI_COMM_NULL");
  MPI_Comm_dup(original, &comm_);
  MPI_Comm_set_errhandler(comm_, MPI_ERRORS_ARE_FATAL);
}

Communicator::~Communicator() {
  int finalized = 0;
  MPI_Finalized(&finalized);
  if (finalized == 0) {
    MPI_Comm_free(&comm_);
  }
}

int Communicator::rank() const {
  int rank = 0;
  MPI_Comm_rank(comm_, &rank);
  return rank;
}

int Communicator::size() const {
  int size = 0;
  MPI_Comm_size(comm_, &size);
  return size;
}

// Most values are short, and go in one message with their size. That is kept small, so that many fit MPI's
// buffers between two ranks, and the root seldom waits in a long header.
void Communicator::broadcast(int root, std::string& bytes) const {
  struct {
    std::uint64_t size;
    std::array<char, 56> start;
  } head{.size = bytes.size(), .start = {}};
  bytes.copy(head.start.data(), head.start.size());
  MPI_Bcast(&head, sizeof head, MPI_BYTE, root, comm_);
  require(head.size <= INT32_MAX, PIO_EINVAL, "a value of ", head.size, " bytes is too long");
  bytes.resize(head.size);
  if (head.size <= head.start.size()) {
    bytes.assign(head.start.data(), head.size);
  } else {
    MPI_Bcast(bytes.data(), static_cast<int>(head.size), MPI_BYTE, root, comm_);
  }
}

// The status travels after the result, or after the failure's message.
std::string Communicator::compute_on(int root, const std::function<std::string()>& work) const {
  std::string bytes;
  int status = PIO_NOERR;
  try {
    if (rank() == root) {
      bytes = work();
    }
  } catch (const std::exception&) {
    const Failure failure = current_failure();
    status = failure.status();
    bytes = failure.what();
  }
  bytes.append(reinterpret_cast<const char*>(&status), sizeof status);
  broadcast(root, bytes);
  bytes.copy(reinterpret_cast<char*>(&status), sizeof status, bytes.size() - sizeof status);
  bytes.resize(bytes.size() - sizeof status);
  if (status != PIO_NOERR) {
    throw Failure(status, bytes);
  }
  return bytes;
}

void Communicator::on(int root, const std::function<void()>& work) const {
  compute_on(root, [&] {
    work();
    return std::string();
  });
}

void Communicator::together(const std::function<void()>& work) const {
  std::exception_ptr failure;
  try {
    work();
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  int lowest = failure ? rank() : size();
  MPI_Allreduce(MPI_IN_PLACE, &lowest, 1, MPI_INT, MPI_MIN, comm_);
  if (lowest < size()) {
    on(lowest, [&] { std::rethrow_exception(failure); });
  }
}

}  // namespace millrace::pio
