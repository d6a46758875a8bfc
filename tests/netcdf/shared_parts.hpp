// Random ways in which the ranks of a program divide a region of a variable. All ranks throw the same dice.
#pragma once

#include <mpi.h>

#include <iostream>
#include <random>
#include <string>
#include <vector>

namespace millrace::test {

template <class Index>
struct OwnPart {
  std::vector<Index> start;
  std::vector<Index> count;
  std::vector<std::make_signed_t<Index>> stride;

  std::size_t elements() const {
    std::size_t product = 1;
    for (const Index length : count) {
      product *= length;
    }
    return product;
  }

  // A value depends on its cell and on `salt` alone, so ranks that overlap agree on it.
  std::vector<double> values(std::size_t salt) const {
    std::vector<double> all(elements());
    for (std::size_t i = 0; i < all.size(); ++i) {
      std::size_t value = salt;
      for (std::size_t d = count.size(), rest = i; d > 0; rest /= count[--d]) {
        value = 7 * value + start[d - 1] + rest % count[d - 1] * stride[d - 1];
      }
      all[i] = static_cast<double>(value % 100);
    }
    return all;
  }
};

class SharedDice {
 public:
  explicit SharedDice(unsigned seed) : dice_(seed) {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
  }

  std::size_t below(std::size_t limit) { return limit == 0 ? 0 : dice_() % limit; }
  bool is_my_turn() { return static_cast<int>(below(size_)) == rank_; }
  int rank() const { return rank_; }

  template <class Index>
  OwnPart<Index> region_in(const std::vector<Index>& shape, bool may_stride) {
    OwnPart<Index> region;
    const bool is_whole = below(3) == 0;
    for (const Index length : shape) {
      region.stride.push_back(may_stride && !is_whole && below(8) == 0 ? 2 : 1);
      region.start.push_back(is_whole ? 0 : below(length));
      const Index room = (length - region.start.back() + region.stride.back() - 1) / region.stride.back();
      region.count.push_back(is_whole || room == 0 ? room : 1 + below(room));
    }
    return region;
  }

  // Cuts the region into tiles, or tiles with a gap, or with halos; or gives it to one rank, or to all.
  template <class Index>
  OwnPart<Index> own_part_of(OwnPart<Index> region) {
    enum Way : std::uint8_t { gap, halos, one_rank, replicas, tiles };
    const std::size_t way = below(tiles + 3);
    const std::size_t d = below(region.count.size());
    const bool is_chosen = is_my_turn();
    if (region.count.empty() || way == replicas) {
      return region;
    }
    const Index length = region.count[d];
    const Index begin = way == one_rank ? 0 : length * rank_ / size_;
    const Index end =
        way == one_rank ? length : std::min<Index>(length, length * (rank_ + 1) / size_ + (way == halos));
    const bool is_empty = end == begin || (way == gap && is_chosen) || (way == one_rank && !is_chosen);
    region.start[d] += is_empty ? 0 : begin * region.stride[d];
    region.count[d] = is_empty ? 0 : end - begin;
    return region;
  }

  // Collective. The first rank prints what each has found.
  void say(const std::string& call, long long found) const {
    std::vector<long long> all(size_);
    MPI_Gather(&found, 1, MPI_LONG_LONG, all.data(), 1, MPI_LONG_LONG, 0, MPI_COMM_WORLD);
    std::string line = call + " ->";
    for (const long long each : all) {
      line += " " + std::to_string(each);
    }
    if (rank_ == 0) {
      std::cout << line << '\n';
    }
  }

 private:
  std::mt19937 dice_;
  int rank_ = 0;
  int size_ = 1;
};

inline long long digest_of(const std::vector<double>& values) {
  std::size_t digest = 0;
  for (const double value : values) {
    digest = 31 * digest + std::hash<double>()(value);
  }
  return static_cast<long long>(digest >> 1U);
}

}  // namespace millrace::test
