// The floors. With how=pwrite, two ranks write everybody's bytes into one file; with how=memcpy, each rank
// copies its own into a buffer that holds one record of every field.
#include <fcntl.h>
#include <unistd.h>

#include <cstring>
#include <system_error>

#include "driver.hpp"

namespace peers {
namespace {

constexpr int writers = 2;

void check(bool succeeded) {
  if (!succeeded) {
    throw std::system_error(errno, std::generic_category());
  }
}

class Raw : public Library {
 public:
  explicit Raw(const Settings& settings) : copying_(settings.at("how") == "memcpy") {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
  }

  void decompose(const Workload& workload) override {
    bytes_ = workload.maps.at(0).indices.size() * sizeof(double);
    room_.resize(copying_ ? bytes_ * workload.fields.size() : 0);
  }

  void create(const std::string& path, const Workload&) override {
    file_ = ::open(path.c_str(), O_WRONLY | O_CREAT, 0600);
    check(file_ >= 0);
    written_ = 0;
  }

  void write(const Workload&, std::size_t field, int, void* values) override {
    const auto bytes = static_cast<ssize_t>(bytes_);
    if (copying_) {
      std::memcpy(room_.data() + field * bytes_, values, bytes_);
    }
    for (int turn = 0; !copying_ && rank_ < writers && turn < size_ / writers; ++turn) {
      check(pwrite(file_, values, bytes_, (written_++ * writers + rank_) * bytes) == bytes);
    }
  }

  void close() override { check(fsync(file_) == 0 && ::close(file_) == 0); }

 private:
  bool copying_;
  int rank_ = 0;
  int size_ = 0;
  int file_ = -1;
  off_t written_ = 0;
  std::size_t bytes_ = 0;  // of one write
  std::vector<char> room_;
};

}  // namespace

std::unique_ptr<Library> start(const Settings& settings) {
  return std::make_unique<Raw>(settings);
}

}  // namespace peers
