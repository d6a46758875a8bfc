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
                  const std::vector<std::vector<Segment>>& by_home, bool subset) {
  const std::vector<std::vector<Segment>> nothing(by_home.size());
  std::vector<Route::Survey> surveys(by_home.size(), {nothing, nothing});
  for (std::uint32_t home = 0; home < by_home.size(); ++home) {
    for (const Segment& segment : by_home[home]) {
      surveys[home].to_owners.at(segment.owner).push_back(segment);
      surveys[segment.owner].from_homes[home].push_back(segment);
    }
  }
  Routes routes;
  for (Route::Survey& survey : surveys) {
    routes.push_back(std::make_shared<Route>(shape, shares, routes.size(), std::move(survey), subset));
  }
  return routes;
}

namespace {

void relay_to_or_from(std::uint32_t owner, const std::vector<const Route*>& routes, std::uint32_t round,
                      const std::vector<std::byte*>& slots, std::size_t width, Towards towards) {
  const Route::Round& plan = routes[owner]->round(round);
  auto segment = plan.relayed.begin();
  for (const Route::Relay& near : plan.homes) {
    const std::vector<Route::Relay>& relays = routes[near.peer]->round(round).owners;
    const auto far = std::ranges::find(relays, owner, &Route::Relay::peer);
    if (far == relays.end() || far->elements != near.elements) {
      throw std::logic_error("an owner expects what its home does not relay");
    }
    std::byte* const at_owner = slots[owner] + near.at * width;
    std::byte* const at_home = slots[near.peer] + far->at * width;
    if (towards == Towards::owners) {
      std::memcpy(at_owner, at_home, near.elements * width);
    }
    for (std::uint64_t done = 0; done < near.elements; done += (*segment++)->cells.size()) {
      if (towards == Towards::owners) {
        (*segment)->cells.scatter(at_owner + done * width, slots[owner], width);
      } else {
        (*segment)->cells.gather(slots[owner], at_owner + done * width, width);
      }
    }
    if (towards == Towards::homes) {
      std::memcpy(at_home, at_owner, near.elements * width);
    }
  }
}

}  // namespace

void relay(const std::vector<const Route*>& routes, std::uint32_t round, const std::vector<std::byte*>& slots,
           std::size_t width, Towards towards) {
  for (std::uint32_t owner = 0; owner < routes.size(); ++owner) {
    relay_to_or_from(owner, routes, round, slots, width, towards);
  }
}

}  // namespace millrace::test
