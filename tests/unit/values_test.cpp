// Selections, shapes, elements, names and the arena.
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cfenv>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <thread>

#include "proto/base/arena.hpp"
#include "proto/base/limits.hpp"
#include "proto/model/elements.hpp"
#include "proto/model/names.hpp"
#include "proto/model/selection.hpp"
#include "proto/model/shape.hpp"
#include "tests/unit/maps.hpp"
#include "tests/unit/property.hpp"

namespace millrace::test {
namespace {

using namespace proto;
using Cells = std::vector<std::uint64_t>;

Cells cells_of(const Selection& selection) {
  Cells cells;
  selection.for_each([&](std::uint64_t first, std::uint64_t length) {
    while (length-- > 0) {
      cells.push_back(first++);
    }
  });
  return cells;
}

// A few strided patterns, forwards or backwards, which may touch and overlap.
Selection random_selection(Dice& dice, std::uint64_t base, Cells& cells) {
  SelectionBuilder builder;
  for (int patterns = dice.below(5); patterns > 0; --patterns) {
    const auto length = dice.pick<std::uint32_t>({1, 1, 2, 5, 20});
    const std::int64_t stride = dice.below(40) - (dice.one_in(4) ? 40 : 0);
    std::uint64_t first = dice.one_in(3) && !cells.empty() ? cells.back() + 1 : base + 4000 + dice.below(200);
    for (int repeats = dice.below(25); repeats >= 0 && first > base + 40; --repeats, first += stride) {
      builder.add(first, length);
      cells.resize(cells.size() + length);
      std::iota(cells.end() - length, cells.end(), first);
    }
  }
  return std::move(builder).finish();
}

TEST(Selection, HoldsWhatWasAddedInOrder) {
  for_each_seed(300, [](Dice& dice) {
    Cells cells;
    const Selection selection =
        random_selection(dice, dice.pick<std::uint64_t>({0, UINT32_MAX - 4100, 1ULL << 40}), cells);
    ASSERT_EQ(cells_of(selection), cells);
    ASSERT_EQ(selection.size(), cells.size());
    ASSERT_EQ(selection.end(), cells.empty() ? 0 : std::ranges::max(cells) + 1);
    const bool unbroken = !cells.empty() && std::ranges::adjacent_find(cells, [](auto a, auto b) {
                                              return a + 1 != b;
                                            }) == cells.end();
    ASSERT_EQ(selection.contiguous(), unbroken ? std::optional(cells.front()) : std::nullopt);
  });
}

TEST(Selection, CopiesLikeALoopOverItsCellsAtAnyAlignment) {
  for_each_seed(200, [](Dice& dice) {
    Cells cells;
    const Selection selection = random_selection(dice, 0, cells);
    const auto width = dice.pick<std::size_t>({1, 2, 4, 8});
    const std::size_t shift = dice.below(8U);
    std::string buffer = dice.bytes(shift + selection.end() * width);
    std::string packed = dice.bytes(shift + cells.size() * width);
    std::string gathered = packed;
    std::string scattered = buffer;
    const auto stores = dice.pick<Stores>({Stores::cached, Stores::streaming});
    selection.gather(bytes_of(buffer) + shift, bytes_of(gathered) + shift, width, stores);
    selection.scatter(bytes_of(packed) + shift, bytes_of(scattered) + shift, width, stores);

    std::string expected = packed.substr(0, shift);
    for (const std::uint64_t cell : cells) {
      expected += buffer.substr(shift + cell * width, width);
    }
    for (std::size_t i = 0; i < cells.size(); ++i) {
      std::memcpy(&buffer[shift + cells[i] * width], &packed[shift + i * width], width);
    }
    ASSERT_EQ(gathered, expected);
    ASSERT_EQ(scattered, buffer);
  });
}

TEST(Selection, GathersInPartsWhatItGathersAtOnceEvenIfCellsRepeat) {
  for_each_seed(200, [](Dice& dice) {
    Cells cells;
    const Selection selection = random_selection(dice, 0, cells);
    const auto width = dice.pick<std::size_t>({1, 2, 4, 8});
    std::string buffer = dice.bytes(selection.end() * width);
    std::string at_once(cells.size() * width, '\0');
    std::string in_parts = at_once;
    selection.gather(bytes_of(buffer), bytes_of(at_once), width);
    for (std::uint64_t first = 0, count = 0; first < selection.end(); first += count) {
      count = 1 + dice.below(selection.end() - first);
      std::string part = buffer.substr(first * width, count * width);
      selection.gather_within({.begin = first, .end = first + count}, bytes_of(part), bytes_of(in_parts),
                              width);
    }
    ASSERT_EQ(in_parts, at_once);
  });
}

TEST(Streaming, CopiesAsMemcpyDoesAtEveryAlignmentAndLength) {
  for_each_seed(1, [](Dice& dice) {
    std::string source = dice.bytes(400);
    for (std::size_t shift = 0; shift < 32; ++shift) {
      for (std::size_t bytes = 240; bytes < 330; ++bytes) {
        std::string target(400, 'x');
        copy_streaming(bytes_of(target) + shift, bytes_of(source) + 3, bytes);
        end_streaming();
        ASSERT_EQ(target, std::string(400, 'x').replace(shift, bytes, source, 3, bytes));
      }
    }
  });
}

TEST(Arena, AdoptsOnlyWhatFitsBesideItsResidentPages) {
  Arena arena(1U << 20, Arena::Sharing::none);
  arena.allocate(600U << 10);
  auto frame = std::make_shared<int>();
  const std::weak_ptr<int> watched = frame;
  std::shared_ptr<const void> kept = arena.try_adopt(std::move(frame), 300U << 10);
  EXPECT_FALSE(watched.expired());
  EXPECT_FALSE(arena.try_adopt(std::make_shared<int>(), 300U << 10));
  kept.reset();
  EXPECT_TRUE(watched.expired());
  EXPECT_TRUE(arena.try_adopt(std::make_shared<int>(), 300U << 10));
}

TEST(Selection, KeepsARegularMapAsOneRunAndAnIrregularOneAsOffsets) {
  SelectionBuilder regular;
  SelectionBuilder irregular;
  for (std::uint64_t i = 0; i < 1000; ++i) {
    regular.add(7 + 16 * i, 3);
    irregular.add(2 * i * i, 1);
  }
  EXPECT_EQ(std::move(regular).finish().runs().size(), 1U);
  EXPECT_EQ(std::move(irregular).finish().offsets().size(), 1000U);
}

TEST(Selection, RefusesWhatNoPieceCanHold) {
  const auto of = [](proto::Run run) { return [run] { const Selection made(std::vector{run}); }; };
  EXPECT_TRUE(refuses(of({0, 1, 0, 1}), "empty run"));
  EXPECT_TRUE(refuses(of({0, 1, 1, 0}), "empty run"));
  EXPECT_TRUE(refuses(of({0, 0, limits::piece_elements + 1, 1}), "beyond the limit"));
  EXPECT_TRUE(refuses(of({0, 0, UINT32_MAX, UINT32_MAX}), "beyond the limit"));
  EXPECT_TRUE(refuses(of({0, 1ULL << 62, 1, 5}), "2^63"));
  EXPECT_TRUE(refuses(of({UINT64_MAX, 0, 2, 1}), "2^63"));
}

// The flat indices of the slabs' elements, in order.
Cells cells_of(const Shape& shape, const std::vector<Slab>& slabs) {
  Cells cells;
  for (const Slab& slab : slabs) {
    for (std::uint64_t ordinal = 0; ordinal < element_count(slab.count); ++ordinal) {
      std::uint64_t cell = 0;
      std::uint64_t pitch = 1;
      for (std::uint64_t d = shape.size(), left = ordinal; d-- > 0;
           left /= slab.count[d], pitch *= shape[d]) {
        cell += (slab.start[d] + left % slab.count[d] * slab.stride[d]) * pitch;
      }
      cells.push_back(cell);
    }
  }
  return cells;
}

TEST(Shape, AnyPartOfASlabIsAFewSlabs) {
  for_each_seed(300, [](Dice& dice) {
    Slab slab{.count = random_shape(dice, 200)};
    Shape shape;
    for (const std::uint64_t count : slab.count) {
      slab.start.push_back(dice.below(3U));
      slab.stride.push_back(dice.between(1, 3));
      shape.push_back(slab.start.back() + count * slab.stride.back());
    }
    const Cells all = cells_of(shape, {slab});
    const std::uint64_t first = dice.below(all.size() + 1);
    const std::uint64_t count = dice.below(all.size() - first + 1);
    const std::vector<Slab> parts = part_of_slab(slab, first, count);
    ASSERT_EQ(cells_of(shape, parts), Cells(all.begin() + first, all.begin() + first + count));
    ASSERT_LE(parts.size(), std::max<std::size_t>(1, 2 * shape.size()));
  });
}

TEST(Shape, MatchesOnlyByMergingNeighbours) {
  EXPECT_TRUE(same_order(Shape{6, 4}, Shape{2, 3, 4}));
  EXPECT_TRUE(same_order(Shape{24}, Shape{6, 1, 4}));
  EXPECT_TRUE(same_order(Shape{}, Shape{1}));
  EXPECT_FALSE(same_order(Shape{6, 4}, Shape{4, 6}));
  EXPECT_FALSE(same_order(Shape{6, 4}, Shape{6, 8}));
  EXPECT_TRUE(refuses([] { element_count(Shape{1ULL << 32, 1ULL << 31}); }, "2^63"));
}

// Every value of every type is exact in this.
using Exact = long double;
static_assert(std::numeric_limits<Exact>::digits >= 64);

struct Number {
  Type type;
  bool integral;
  Exact lowest;
  Exact highest;
  std::string (*store)(Exact);
  Exact (*load)(const char*);

