#include "tests/unit/simulation/script.hpp"

#include <map>

#include "proto/model/elements.hpp"

namespace millrace::test {
namespace {

using Kind = Operation::Kind;

constexpr std::uint32_t first_put_variable = 100;  // each rank has one of its own

class Author {
 public:
  Author(Dice& dice, Script& script) : dice_(dice), script_(script) {
    for (int count = 0; count < 2; ++count) {
      grids_.push_back(random_shape(dice, dice.pick({20, 200, 600})));
    }
  }

  void add_operation() {
    if (maps_.empty() || dice_.one_in(12)) {
      decompose();
    } else if (files_.empty() || dice_.one_in(20)) {
      files_.push_back(add({.kind = Kind::create, .file = contents_.size()}).file);
      contents_.emplace_back();
    } else if (prefetched_ > 0 && dice_.one_in(6)) {
      --prefetched_;
      add({.kind = Kind::take, .waits = !dice_.one_in(4)});
    } else if (dice_.one_in(25)) {
      add({.kind = Kind::free, .map = take_one(maps_)});
    } else if (dice_.one_in(25)) {
      settle(Kind::close, take_one(files_));
    } else {
      use(files_[dice_.below(files_.size())]);
    }
  }

 private:
  Operation& add(Operation operation) {
    if (operation.is_collective()) {
      script_.calls.push_back(script_.operations.size());
    }
    return script_.operations.emplace_back(std::move(operation));
  }

  std::size_t take_one(std::vector<std::size_t>& live) {
    dice_.shuffle(live);
    const std::size_t taken = live.back();
    live.pop_back();
    return taken;
  }

  void decompose() {
    const std::uint32_t grid = dice_.one_in(3) ? 1 : 0;
    const std::uint64_t elements = proto::element_count(grids_[grid]);
    Map map{.grid = grid,
            .shape = grids_[grid],
            .indices = random_maps(dice_, elements, script_.ranks),
            .rearranger = dice_.pick({Rearranger::box, Rearranger::subset}),
            .has_halos = !maps_.empty() && dice_.one_in(3),
            .prefers_whole = dice_.one_in(2)};
    for (Indices& indices : map.indices) {
      for (std::uint64_t halo = map.has_halos ? dice_.below(elements + 1) : 0; halo > 0; --halo) {
        indices.push_back(dice_.below(static_cast<std::int64_t>(elements)));
      }
    }
    maps_.push_back(
        add({.kind = Kind::decompose, .map = script_.maps.size(), .fails = dice_.one_in(150)}).map);
    script_.maps.push_back(std::move(map));
  }

  void settle(Kind kind, std::size_t file) {
    add({.kind = kind,
         .file = file,
         .fails = dice_.one_in(8),
         .waits = dice_.one_in(2),
         .background = dice_.one_in(2)});
  }

  void use(std::size_t file) {
    const std::uint32_t choice = dice_.below(20U);
    if (choice < 12) {
      transfer(file, choice < 4);
    } else if (choice < 17) {
      access(file, choice < 15);
    } else if (choice < 18) {
      add({.kind = Kind::define, .file = file, .values = dice_.bytes(dice_.below(dice_.pick({10, 6000})))});
    } else {
      settle(Kind::sync, file);
    }
  }

  void transfer(std::size_t file, bool prefers_reading) {
    const std::size_t number = maps_[dice_.below(maps_.size())];
    const Map& map = script_.maps[number];
    const Type type = dice_.pick({Type::int8, Type::float32, Type::float64, Type::float64});
    Operation next{.kind = Kind::write,
                   .file = file,
                   .map = number,
                   .variable = map.grid * 16 + static_cast<std::uint32_t>(type),
                   .record = dice_.below(2U),
                   .type = type};
    const std::pair key(next.variable, next.record);
    if (contents_[file].contains(key) && (prefers_reading || map.has_halos)) {
      next.kind = dice_.pick({Kind::read, Kind::prefetch});
      prefetched_ += next.kind == Kind::prefetch ? 1 : 0;
      next.fails = dice_.one_in(8);
    } else if (map.has_halos) {
      return;
    } else {
      contents_[file][key] = invent_record(map, type);
    }
    next.owner = dice_.below(64U);
    next.values = contents_[file][key];
    add(std::move(next));
  }

  std::string invent_record(const Map& map, Type type) {
    const std::size_t width = size_of(type);
    const std::string values = dice_.bytes(proto::element_count(map.shape) * width);
    std::string record(values.size(), '\0');
    proto::fill_with({bytes_of(record), record.size()}, proto::default_fill(type));
    for (const Indices& indices : map.indices) {
      for (const std::int64_t index : indices) {
        if (index >= 0) {
          record.replace(index * width, width, values, index * width, width);
        }
      }
    }
    return record;
  }

  void access(std::size_t file, bool puts) {
    const std::uint32_t rank = dice_.below(script_.ranks);
    std::string& held = contents_[file][{first_put_variable + rank, 0}];
    if (puts) {
      held = dice_.bytes(dice_.between(1, dice_.pick({8, 2000})));
    }
    add({.kind = puts ? Kind::put : dice_.pick({Kind::get, Kind::get_all}),
         .file = file,
         .variable = first_put_variable + rank,
         .values = held,
         .rank = rank});
    if (puts && dice_.one_in(3)) {
      const Operation again = script_.operations.back();
      script_.operations.insert(script_.operations.end(), dice_.below(5U), again);
    }
  }

  Dice& dice_;
  Script& script_;
  std::size_t prefetched_ = 0;
  std::vector<proto::Shape> grids_;
  std::vector<std::size_t> maps_;   // not yet freed
  std::vector<std::size_t> files_;  // open
  std::vector<std::map<std::pair<std::uint32_t, std::uint64_t>, std::string>> contents_;
};

}  // namespace

Script::Script(Dice& dice, std::string job)
    : name(std::move(job)),
      model(dice.pick({"", "ocean", "ocean"})),
      ranks(dice.between(1, dice.one_in(10) ? 12 : 5)),
      fates(ranks),
      finishes(!dice.one_in(8)) {
  Author author(dice, *this);
  for (int left = dice.below(dice.pick({10, 40, 40})); left > 0; --left) {
    author.add_operation();
  }
  using Turn = Fate::Kind;
  for (int victims = dice.pick({0, 0, 0, 1, 1, 2}); victims > 0; --victims) {
    // Two ranks that stray alike, or one that is alone, would be right.
    const Turn last = victims == 1 && ranks > 1 ? Turn::strays : Turn::is_killed;
    fates[dice.below(ranks)] = {
        .kind = dice.pick({Turn::sleeps, Turn::is_killed, Turn::dies_drained, Turn::leaves, last}),
        .at = dice.below(operations.size() + 1)};
  }
}

}  // namespace millrace::test
