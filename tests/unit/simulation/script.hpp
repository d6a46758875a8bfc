// What a simulated job does, what befalls its ranks, and every value that it must see.
#pragma once

#include "tests/unit/maps.hpp"

namespace millrace::test {

struct Map {
  std::uint32_t grid = 0;  // maps of one grid have one shape
  proto::Shape shape;
  std::vector<Indices> indices;  // by rank
  Rearranger rearranger = Rearranger::box;
  bool has_halos = false;
  bool prefers_whole = false;  // and travels so, if it is small enough
};

struct Operation {
  enum class Kind : std::uint8_t {
    decompose,
    free,
    create,
    define,
    write,
    read,
    prefetch,
    take,  // the oldest prefetch that is left
    put,
    get,
    get_all,
    sync,
    close
  };

  Kind kind{};
  std::size_t file = 0;
  std::size_t map = 0;
  std::uint32_t variable = 0;
  std::uint64_t record = 0;
  Type type = Type::int8;
  std::string values;       // that the whole record holds afterwards, holes included
  std::uint32_t rank = 0;   // of a put or a get
  std::uint32_t owner = 0;  // of a whole record, modulo those that it may have
  bool fails = false;       // in storage
  bool waits = true;        // a sync or a close need not, and a take may drop the values
  bool background = false;  // a sync or a close that waits until it is accepted

  bool is_collective() const { return kind != Kind::put && kind != Kind::get; }
};

struct Fate {
  enum class Kind : std::uint8_t {
    none,
    sleeps,        // until nothing else can happen
    is_killed,     // at any moment from then on
    dies_drained,  // once all that it wrote has arrived; that is noticed only when nothing else can happen
    leaves,        // without finish()
    strays,        // makes a call that the others do not
  };

  Kind kind = Kind::none;
  std::size_t at = 0;  // before this operation
};

struct Script {
  Script(Dice& dice, std::string job);

  std::string name;
  std::string model;  // or none
  std::uint32_t ranks;
  std::vector<Map> maps;
  std::vector<Operation> operations;
  std::vector<std::size_t>
      calls;                // the collective operations; the last call, which leaves, is not among them
  std::vector<Fate> fates;  // by rank
  bool finishes;            // or every rank just destroys its connection
};

}  // namespace millrace::test