  bool holds(Exact value) const {
    const Exact kept = integral ? std::trunc(value) : value;
    return (kept >= lowest && kept <= highest) || (!integral && !std::isfinite(value));
  }
};

template <class... T>
std::vector<Number> numbers() {
  return {{type_of<T>(), std::is_integral_v<T>, std::numeric_limits<T>::lowest(),
           std::numeric_limits<T>::max(),
           [](Exact exact) {
             const T value = static_cast<T>(exact);
             return std::string(reinterpret_cast<const char*>(&value), sizeof value);
           },
           [](const char* bytes) -> Exact {
             T value;
             std::memcpy(&value, bytes, sizeof value);
             return value;
           }}...};
}

// Every type's limits with their neighbours in every type, and then any bits at all.
std::string hard_values(const Number& number, Dice& dice) {
  std::vector<Exact> values{0, 0.5, 1e-42L, INFINITY, NAN};
  for (const int bits : {0, 7, 8, 15, 16, 24, 31, 32, 53, 63, 64, 128}) {
    const Exact edge = std::ldexp(Exact{1}, bits);
    values.insert(values.end(), {edge - 1, edge - 0.5, edge, edge + 0.5, edge + 1});
    for (const int digits : {23, 24, 25, 52, 53}) {
      values.insert(values.end(), {edge - std::ldexp(edge, -digits), edge + std::ldexp(edge, -digits)});
    }
  }
  std::string bytes;
  for (const Exact value : values) {
    bytes += number.holds(value) ? number.store(value) : "";
    bytes += number.holds(-value) ? number.store(-value) : "";
  }
  return bytes + dice.bytes(dice.between(100, 200) * size_of(number.type));
}

void check_conversion(const Number& from, std::string source, const Number& to) {
  SCOPED_TRACE("from type " + std::to_string(int(from.type)) + " to type " + std::to_string(int(to.type)));
  const std::size_t count = count_elements(from.type, source);
  const std::string fill = to.store(77);
  std::string target(count * fill.size(), '?');
  const std::size_t out_of_range =
      convert(from.type, bytes_of(source), to.type, bytes_of(target), count, fill);
  std::size_t expected_misfits = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const Exact value = from.load(&source[i * size_of(from.type)]);
    const Exact expected = to.holds(value) ? to.load(to.store(value).data()) : 77;
    const Exact result = to.load(&target[i * fill.size()]);
    ASSERT_TRUE(result == expected || (std::isnan(result) && std::isnan(expected)))
        << value << " gave " << result;
    expected_misfits += to.holds(value) ? 0 : 1;
  }
  ASSERT_EQ(out_of_range, expected_misfits);
}

TEST(Elements, ConvertWhatFitsAndFillAndCountTheRest) {
  const auto all = numbers<std::int8_t, std::uint8_t, std::int16_t, std::uint16_t, std::int32_t,
                           std::uint32_t, std::int64_t, std::uint64_t, float, double>();
  for_each_seed(1, [&](Dice& dice) {
    for (const Number& from : all) {
      const std::string source = hard_values(from, dice);
      for (const Number& to : all) {
        check_conversion(from, source, to);
      }
    }
  });
}

TEST(Elements, NoConversionTrapsOrLeavesAFlag) {
  using Limits = std::numeric_limits<double>;
  const std::array doubles{
      Limits::quiet_NaN(), Limits::signaling_NaN(), Limits::infinity(), 1e300, 1e-300, 0.1};
  const std::array floats{std::numeric_limits<float>::signaling_NaN(),
                          std::numeric_limits<float>::quiet_NaN(), 1e38F};
  std::array<std::byte, sizeof doubles> target{};
  std::feclearexcept(FE_ALL_EXCEPT);
  feenableexcept(FE_ALL_EXCEPT);
  for (const Type to : {Type::int8, Type::uint32, Type::int64, Type::uint64, Type::float32, Type::float64}) {
    convert(Type::float64, std::as_bytes(std::span(doubles)).data(), to, target.data(), doubles.size(),
            default_fill(to));
    convert(Type::float32, std::as_bytes(std::span(floats)).data(), to, target.data(), floats.size(),
            default_fill(to));
  }
  const int raised = std::fetestexcept(FE_ALL_EXCEPT);
  fedisableexcept(FE_ALL_EXCEPT);
  EXPECT_EQ(raised, 0);
  EXPECT_TRUE(std::isnan(std::bit_cast<std::array<double, doubles.size()>>(target)[1]));
}

TEST(Elements, TextIsNoNumber) {
  EXPECT_TRUE(convertible(Type::text, Type::text));
  EXPECT_TRUE(convertible(Type::int8, Type::float64));
  EXPECT_FALSE(convertible(Type::text, Type::int8));
  EXPECT_FALSE(convertible(Type::string, Type::text));
  std::byte one{};
  EXPECT_TRUE(refuses([&] { convert(Type::text, &one, Type::int8, &one, 1, "x"); }, "do not convert"));
}

TEST(Elements, FillRepeatsOneValue) {
  for_each_seed(30, [](Dice& dice) {
    const std::string value = dice.bytes(dice.pick({1, 2, 4, 8}));
    std::string expected;
    for (int count = dice.below(dice.pick({3, 100, 20000})); count > 0; --count) {
      expected += value;
    }
    std::string filled(expected.size() + 1, '?');
    fill_with({bytes_of(filled), expected.size()}, value);
    ASSERT_EQ(filled, expected + '?');
  });
}

TEST(Elements, StringsSurviveJoining) {
  const std::vector<std::string> strings{"", "été", "", "a b"};
  EXPECT_EQ(split_strings(join_strings(strings)), strings);
  EXPECT_EQ(count_elements(Type::string, join_strings(strings)), 4U);
  EXPECT_TRUE(refuses([] { join_strings(std::vector{std::string("a\0b", 3)}); }, "NUL"));
}

TEST(Names, FollowTheRulesOfNetcdf) {
  for (const std::string name : {"T", "_x", "2m temperature", "a.b-c+d@e", "température", "温度"}) {
    EXPECT_NO_THROW(check_name(name)) << name;
  }
  EXPECT_NO_THROW(check_name(std::string(256, 'x')));
  const std::vector<std::pair<std::string, std::string>> refused{
      {"", "empty"},  {" T", "must begin"}, {"-T", "must begin"}, {"T ", "ends with a space"},
      {"a/b", "'/'"}, {"a\tb", "control"},  {"a\x7f", "control"}, {std::string(257, 'x'), "limit is 256"}};
  for (const auto& each : refused) {
    EXPECT_TRUE(refuses([&] { check_name(each.first); }, each.second)) << each.first;
  }
  EXPECT_TRUE(refuses([] { check_name(normalised(std::string("a\0b", 3))); }, "control"));
}

TEST(Names, AreComposedAndMustBeUtf8) {
  EXPECT_EQ(normalised("e\u0301"), "\u00e9");
  EXPECT_EQ(normalised("\u212b"), "\u00c5");
  EXPECT_EQ(normalised("m\u00b2"), "m\u00b2");
  EXPECT_EQ(normalised(""), "");
  EXPECT_EQ(normalised_path("/a/e\u0301"), "a/\u00e9");
  for (const char* broken : {"caf\xe9", "\xc0\xaf", "\xed\xa0\x80", "\xe2\x82"}) {
    EXPECT_TRUE(refuses([&] { normalised(broken); }, "not UTF-8"));
  }
  EXPECT_TRUE(refuses([] { normalised(std::string(5000, 'x')); }, "5000 bytes"));
}

TEST(Names, SplitAtTheLastSlash) {
  EXPECT_EQ(parent_of("a/b/T"), "a/b");
  EXPECT_EQ(leaf_of("a/b/T"), "T");
  EXPECT_EQ(parent_of("T"), "");
  EXPECT_EQ(leaf_of("T"), "T");
}

TEST(Arena, HandsOutTheLowestStretchThatFits) {
  constexpr std::size_t line = 64;
  for_each_seed(50, [](Dice& dice) {
    std::string lines(dice.between(1, 100), '.');
    Arena arena(lines.size() * line + dice.below(line), Arena::Sharing::none);
    std::vector<std::pair<Arena::Buffer, std::size_t>> held;
    for (int turn = 0; turn < 200; ++turn) {
      if (!held.empty() && dice.one_in(2)) {
        std::swap(held[dice.below(held.size())], held.back());
        lines.replace(arena.offset_of(held.back().first).value_or(0) / line, held.back().second,
                      held.back().second, '.');
        held.pop_back();
      } else {
        const std::size_t bytes = dice.below(dice.pick({2, 200, 2000}));
        const std::size_t length = std::max<std::size_t>(1, (bytes + line - 1) / line);
        const Range within = dice.one_in(2) ? Range{.begin = 0, .end = 100}
                                            : Range{.begin = dice.below(100U), .end = dice.below(100U)};
        const std::size_t lowest = lines.substr(0, within.end).find(std::string(length, '.'), within.begin);
        const Arena::Buffer buffer =
            arena.try_allocate(bytes, {.begin = within.begin * line, .end = within.end * line});
        ASSERT_EQ(arena.offset_of(buffer),
                  lowest == std::string::npos ? std::nullopt : std::optional(lowest * line));
        if (buffer) {
          lines.replace(lowest, length, length, '#');
          held.emplace_back(buffer, length);
        }
      }
      ASSERT_EQ(arena.used(), std::ranges::count(lines, '#') * line);
    }
  });
}

TEST(Arena, TurnsToTheHeapOnlyWhenAskedTo) {
  Arena arena(4096, Arena::Sharing::none);
  EXPECT_EQ(arena.try_allocate(4097), nullptr);
  EXPECT_EQ(arena.try_allocate(SIZE_MAX), nullptr);
  const Arena::Buffer spilled = arena.allocate(4097);
  std::memset(spilled.get(), 1, 4097);
  EXPECT_EQ(arena.used(), 0U);
}

TEST(Arena, IsReachedThroughItsDescriptorAndKeepsItsContentsWhenWarmed) {
  Arena arena(1 << 16, Arena::Sharing::by_descriptor);
  const Arena::Buffer before = arena.try_allocate(5000);
  const Arena::Buffer buffer = arena.try_allocate(5);
  std::memcpy(buffer.get(), "hello", 5);
  arena.warm({.begin = 0, .end = 1 << 20});
  std::string read(5, '?');
  ASSERT_EQ(
      pread(arena.descriptor(), read.data(), 5, static_cast<off_t>(arena.offset_of(buffer).value_or(0))), 5);
  EXPECT_EQ(read, "hello");
}

TEST(Arena, GivesNoByteToTwoThreads) {
  Arena arena(8192, Arena::Sharing::none);
  const auto work = [&](int mark) {
    Dice dice(mark);
    for (int turn = 0; turn < 2000; ++turn) {
      const std::string own(dice.between(1, 4000), static_cast<char>(mark));
      const Arena::Buffer buffer = arena.allocate(own.size());
      std::memcpy(buffer.get(), own.data(), own.size());
      const Arena::Buffer other = arena.try_allocate(100);
      ASSERT_EQ(std::memcmp(buffer.get(), own.data(), own.size()), 0);
    }
  };
  std::thread second(work, 2);
  work(1);
  second.join();
  EXPECT_NE(arena.try_allocate(arena.capacity()), nullptr);
}

TEST(Messages, IgnoreTheModelsLocale) {
  struct Grouping : std::numpunct<char> {
    std::string do_grouping() const override { return "\3"; }
  };
  const std::locale before = std::locale::global(std::locale(std::locale(), new Grouping));
  const std::string described = proto::describe(proto::Shape{72, 1000});
  std::locale::global(before);
  EXPECT_EQ(described, "72x1000");
}

}  // namespace
}  // namespace millrace::test
