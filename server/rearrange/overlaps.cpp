#include "server/rearrange/overlaps.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

namespace millrace::server {
namespace {

using namespace proto;

// Marks the cells, and returns one that was marked already, if any.
std::optional<std::uint64_t> mark(std::vector<std::uint64_t>& marks, const Selection& cells) {
  std::optional<std::uint64_t> twice;
  cells.for_each([&](std::uint64_t first, std::uint64_t length) {
    while (length > 0) {
      const std::uint64_t shift = first % 64;
      const std::uint64_t taken = std::min(length, 64 - shift);
      const std::uint64_t bits = (UINT64_MAX >> (64 - taken)) << shift;
      std::uint64_t& word = marks[first / 64];
      if ((word & bits) != 0 && !twice) {
        twice = first - shift + std::countr_zero(word & bits);
      }
      word |= bits;
      first += taken;
      length -= taken;
    }
  });
  return twice;
}

bool holds(const Selection& cells, std::uint64_t cell) {
  bool found = false;
  cells.for_each([&](std::uint64_t first, std::uint64_t length) { found = found || cell - first < length; });
  return found;
}

Error overlap_error(std::uint32_t one, std::uint32_t other, std::uint64_t index) {
  const std::string who = one == other ? concat("rank ", one, " holds index ", index, " twice")
                                       : concat("rank ", std::min(one, other), " and rank ",
                                                std::max(one, other), " both hold index ", index);
  return {ErrorCode::invalid, who + ", so the decomposition can be read with but not written with"};
}

// Marks the cells, and returns those that were not marked yet.
WinningPart take_unmarked(std::vector<std::uint64_t>& marks, const Selection& cells) {
  SelectionBuilder taken;
  SelectionBuilder elements;
  std::uint64_t element = 0;
  cells.for_each([&](std::uint64_t cell, std::uint64_t length) {
    for (const std::uint64_t end = cell + length; cell < end;) {
      const std::uint64_t shift = cell % 64;
      const std::uint64_t word = marks[cell / 64] >> shift;
      const bool marked = (word & 1U) != 0;
      const std::uint64_t alike = std::countr_zero(marked ? ~word : word);
      const auto run = static_cast<std::uint32_t>(std::min({alike, end - cell, 64 - shift}));
      if (!marked) {
        taken.add(cell, run);
        elements.add(element, run);
        marks[cell / 64] |= (UINT64_MAX >> (64 - run)) << shift;
      }
      cell += run;
      element += run;
    }
  });
  return {.cells = std::move(taken).finish(), .elements = std::move(elements).finish()};
}

}  // namespace

std::optional<Error> find_overlap(std::span<const Segment* const> segments, Range block) {
  std::vector<std::uint64_t> marks(divide_up(block.size(), 64));
  for (const Segment* segment : segments) {
    if (const std::optional<std::uint64_t> twice = mark(marks, segment->cells)) {
      const auto first =
          std::ranges::find_if(segments, [&](const Segment* each) { return holds(each->cells, *twice); });
      return overlap_error((*first)->rank, segment->rank, block.begin + *twice);
    }
  }
  return std::nullopt;
}

std::vector<WinningPart> resolve_overlaps(std::span<const Segment* const> segments, Range block) {
  std::vector<std::size_t> by_rank(segments.size());
  std::iota(by_rank.begin(), by_rank.end(), 0);
  std::ranges::sort(by_rank, {},
                    [&](std::size_t s) { return std::pair(segments[s]->rank, segments[s]->index); });
  std::vector<std::uint64_t> marks(divide_up(block.size(), 64));
  std::vector<WinningPart> parts(segments.size());
  std::uint64_t cells = 0;
  for (const std::size_t s : by_rank) {
    parts[s] = take_unmarked(marks, segments[s]->cells);
    parts[s].at = cells;
    cells += parts[s].cells.size();
  }
  return parts;
}

}  // namespace millrace::server
