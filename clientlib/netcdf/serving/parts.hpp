// The parts of a variable that puts and gets name.
#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "millrace/file.hpp"

namespace millrace::netcdf {

// `stride` is empty if all strides are 1.
struct Part {
  std::span<const std::size_t> start;
  std::span<const std::size_t> count;
  std::span<const std::ptrdiff_t> stride;

  Slab slab() const { return {.start = start, .count = count, .stride = stride}; }

  std::size_t end(std::size_t d) const {
    return count[d] == 0 ? start[d] : start[d] + (count[d] - 1) * (stride.empty() ? 1 : stride[d]) + 1;
  }

  std::size_t elements() const {
    std::size_t product = 1;
    for (const std::size_t length : count) {
      product *= length;
    }
    return product;
  }
};

// Parts of one variable, whose values lie one after another. It keeps no empty one. Copies share their
// numbers, because a model names the same thousands of parts for many variables.
class Parts {
 public:
  void reserve(std::size_t parts, std::size_t dimensions) { own_numbers().reserve(2 * parts * dimensions); }

  void add(const Part& part) {
    if (const std::size_t added = part.elements(); added > 0) {
      rank_ = part.start.size();
      if (!part.stride.empty() || has_strides()) {
        strides_.resize((size_ + 1) * rank_, 1);
        std::ranges::copy(part.stride, strides_.end() - static_cast<std::ptrdiff_t>(rank_));
      }
      std::vector<std::size_t>& numbers = own_numbers();
      numbers.insert(numbers.end(), part.start.begin(), part.start.end());
      numbers.insert(numbers.end(), part.count.begin(), part.count.end());
      elements_ += added;
      ++size_;
    }
  }

  void append(const Parts& more) {
    if (size_ == 0) {
      *this = more;
      return;
    }
    for (std::size_t i = 0; i < more.size(); ++i) {
      add(more[i]);
    }
  }

  Part operator[](std::size_t i) const {
    const std::span numbers = std::span(*numbers_).subspan(2 * i * rank_);
    return {.start = numbers.first(rank_),
            .count = numbers.subspan(rank_, rank_),
            .stride = has_strides() ? std::span(strides_).subspan(i * rank_, rank_) : std::span(strides_)};
  }

  std::size_t size() const { return size_; }
  std::size_t elements() const { return elements_; }
  bool has_strides() const { return !strides_.empty(); }
  const void* identity() const { return numbers_.get(); }  // the same for copies

 private:
  std::vector<std::size_t>& own_numbers() {
    if (numbers_.use_count() != 1) {
      numbers_ =
          std::make_shared<std::vector<std::size_t>>(numbers_ ? *numbers_ : std::vector<std::size_t>());
    }
    return *numbers_;
  }

  std::shared_ptr<std::vector<std::size_t>> numbers_;  // each part's start, and then its count
  std::vector<std::ptrdiff_t> strides_;
  std::size_t rank_ = 0;
  std::size_t size_ = 0;
  std::size_t elements_ = 0;
};

}  // namespace millrace::netcdf
