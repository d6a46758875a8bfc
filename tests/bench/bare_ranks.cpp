// bare_ranks RANKS FILE
// The limit for very many ranks, with only Millrace's copies and system calls. Each rank is a thread with a
// block of 10,000 doubles in each of 16 records. It copies them into staging, and two aggregators store them.
// Then each rank reads its own. The program prints the seconds for writing and for reading.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <barrier>
#include <cerrno>
#include <chrono>
#include <deque>
#include <iostream>
#include <latch>
#include <string>
#include <system_error>
#include <thread>
#include <vector>

#include "proto/base/byte_order.hpp"

namespace {

namespace proto = millrace::proto;
using Clock = std::chrono::steady_clock;

constexpr std::size_t cells = 10000;
constexpr std::size_t block_bytes = cells * sizeof(double);
constexpr std::size_t records = 16;
constexpr std::size_t aggregators = 2;
constexpr std::size_t blocks_per_write = 5;  // so that they stay in the cache

void check(bool succeeded) {
  if (!succeeded) {
    throw std::system_error(errno, std::generic_category());
  }
}

class Run {
 public:
  Run(std::size_t ranks, int file) : ranks_(ranks), file_(file), staging_(records * ranks * block_bytes) {
    for (std::size_t record = 0; record < records; ++record) {
      staged_.emplace_back(ranks);
    }
  }

  void measure() {
    std::vector<std::jthread> threads;
    for (std::size_t rank = 0; rank < ranks_; ++rank) {
      threads.emplace_back(&Run::be_rank, this, rank);
    }
    for (std::size_t aggregator = 0; aggregator < aggregators; ++aggregator) {
      threads.emplace_back(&Run::be_aggregator, this, aggregator);
    }
    threads.clear();
    using Seconds = std::chrono::duration<double>;
    std::cout << Seconds(meetings_[1] - meetings_[0]).count() << ' '
              << Seconds(meetings_[2] - meetings_[1]).count() << '\n';
  }

 private:
  struct NoteTime {
    void operator()() const noexcept { times->push_back(Clock::now()); }
    std::vector<Clock::time_point>* times;
  };

  off_t offset_of(std::size_t record, std::size_t rank) const {
    return static_cast<off_t>((record * ranks_ + rank) * block_bytes);
  }

  void be_rank(std::size_t rank) {
    std::vector<std::byte> values(block_bytes, std::byte{1});
    all_.arrive_and_wait();
    for (std::size_t record = 0; record < records; ++record) {
      proto::copy_streaming(&staging_[offset_of(record, rank)], values.data(), block_bytes);
      proto::end_streaming();
      staged_[record].count_down();
    }
    all_.arrive_and_wait();
    for (std::size_t record = 0; record < records; ++record) {
      check(pread(file_, values.data(), block_bytes, offset_of(record, rank)) == std::ssize(values));
      proto::swap_bytes(values.data(), values.data(), cells, sizeof(double));
    }
    all_.arrive_and_wait();
  }

  void be_aggregator(std::size_t aggregator) {
    std::vector<std::byte> part(blocks_per_write * block_bytes);
    all_.arrive_and_wait();
    for (std::size_t record = 0; record < records; ++record) {
      staged_[record].wait();
      for (std::size_t rank = aggregator * blocks_per_write; rank < ranks_;
           rank += aggregators * blocks_per_write) {
        const std::size_t blocks = std::min(blocks_per_write, ranks_ - rank);
        const auto bytes = static_cast<ssize_t>(blocks * block_bytes);
        proto::swap_bytes(&staging_[offset_of(record, rank)], part.data(), blocks * cells, sizeof(double));
        check(pwrite(file_, part.data(), bytes, offset_of(record, rank)) == bytes);
      }
    }
    all_.arrive_and_wait();
    all_.arrive_and_wait();
  }

  std::size_t ranks_;
  int file_;
  std::vector<std::byte> staging_;
  std::deque<std::latch> staged_;  // by record
  std::vector<Clock::time_point> meetings_;
  std::barrier<NoteTime> all_{static_cast<std::ptrdiff_t>(ranks_ + aggregators), NoteTime{&meetings_}};
};

}  // namespace

int main(int count, char** words) try {
  const std::vector<std::string> arguments(words, words + count);
  const std::size_t ranks = std::stoul(arguments.at(1));
  const int file = open(arguments.at(2).c_str(), O_RDWR | O_CREAT | O_EXCL, 0600);
  check(file >= 0 && unlink(arguments[2].c_str()) == 0);
  Run run(ranks, file);
  // As `millrace bench` does, it touches the file's pages first.
  const std::vector<std::byte> zeros(block_bytes);
  for (std::size_t block = 0; block < records * ranks; ++block) {
    check(write(file, zeros.data(), block_bytes) == std::ssize(zeros));
  }
  check(ftruncate(file, 0) == 0);
  run.measure();
} catch (const std::exception& error) {
  std::cerr << "bare_ranks RANKS FILE: " << error.what() << '\n';
  return 1;
}
