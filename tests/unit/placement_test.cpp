// Where each element goes: shares, a rank's segments, routes, writers, and the budget that sizes them.
#include <algorithm>
#include <cstring>
#include <deque>
#include <map>
#include <numeric>

#include "clientlib/core/maps.hpp"
#include "server/rearrange/writers.hpp"
#include "server/sequencer/budget.hpp"
#include "tests/unit/maps.hpp"
#include "tests/unit/messages.hpp"
#include "tests/unit/property.hpp"

namespace millrace::test {
namespace {

using namespace proto;
using namespace server;
using client::LocalSegment;

Shares random_shares(Dice& dice, const Shape& shape, std::uint32_t aggregators) {
  return {shape, aggregators, dice.pick<std::uint64_t>({3, 10, 64, 500, UINT64_MAX})};
}

template <class T>
std::byte* raw(std::vector<T>& values, std::uint64_t first = 0) {
  return reinterpret_cast<std::byte*>(values.data() + first);
}

TEST(Shares, BlocksTileTheArrayWithinTheirLimit) {
  for_each_seed(300, [](Dice& dice) {
    Shape shape = random_shape(dice, 3000);
    const std::uint64_t scale = dice.pick<std::uint64_t>({1, 1, 1ULL << 50});
    shape.insert(shape.begin() + dice.below(shape.size() + 1), scale);
    const std::uint64_t most = dice.between(1, dice.pick({20U, 3000U})) * scale;
    const Shares shares(shape, dice.between(1, 9), most);
    const Shares whole(shape, shares.aggregators());
    const std::uint64_t even = shares.elements() / shares.aggregators();
    std::uint64_t next = 0;
    for (std::uint32_t owner = 0; owner < shares.aggregators(); ++owner) {
      ASSERT_EQ(shares.share(owner), whole.share(owner));
      ASSERT_LE(shares.share(owner).size(), even + even / 10 + 1);
      for (std::uint32_t round = 0; round < shares.rounds(); ++round) {
        const Range block = shares.block(owner, round);
        ASSERT_EQ(block.begin, std::exchange(next, block.end));
        ASSERT_LE(block.size(), std::min(most, shares.block(owner, 0).size()));
        for (const std::uint64_t index : {block.begin, block.end - 1}) {
          ASSERT_TRUE(block.empty() || (shares.owner_of(index) == owner && shares.round_of(index) == round));
        }
      }
    }
    ASSERT_EQ(next, element_count(shape));
  });
}

TEST(Shares, AreWholeRowsWhereThereAreMany) {
  const Shares shares(Shape{72, 866}, 5, 5000);
  EXPECT_EQ(shares.share(1), (Range{15 * 866, 29 * 866}));
  EXPECT_EQ(shares.block(1, 1), (Range{20 * 866, 25 * 866}));
  EXPECT_TRUE(refuses([] { const Shares huge(Shape{1ULL << 40}, 1, 16); }, "more memory"));
}

// Packs each element's own index, and looks where the segments would put it.
void check_segments(const Indices& indices, client::LocalCells local_cells, const Shares& shares,
                    Dice& dice) {
  ASSERT_EQ(local_cells.local_size, indices.size());
  const auto most = dice.pick<std::uint64_t>({1, 7, 100, 10000});
  const std::vector<LocalSegment> segments = client::cut(std::move(local_cells.stretches), shares, most);
  ASSERT_EQ(client::indices_of(segments, shares, indices.size()), indices);
  ASSERT_TRUE(std::ranges::is_sorted(
      segments, {}, [](const auto& each) { return std::pair(each.segment.round, each.segment.owner); }));
  std::int64_t sent = 0;
  std::uint32_t index = 0;
  for (const auto& [segment, local] : segments) {
    const Range block = shares.block(segment.owner, segment.round);
    ASSERT_EQ(segment.index, index++);
    ASSERT_TRUE(local.size() > 0 && local.size() <= most && local.size() == segment.cells.size());
    ASSERT_TRUE(local.end() <= indices.size() && segment.cells.end() <= block.size());
    Indices packed(local.size());
    local.gather(reinterpret_cast<const std::byte*>(indices.data()), raw(packed), sizeof(std::int64_t));
    Indices expected;
    segment.cells.for_each([&](std::uint64_t first, std::uint64_t length) {
      expected.resize(expected.size() + length);
      std::iota(expected.end() - length, expected.end(), block.begin + first);
    });
    ASSERT_EQ(packed, expected);
    sent += std::ssize(packed);
  }
  ASSERT_EQ(sent, std::ssize(indices) - std::ranges::count(indices, -1));
}

TEST(Maps, IndicesArePackedForTheirOwners) {
  for_each_seed(150, [](Dice& dice) {
    const Shape shape = random_shape(dice, 800);
    Indices indices = random_maps(dice, element_count(shape), dice.between(1, 3)).front();
    if (dice.one_in(3)) {
      const Indices halo(indices.begin() + dice.below(indices.size() + 1), indices.end());
      indices.insert(indices.begin(), halo.begin(), halo.end());
    }
    check_segments(indices, client::local_cells_of(shape, indices),
                   random_shares(dice, shape, dice.between(1, 5)), dice);
  });
}

// Appends the global index of each element of the box's buffer, or -1 in the halo.
void spell_out(const Shape& shape, const Box& box, std::size_t d, std::int64_t prefix, Indices& indices) {
  if (d == shape.size()) {
    indices.push_back(prefix);
    return;
  }
  const std::int64_t before = box.halo.empty() ? 0 : box.halo[d];
  const std::int64_t after = box.halo_after.empty() ? before : box.halo_after[d];
  for (std::int64_t at = -before; at < box.count[d] + after; ++at) {
    const bool inside = prefix >= 0 && at >= 0 && at < box.count[d];
    spell_out(shape, box, d + 1, inside ? prefix * std::int64_t(shape[d]) + box.start[d] + at : -1, indices);
  }
}

TEST(Maps, BoxesWithHalosAreTheirIndices) {
  for_each_seed(150, [](Dice& dice) {
    const Shape shape = random_shape(dice, 400);
    std::vector<Box> boxes(dice.below(4));
    Indices indices;
    for (Box& box : boxes) {
      for (const std::uint64_t length : shape) {
        box.count.push_back(dice.between(0, length));
        box.start.push_back(dice.between(0, length - box.count.back()));
        box.halo.push_back(dice.below(3));
        box.halo_after.push_back(dice.below(3));
      }
      box.halo.resize(dice.one_in(3) ? 0 : shape.size());
      box.halo_after.resize(dice.one_in(2) ? 0 : shape.size());
      spell_out(shape, box, 0, 0, indices);
    }
    check_segments(indices, client::local_cells_of(shape, boxes),
                   random_shares(dice, shape, dice.between(1, 5)), dice);
  });
}

TEST(Maps, RefuseWhatLiesOutsideTheShape) {
  const auto of = [](const Box& box) { return [box] { client::local_cells_of({4, 5}, std::vector{box}); }; };
  EXPECT_TRUE(refuses([] { client::local_cells_of({4, 5}, Indices{0, 20}); }, "index 20 (entry 1"));
  EXPECT_TRUE(refuses(of({{0, 3}, {4, 3}}), "in dimension 1"));
  EXPECT_TRUE(refuses(of({{0, -1}, {4, 3}}), "negative number -1"));
  EXPECT_TRUE(refuses(of({{0, 0}, {4, 3}, {1}}), "halo has 1 entries"));
  EXPECT_TRUE(refuses(of({{0, 0}, {4, 3}, {INT64_MAX, 0}}), "2^63"));
}

// A decomposition as all ranks and aggregators see it. Every element's value is its index.
struct Routed {
  Routed(Dice& dice, const Shape& shape, const std::vector<Indices>& maps)
      : shares(random_shares(dice, shape, dice.between(1, 4))), subset(dice.one_in(2)) {
    std::vector<std::vector<Segment>> by_home(shares.aggregators());
    for (std::uint32_t rank = 0; rank < maps.size(); ++rank) {
      const std::uint32_t home = homes.emplace_back(dice.below(shares.aggregators()));
      for (LocalSegment& each :
           client::cut(client::local_cells_of(shape, maps[rank]).stretches, shares, 40)) {
        each.segment.rank = rank;
        by_home[home].push_back(each.segment);
        Indices& packed = pieces.emplace_back(each.segment, Indices(each.local.size())).second;
        each.local.gather(reinterpret_cast<const std::byte*>(maps[rank].data()), raw(packed), 8);
      }
    }
    routes =
        lay_routes(shape, shares, by_home, subset || dice.one_in(2) ? Route::Kind::subset : Route::Kind::box);
    for (const auto& route : routes) {
      if (route->subset() && !subset) {
        route->become_box();
      }
    }
  }

