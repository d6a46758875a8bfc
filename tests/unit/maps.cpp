#include "tests/unit/maps.hpp"

#include <algorithm>
#include <cstring>
#include <stdexcept>

namespace millrace::test {

using proto::Segment;
using server::Route;

proto::Shape random_shape(Dice& dice, std::uint32_t most_elements) {
  proto::Shape shape(dice.one_in(20) ? 0 : dice.between(1, 3));
  for (std::uint64_t& length : shape) {
    const std::uint32_t most = &length == &shape.back() ? most_elements : std::min(most_elements, 12U);
    length = dice.between(1, most);
    most_elements /= length;
  }
  dice.shuffle(shape);
  if (dice.one_in(40)) {
    shape.push_back(0);
  }
  return shape;
}

std::vector<Indices> random_maps(Dice& dice, std::uint64_t elements, std::uint32_t ranks) {
  const std::uint32_t busy = dice.one_in(4) ? dice.between(1, ranks) : ranks;
  const auto stretch = dice.pick<std::uint64_t>({1, 1, 3, 17, elements / busy + 1});
  const bool scattered = dice.one_in(3);
  const bool gaps = dice.one_in(3);
  std::vector<Indices> maps(ranks);
  for (std::uint64_t first = 0; first < elements; first += stretch) {
    Indices& map = maps[scattered ? dice.below(busy) : first / stretch % busy];
    for (std::uint64_t index = first; index < std::min(elements, first + stretch); ++index) {
      map.push_back(gaps && dice.one_in(10) ? -1 : static_cast<std::int64_t>(index));
    }
  }
  for (Indices& map : maps) {
    if (dice.one_in(4)) {
      dice.shuffle(map);
    }
  }
  dice.shuffle(maps);
  return maps;
}

Routes lay_routes(const proto::Shape& shape, const proto::Shares& shares,
                  const std::vector<std::vector<Segment>>& by_home, Route::Kind kind) {
  const std::vector<std::vector<Segment>> nothing(by_home.size());
  std::vector<Route::MapSegments> surveys(by_home.size(), {.from_homes = nothing, .to_owners = nothing});
  const std::uint32_t copies =
      kind == Route::Kind::whole ? proto::owners_of_whole_records(by_home.size()) : 1;
  for (std::uint32_t home = 0; home < by_home.size(); ++home) {
    for (const Segment& segment : by_home[home]) {
      surveys[home].to_owners.at(segment.owner).push_back(segment);
      for (std::uint32_t copy = 0; copy < copies; ++copy) {
        surveys[segment.owner + copy].from_homes[home].push_back(segment);
      }
    }
  }
  Routes routes;
  for (Route::MapSegments& survey : surveys) {
    routes.push_back(std::make_shared<Route>(shape, shares, routes.size(), std::move(survey), kind));
  }
  return routes;
}

void relay(const std::vector<server::Block*>& blocks, Towards towards) {
  for (std::uint32_t owner = 0; owner < blocks.size(); ++owner) {
    server::Block& block = *blocks[owner];
    for (const Route::Relay& near : block.plan().homes) {
      const std::vector<Route::Relay>& relays = blocks[near.peer]->plan().owners;
      const auto far = std::ranges::find(relays, owner, &Route::Relay::peer);
      if (far == relays.end() || far->elements != near.elements) {
        throw std::logic_error("an owner expects what its home does not relay");
      }
      std::byte* const at_owner = block.buffer() + near.at * block.width();
      std::byte* const at_home = blocks[near.peer]->buffer() + far->at * block.width();
      std::memcpy(towards == Towards::owners ? at_owner : at_home,
                  towards == Towards::owners ? at_home : at_owner, near.elements * block.width());
    }
  }
}

std::string assembled(const server::Block& block, proto::Range elements, Dice& dice) {
  std::string values;
  for (std::uint64_t first = elements.begin, count = 0; first < elements.end; first += count) {
    count = 1 + dice.below(elements.end - first);
    std::vector<std::byte> part(count * block.width());  // exactly, for the sanitizers
    block.assemble(first, count, part.data());
    values.append(reinterpret_cast<const char*>(part.data()), part.size());
  }
  return values;
}

void distribute(const server::Block& block, std::size_t record, std::string_view values, Dice& dice) {
  const proto::Range all = block.elements();
  for (std::uint64_t done = 0, count = 0; done < all.size(); done += count) {
    count = 1 + dice.below(all.size() - done);
    const auto bytes = std::as_bytes(std::span(values)).subspan(done * block.width(), count * block.width());
    const std::vector part(bytes.begin(), bytes.end());  // exactly, for the sanitizers
    block.distribute(all.begin + record * all.size() + done, count, part.data());
  }
}

}  // namespace millrace::test
