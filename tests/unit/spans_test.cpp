// The ranges that a rank reads of a resident file, and the copies out of them.
#include "proto/resident/spans.hpp"

#include <algorithm>

#include "proto/base/byte_order.hpp"
#include "tests/unit/property.hpp"

namespace millrace::test {
namespace {

using proto::Selection;
using proto::Span;
using proto::Stores;

Selection ascending_selection(Dice& dice) {
  proto::SelectionBuilder builder;
  const auto longest = dice.pick<std::uint32_t>({1, 3, 100, 40000});
  const auto widest_gap = dice.pick<std::uint32_t>({1, 10, 3000});
  std::uint64_t end = 0;
  for (int runs = dice.below(200); runs > 0 && builder.size() < 80000; --runs) {
    const std::uint32_t length = dice.between(1, longest);
    end += dice.between(0, widest_gap) + length;
    builder.add(end - length, length);
  }
  return std::move(builder).finish();
}

std::string big_endian_to_native(std::string bytes, std::size_t width) {
  for (std::size_t at = 0; std::endian::native == std::endian::little && at < bytes.size(); at += width) {
    std::reverse(&bytes[at], &bytes[at + width]);
  }
  return bytes;
}

TEST(Spans, GiveEachCellOnceInThisMachinesOrder) {
  for_each_seed(60, [](Dice& dice) {
    const Selection selection = ascending_selection(dice);
    const auto width = dice.pick<std::size_t>({1, 2, 4, 8});
    const auto stores = dice.pick<Stores>({Stores::cached, Stores::streaming});
    const std::string file = dice.bytes(selection.end() * width);
    std::string expected;
    selection.for_each([&](std::uint64_t first, std::uint64_t length) {
      expected.append(file, first * width, length * width);
    });

    std::string packed(expected.size(), '\0');
    std::uint64_t held = 0;
    std::uint64_t end = 0;
    for (const Span& span : proto::spans_of(selection)) {
      ASSERT_GE(span.cells.begin, std::exchange(end, span.cells.end));
      ASSERT_LE(span.cells.size(), proto::most_span_elements);
      std::string part = file.substr(span.cells.begin * width, span.cells.size() * width);
      selection.gather_swapped_within(span.cells, bytes_of(part), bytes_of(packed), width, stores);
      held += span.held;
    }
    ASSERT_EQ(held, selection.size());
    ASSERT_TRUE(packed == big_endian_to_native(expected, width));
  });
}

TEST(Spans, ReadThroughShortGapsAndSkipLongOnes) {
  const auto tile = [](std::uint64_t stride) {
    return Selection(std::vector{proto::Run{.start = 50, .stride = stride, .length = 100, .repeats = 10}});
  };
  EXPECT_EQ(proto::spans_of(tile(200)).size(), 1);
  EXPECT_EQ(proto::spans_of(tile(5000)).size(), 10);
  EXPECT_LT(proto::span_cost(tile(200)), proto::span_cost(tile(5000)));
  EXPECT_GT(proto::span_cost(Selection(std::vector{3U, 3U})), UINT32_MAX);
}

TEST(ByteOrder, StreamingSwapsAsThePlainLoopDoesAtEveryAlignmentAndLength) {
  Dice dice(1);
  std::string source = dice.bytes(300);
  for (const std::size_t width : {1, 2, 4, 8}) {
    for (std::size_t shift = 0; shift < 40; ++shift) {
      for (std::size_t count = 0; count < 30; ++count) {
        std::string target(300, 'x');
        proto::swap_bytes_streaming(bytes_of(source) + 3, bytes_of(target) + shift, count, width);
        proto::end_streaming();
        ASSERT_EQ(target,
                  std::string(300, 'x').replace(
                      shift, count * width, big_endian_to_native(source.substr(3, count * width), width)));
      }
    }
  }
}

}  // namespace
}  // namespace millrace::test