  // One round's blocks, for each aggregator. Holes are -1.
  std::vector<Block*> blocks(std::uint32_t round, bool reading) {
    wire::Transfer transfer = transfer_request(Type::int64, reading);
    transfer.set_fill(std::string(8, '\xff'));
    const auto call = std::make_shared<const wire::Call>(call_of(transfer));
    std::vector<Block*> made;
    for (const auto& route : routes) {
      made.push_back(&all_blocks.emplace_back(call, route, round, arena));
    }
    return made;
  }

  Block& block_of(const Segment& segment, const std::vector<Block*>& blocks) const {
    return *blocks[subset ? homes[segment.rank] : segment.owner];
  }

  // Calls `visit(block, arrival, packed)` for each piece of the round, where it arrives.
  template <class Visit>
  void for_each_piece(std::uint32_t round, const std::vector<Block*>& blocks, Visit visit) {
    for (auto& [segment, packed] : pieces) {
      if (segment.round == round) {
        Block& block = block_of(segment, blocks);
        const auto bytes = static_cast<std::uint32_t>(packed.size() * 8);
        visit(block, block.note(segment.rank, {.segment = segment.index, .bytes = bytes}), packed);
      }
    }
  }

  Shares shares;
  bool subset;
  std::vector<std::uint32_t> homes;
  std::vector<std::pair<Segment, Indices>> pieces;
  Routes routes;
  Arena arena{1U << 20, Arena::Sharing::none};
  std::deque<Block> all_blocks;
};

TEST(Routes, CarryEveryElementToItsBlockAndBack) {
  for_each_seed(150, [](Dice& dice) {
    const Shape shape = random_shape(dice, 500);
    const std::vector<Indices> maps = random_maps(dice, element_count(shape), dice.between(1, 6));
    Indices expected(element_count(shape), -1);
    for (const Indices& map : maps) {
      for (const std::int64_t index : map) {
        if (index >= 0) {
          expected[index] = index;
        }
      }
    }
    Routed routed(dice, shape, maps);
    for (std::uint32_t round = 0; round < routed.shares.rounds(); ++round) {
      const std::vector<Block*> written = routed.blocks(round, false);
      const std::vector<Block*> read = routed.blocks(round, true);
      std::map<const Indices*, std::pair<const Route::Arrival*, Indices>>
          replies;  // with room, if it is lent
      routed.for_each_piece(round, read, [&](Block& block, const Route::Arrival& arrival, Indices& packed) {
        Indices room(packed.size());
        const bool is_lent = dice.one_in(2) && block.borrow_room(arrival, raw(room));
        replies[&packed] = {&arrival, is_lent ? std::move(room) : Indices()};
      });
      routed.for_each_piece(
          round, written, [&](Block& block, const Route::Arrival& arrival, Indices& packed) {
            dice.one_in(2) ? block.copy(arrival, raw(packed)) : void(block.borrow(arrival, raw(packed)));
          });
      relay(written, Towards::owners);
      for (std::size_t owner = 0; owner < written.size(); ++owner) {
        const Route& route = *routed.routes[owner];
        const Range block = route.block(round);
        const std::string wanted(reinterpret_cast<const char*>(expected.data() + block.begin),
                                 block.size() * 8);
        ASSERT_TRUE(!route.overlap() && written[owner]->complete());
        ASSERT_LE(route.buffer_elements(round), route.peak_elements()[0]);
        ASSERT_TRUE(assembled(*written[owner], block, dice) == wanted);
        read[owner]->begin_step();
        distribute(*read[owner], 0, wanted, dice);
      }
      relay(read, Towards::homes);
      for (const auto& [segment, packed] : routed.pieces) {
        if (segment.round == round) {
          auto& [arrival, reply] = replies.at(&packed);
          if (reply.empty()) {
            reply.resize(packed.size());
            std::ranges::copy(routed.block_of(segment, read).packed(*arrival).view, raw(reply));
          }
          ASSERT_EQ(reply, packed);
        }
      }
    }
  });
}

TEST(Routes, KeepLargePayloadsUntilTheBlockNeedsABuffer) {
  constexpr std::uint32_t cells = 8192;
  const Shape shape{2 * cells};
  const auto half = [](std::uint32_t rank) {
    return Segment{.rank = rank,
                   .cells = Selection(std::vector{proto::Run{.start = rank * cells, .length = cells}})};
  };
  const Routes routes = lay_routes(shape, Shares(shape, 1), {{half(0), half(1)}}, Route::Kind::box);
  Arena arena(1U << 20, Arena::Sharing::none);
  Block block(std::make_shared<const wire::Call>(call_of(transfer_request(Type::int64, false))), routes[0], 0,
              arena);
  const std::string first(cells * 8, 'a');
  const std::string second(cells * 8, 'b');
  {
    const Bytes payload = Bytes::of(first);
    block.receive(block.note(0, {.bytes = cells * 8}), payload.view.data(), payload);
  }
  EXPECT_TRUE(arena.adopted() == first.size() && arena.used() == 0);
  block.copy(block.note(1, {.bytes = cells * 8}), reinterpret_cast<const std::byte*>(second.data()));
  EXPECT_EQ(arena.adopted(), 0U);
  for_each_seed(1,
                [&](Dice& dice) { EXPECT_TRUE(assembled(block, block.elements(), dice) == first + second); });
}

TEST(Routes, RefuseToWriteWithAMapThatIsNotSorted) {
  const Shape shape{4};
  const Routes routes =
      lay_routes(shape, Shares(shape, 1), {{{.cells = Selection(std::vector{3U, 1U})}}}, Route::Kind::box);
  ASSERT_TRUE(routes[0]->overlap());
  EXPECT_TRUE(refuses([&] { throw Error(*routes[0]->overlap()); }, "not sorted"));
}

TEST(Routes, NameTheRanksThatHoldOneIndex) {
  for_each_seed(100, [](Dice& dice) {
    const Shape shape{dice.between(1, 500)};
    std::vector<Indices> maps = random_maps(dice, shape[0], 4);
    const std::int64_t index = dice.below(static_cast<std::int64_t>(shape[0]));
    for (Indices& map : maps) {
      std::erase(map, index);
    }
    const int second = dice.below(4);
    const int first = dice.below(second + 1);
    maps[first].push_back(index);
    maps[second].push_back(index);
    const Routed routed(dice, shape, maps);
    const std::optional<Error>& overlap = routed.routes[routed.shares.owner_of(index)]->overlap();
    ASSERT_TRUE(overlap);
    const std::string who = first == second ? " holds" : " and rank " + std::to_string(second) + " both hold";
    ASSERT_TRUE(refuses([&] { throw Error(*overlap); },
                        "rank " + std::to_string(first) + who + " index " + std::to_string(index)));
  });
}

// Records of several variables, cut or whole: interleaved in a classic file, or each chunked in a space of
// its own.
struct Records {
  explicit Records(Dice& dice) : aggregators(dice.between(1, 5)), rotation(dice.below(100U)) {
    const auto stripe = dice.pick<std::uint64_t>({1, 64, 100, 512, 4096});
    const bool chunked = dice.one_in(3);
    const bool mixed = dice.one_in(2);
    std::uint64_t origin = 4 * dice.below(300U);
    std::vector<RecordPlacement> variables(dice.between(1, 4));
    shares.reserve(variables.size());
    for (RecordPlacement& load : variables) {
      const Shape shape{dice.between(1, 5), dice.between(0, 8), dice.between(1, dice.pick({3U, 40U}))};
      load.variable = static_cast<VariableId>(shares.size());
      load.owner = !mixed || !dice.one_in(2) ? std::nullopt : std::optional(dice.below(aggregators));
      load.shares =
          &shares.emplace_back(load.owner ? Shares(shape, 1) : random_shares(dice, shape, aggregators));
      load.width = dice.pick({1, 2, 4, 8});
      load.layout = {.origin = origin, .unit = stripe};
      const std::uint64_t bytes = element_count(shape) * load.width;
      origin += (bytes + 3) / 4 * 4;
      if (chunked && bytes > 0) {
        const std::uint64_t period = dice.one_in(2) ? bytes : bytes / shape[0];
        load.layout = {.space = shares.size(),
                       .origin = 0,
                       .record_stride = bytes,
                       .unit = std::min(period, dice.between(1, 9) * shape[2] * load.width),
                       .period = period};
        load.layout.only_writer = dice.one_in(5) ? std::optional(dice.below(aggregators)) : std::nullopt;
      }
    }
    for (std::uint64_t record = 0; record < 2; ++record) {
      for (RecordPlacement load : variables) {
        load.record = record;
        load.layout.record_stride =
            load.layout.space != 0 ? load.layout.record_stride : origin - variables[0].layout.origin;
        load.first_round = dice.one_in(3) ? dice.below(load.shares->rounds()) : 0;
        load.end_round = dice.one_in(3) ? dice.between(load.first_round + 1, load.shares->rounds())
                                        : load.shares->rounds();
        load.is_buffered = dice.one_in(3);
        placements.push_back(load);
      }
    }
    std::ranges::stable_sort(placements, {}, [](const RecordPlacement& load) {
      return std::pair(load.layout.space, load.address());
    });
  }

