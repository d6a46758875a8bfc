#include "proto/model/shares.hpp"

#include <algorithm>

#include "proto/base/errors.hpp"
#include "proto/base/limits.hpp"
#include "proto/model/shape.hpp"

namespace millrace::proto {
namespace {

__extension__ using Wide = unsigned __int128;

// With this many rows in a share, one row more or less is under a tenth of it.
constexpr std::uint64_t rows_for_balance = 12;

// The largest product of trailing dimensions that is at most `limit`.
std::uint64_t longest_row(std::span<const std::uint64_t> shape, std::uint64_t limit) {
  std::uint64_t row = 1;
  for (auto length = shape.rbegin(); length != shape.rend() && *length > 0 && row * *length <= limit;
       ++length) {
    row *= *length;
  }
  return row;
}

}  // namespace

Shares::Shares(std::span<const std::uint64_t> shape, std::uint32_t aggregators, std::uint64_t most_per_round)
    : elements_(element_count(shape)), aggregators_(aggregators) {
  if (elements_ == 0) {
    return;
  }
  row_ = longest_row(shape, elements_ / aggregators / rows_for_balance);
  const std::uint64_t largest_share = divide_up(elements_ / row_, aggregators) * row_;

  // Rounds are whole rows too, and as equal as their number allows.
  const std::uint64_t row = longest_row(shape, std::min(row_, most_per_round));
  const std::uint64_t rows = largest_share / row;
  const std::uint64_t rounds = divide_up(rows, most_per_round / row);
  if (rounds > limits::rounds) {
    fail(ErrorCode::invalid, "an array of ", describe(shape), " needs ", rounds, " rounds and the limit is ",
         limits::rounds, "; give the server more memory or more aggregators");
  }
  round_elements_ = divide_up(rows, rounds) * row;
  rounds_ = static_cast<std::uint32_t>(divide_up(largest_share, round_elements_));
}

std::uint64_t Shares::boundary(std::uint32_t owner) const {
  const Wide rows = elements_ / row_;
  return static_cast<std::uint64_t>((rows * owner + aggregators_ - 1) / aggregators_) * row_;
}

Range Shares::block(std::uint32_t owner, std::uint32_t round) const {
  const Range whole = share(owner);
  const std::uint64_t begin = std::min(whole.end, whole.begin + round * round_elements_);
  return {.begin = begin, .end = std::min(whole.end, begin + round_elements_)};
}

std::uint32_t Shares::owner_of(std::uint64_t index) const {
  return static_cast<std::uint32_t>(Wide{index / row_} * aggregators_ / (elements_ / row_));
}

std::uint32_t Shares::round_of(std::uint64_t index) const {
  return static_cast<std::uint32_t>((index - boundary(owner_of(index))) / round_elements_);
}

}  // namespace millrace::proto