  std::uint32_t aggregators;
  std::uint64_t rotation;
  std::vector<Shares> shares;
  std::vector<RecordPlacement> placements;
};

// An element that straddles two stripes counts to the one in which it begins.
TEST(Writers, EveryElementAndEveryStripeOrChunkHasOne) {
  for_each_seed(200, [](Dice& dice) {
    const Records batch(dice);
    std::map<std::array<std::uint64_t, 3>, std::uint32_t> writer_of_cell;
    for (const RecordPlacement& load : batch.placements) {
      const Layout& layout = load.layout;
      std::uint64_t next = 0;
      for (const auto& [elements, writer] : writers_of(load, batch.aggregators, batch.rotation)) {
        ASSERT_TRUE(elements.begin == next && !elements.empty() && writer < batch.aggregators);
        ASSERT_EQ(writer, layout.only_writer.value_or(writer));
        next = elements.end;
        for (const std::uint64_t element : {elements.begin, elements.end - 1}) {
          const std::uint64_t at = load.address() + element * load.width;
          const std::array cell{layout.space, at / layout.period, at % layout.period / layout.unit};
          ASSERT_EQ(writer_of_cell.emplace(cell, writer).first->second, writer) << "at byte " << at;
        }
      }
      ASSERT_EQ(next, load.shares->elements());
    }
  });
}

TEST(Writers, ALargeRecordMostlyStaysWithItsOwners) {
  for_each_seed(50, [](Dice& dice) {
    const Shares shares(Shape{dice.between(1 << 20, 1 << 24)}, dice.between(2, 8));
    const RecordPlacement load{
        .layout = {.origin = dice.below(1U << 20), .unit = 1 << 16}, .width = 4, .shares = &shares};
    std::uint64_t moved = shares.elements();
    for (const auto& [elements, writer] : writers_of(load, shares.aggregators(), dice.below(8U))) {
      const Range own = shares.share(writer);
      const Range kept{.begin = std::max(own.begin, elements.begin), .end = std::min(own.end, elements.end)};
      moved -= kept.empty() ? 0 : kept.size();
    }
    ASSERT_LE(moved * load.width, (shares.aggregators() + 3) * load.layout.unit / 2);
  });
}

TEST(Writers, SmallVariablesAreSpreadEvenly) {
  const Shares shares(Shape{866}, 4);
  std::vector<std::uint64_t> elements_of(4);
  for (std::uint64_t variable = 0; variable < 400; ++variable) {
    const RecordPlacement load{
        .layout = {.origin = 1000 + variable * 866 * 4, .unit = 1 << 16}, .width = 4, .shares = &shares};
    for (const auto& [elements, writer] : writers_of(load, 4, 3)) {
      elements_of[writer] += elements.size();
    }
  }
  EXPECT_LE((std::ranges::max(elements_of) - std::ranges::min(elements_of)) * 4, 1U << 16);
}

// What the writer's plan for one wave takes from the owner, or the owner's gives to the writer.
std::vector<std::uint64_t> between(const ExchangePass& pass, std::uint32_t owner, std::uint32_t writer) {
  std::vector<std::uint64_t> parcels;
  for (const Move& move : pass.moves) {
    if (move.owner == owner && move.writer == writer) {
      parcels.insert(parcels.end(), {move.load, move.round, move.elements.begin, move.elements.end,
                                     move.at_owner, move.at_writer});
    }
  }
  return parcels;
}

// Notes the writer of each element that `writer` stores in this wave.
void check_wave(const Records& batch, const ExchangePass& pass, std::uint32_t writer, std::uint64_t capacity,
                std::vector<Indices>& writers) {
  std::uint64_t staged = 0;
  for (const Move& move : pass.moves) {
    const RecordPlacement& load = batch.placements[move.load];
    const Range block = load.shares->block(load.owner ? 0 : move.owner, move.round);
    ASSERT_TRUE(block.begin <= move.elements.begin && !move.elements.empty() &&
                move.elements.end <= block.end);
    ASSERT_TRUE(std::ranges::binary_search(pass.variables, load.variable));
    ASSERT_EQ(move.owner, load.owner.value_or(move.owner));
    if (move.travels() || load.is_buffered) {
      const std::uint64_t at = move.writer == writer ? move.at_writer : move.at_owner;
      ASSERT_TRUE(at >= staged && at % load.width == 0);
      staged = at + move.elements.size() * load.width;
    }
    if (move.writer != writer) {
      continue;
    }
    for (std::uint64_t element = move.elements.begin; element < move.elements.end; ++element) {
      std::int64_t& noted = writers[move.load][element];
      noted = noted == -1 ? std::int64_t{writer} : -2;
    }
  }
  ASSERT_LE(staged, capacity);
}

TEST(Writers, WavesDeliverEachElementOnceWithinTheExchangeBuffer) {
  for_each_seed(80, [](Dice& dice) {
    const Records batch(dice);
    const auto capacity = dice.pick<std::uint64_t>({64, 1001, 1 << 20});
    std::vector<Indices> writers;
    std::vector<Indices> expected;
    for (const RecordPlacement& load : batch.placements) {
      Indices& of_load = expected.emplace_back(writers.emplace_back(load.shares->elements(), -1));
      for (const auto& [elements, writer] : writers_of(load, batch.aggregators, batch.rotation)) {
        for (std::uint64_t element = elements.begin; element < elements.end; ++element) {
          const std::uint32_t round = load.shares->round_of(element);
          of_load[element] = round >= load.first_round && round < load.end_round ? std::int64_t{writer} : -1;
        }
      }
    }
    std::vector<std::vector<ExchangePass>> plans;
    for (std::uint32_t aggregator = 0; aggregator < batch.aggregators; ++aggregator) {
      plans.push_back(plan_passes(batch.placements, aggregator, batch.aggregators, capacity, batch.rotation));
      ASSERT_EQ(plans.back().size(), plans.front().size());
    }
    for (std::size_t pass = 0; pass < plans[0].size(); ++pass) {
      for (std::uint32_t writer = 0; writer < batch.aggregators; ++writer) {
        const ExchangePass& own = plans[writer][pass];
        ASSERT_TRUE(own.variables == plans[0][pass].variables);
        check_wave(batch, own, writer, capacity, writers);
        for (std::uint32_t owner = 0; owner < batch.aggregators; ++owner) {
          ASSERT_EQ(between(own, owner, writer), between(plans[owner][pass], owner, writer));
        }
      }
    }
    ASSERT_EQ(writers, expected);
  });
}

// A job may always turn to its share, whatever the others hold.
TEST(Budget, SharesAndLoansNeverPassTheInputMemory) {
  for_each_seed(100, [](Dice& dice) {
    const auto memory = dice.pick<std::uint64_t>({64 << 10, 1000003, 256 << 20, 1ULL << 40});
    const std::uint32_t most_jobs = dice.pick({1, 2, 5, 32});
    Budget budget(memory, most_jobs, dice.between(1, 9));
    std::map<JobId, std::pair<std::uint64_t, std::uint64_t>> jobs;  // share, and bytes held
    for (int turn = 0; turn < 200; ++turn) {
      const JobId job{dice.below(most_jobs + 2)};
      if (!jobs.contains(job)) {
        const std::optional<wire::JobLimits> job_limits = budget.admit(job, dice.between(1, 1000));
        ASSERT_EQ(job_limits.has_value(), jobs.size() < most_jobs);
        if (job_limits) {
          ASSERT_LE(3 * job_limits->round_elements() * sizeof(double), job_limits->reserved_bytes());
          jobs[job] = {job_limits->reserved_bytes(), 0};
        }
      } else if (dice.one_in(5)) {
        budget.release(job);
        jobs.erase(job);
      } else {
        ASSERT_GE(budget.allowance(job), jobs[job].first);
        budget.hold(job, jobs[job].second = budget.allowance(job) / dice.between(1, 2));
      }
      std::uint64_t promised = 0;
      for (const auto& [id, account] : jobs) {
        promised += std::max(account.first, account.second);
      }
      ASSERT_LE(promised, MemoryPlan(memory).input);
    }
  });
}

TEST(Budget, WeightsTakeFromWhatIsLentUntilTheirJobEnds) {
  Budget budget(256 << 20, 32, 2);
  const std::uint64_t reserved = budget.admit(JobId{1}, 4)->reserved_bytes();
  const std::uint64_t allowance = budget.allowance(JobId{1});
  budget.hold_weights(JobId{1}, 1000);
  EXPECT_EQ(budget.allowance(JobId{1}), allowance - 1000);
  budget.hold_weights(JobId{1}, 0);
  budget.admit(JobId{2}, 4);
  budget.hold_weights(JobId{2}, MemoryPlan(256 << 20).most_for_weights());
  EXPECT_EQ(budget.allowance(JobId{1}), reserved);
  budget.release(JobId{2});
  EXPECT_EQ(budget.allowance(JobId{1}), allowance);
}

TEST(Budget, ALoneJobGetsMostOfItAndTheSameAgainAfterOthers) {
  Budget budget(256 << 20, 32, 2);
  const std::uint64_t share = budget.admit(JobId{1}, 4)->reserved_bytes();
  const std::uint64_t allowance = budget.allowance(JobId{1});
  EXPECT_GT(allowance, MemoryPlan(256 << 20).input / 2);
  budget.admit(JobId{2}, 4);
  budget.hold(JobId{2}, budget.allowance(JobId{2}));
  EXPECT_LT(budget.allowance(JobId{1}), allowance);
  budget.release(JobId{1});
  budget.release(JobId{2});
  EXPECT_EQ(budget.admit(JobId{3}, 4)->reserved_bytes(), share);
  EXPECT_EQ(budget.allowance(JobId{3}), allowance);
}

}  // namespace
}  // namespace millrace::test
