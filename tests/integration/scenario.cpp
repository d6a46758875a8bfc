#include "tests/integration/scenario.hpp"

#include <netcdf.h>

#include <algorithm>
#include <numeric>
#include <random>

namespace millrace::test {
namespace {

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}

  std::int64_t between(std::int64_t least, std::int64_t most) {
    return least + static_cast<std::int64_t>(engine_() % static_cast<std::uint64_t>(most - least + 1));
  }
  std::size_t below(std::size_t end) { return engine_() % end; }
  bool one_in(std::size_t chances) { return below(chances) == 0; }

  template <class T>
  T among(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

  void shuffle(Indices& indices) {
    for (std::size_t left = indices.size(); left > 1; --left) {
      std::swap(indices[left - 1], indices[below(left)]);
    }
  }

 private:
  std::mt19937_64 engine_;
};

std::int64_t product(const Extents& lengths) {
  return std::accumulate(lengths.begin(), lengths.end(), std::int64_t{1}, std::multiplies());
}

// The flat indices that a slab covers, in C order.
Indices cells_of(const Slab& slab, const Extents& shape) {
  Indices cells{0};
  for (std::size_t d = 0; d < shape.size(); ++d) {
    Indices finer;
    for (const std::int64_t cell : cells) {
      for (std::int64_t i = 0; i < slab.count[d]; ++i) {
        finer.push_back(cell * shape[d] + slab.start[d] + i * slab.stride[d]);
      }
    }
    cells = finer;
  }
  return cells;
}

Indices cells_of(const Box& box, const Extents& shape) {
  Indices cells{0};
  for (std::size_t d = 0; d < shape.size(); ++d) {
    Indices finer;
    for (const std::int64_t cell : cells) {
      for (std::int64_t i = -box.halo[d]; i < box.count[d] + box.halo_after[d]; ++i) {
        const bool inside = cell >= 0 && i >= 0 && i < box.count[d];
        finer.push_back(inside ? cell * shape[d] + box.start[d] + i : -1);
      }
    }
    cells = finer;
  }
  return cells;
}

// Cuts the array in two again and again. Some of the boxes are empty, and some go to nobody.
void deal_boxes(Dice& dice, const Extents& shape, Map& map) {
  const Extents origin(Indices(shape.size()));
  std::vector<Box> boxes{{.start = origin, .count = shape, .halo = origin, .halo_after = origin}};
  for (std::size_t cuts = dice.below(2 * map.indices.size() + 1); cuts > 0; --cuts) {
    Box& first = boxes[dice.below(boxes.size())];
    Box second = first;
    const std::size_t d = dice.below(shape.size());
    first.count[d] = dice.between(0, first.count[d]);
    second.start[d] += first.count[d];
    second.count[d] -= first.count[d];
    boxes.push_back(second);
  }
  map.boxes.resize(map.indices.size());
  for (Box& box : boxes) {
    for (std::size_t d = 0; d < shape.size(); ++d) {
      box.halo[d] = dice.among({0, 0, 1, 2});
      box.halo_after[d] = dice.among({0, 0, 1});
    }
    if (const std::size_t rank = dice.below(map.indices.size()); !dice.one_in(10)) {
      map.boxes[rank].push_back(box);
      std::ranges::copy(cells_of(box, shape), std::back_inserter(map.indices[rank]));
    }
  }
}

// Runs of cells go to the ranks in turn or at random, from single cells to whole blocks.
void deal_runs(Dice& dice, std::int64_t cells, bool overlapping, Map& map) {
  const std::size_t ranks = map.indices.size();
  const auto longest = dice.among<std::int64_t>({1, 2, 7, 100, cells / static_cast<int>(ranks) + 1});
  const bool regular = dice.one_in(2);
  const bool ragged = dice.one_in(2);
  for (std::int64_t next = 0, turn = 0; next < cells; ++turn) {
    const std::int64_t end = std::min(cells, next + (regular ? longest : dice.between(1, longest)));
    Indices& mine = map.indices[regular ? turn % ranks : dice.below(ranks)];
    if (ragged && dice.one_in(5)) {
      mine.push_back(-dice.between(1, 3));
    } else {
      for (std::int64_t cell = overlapping ? std::max<std::int64_t>(next - 2, 0) : next; cell < end; ++cell) {
        mine.push_back(cell);
      }
    }
    next = end;
  }
  for (Indices& mine : map.indices) {
    if (dice.one_in(3)) {
      dice.shuffle(mine);
    } else if (dice.one_in(4)) {
      std::ranges::reverse(mine);
    }
  }
}

Map draw_map(Dice& dice, const Extents& shape, int ranks, bool overlapping) {
  Map map{.rearranger = dice.among({Rearranger::automatic, Rearranger::box, Rearranger::subset}),
          .indices = std::vector<Indices>(ranks)};
  if (!overlapping && dice.one_in(3)) {
    deal_boxes(dice, shape, map);
  } else {
    deal_runs(dice, product(shape), overlapping, map);
  }
  return map;
}

Type draw_type(Dice& dice, bool classic_only) {
  using enum Type;
  return classic_only || dice.one_in(2) ? dice.among({int8, int16, int32, float32, float64})
                                        : dice.among({uint8, uint16, uint32, int64, uint64});
}

double default_fill(Type type) {
  const Numbers by_type{0,
                        NC_FILL_BYTE,
                        NC_FILL_CHAR,
                        NC_FILL_SHORT,
                        NC_FILL_INT,
                        NC_FILL_FLOAT,
                        NC_FILL_DOUBLE,
                        NC_FILL_UBYTE,
                        NC_FILL_USHORT,
                        NC_FILL_UINT,
                        static_cast<double>(NC_FILL_INT64),
                        static_cast<double>(NC_FILL_UINT64)};
  return by_type.at(static_cast<std::size_t>(type));
}

// Adds calls to a scenario, and carries each out on the scenario's outcome.
class Author {
 public:
  Author(Dice& dice, Scenario& scenario)
      : dice_(dice), scenario_(scenario), cells_(product(scenario.shape)), records_(scenario.files.size()) {}

  void define() {
    Field field{.file = dice_.below(scenario_.files.size())};
    const Format format = scenario_.files[field.file].format;
    field.type = draw_type(dice_, format == Format::cdf1 || format == Format::cdf2);
    field.has_records = !dice_.one_in(3);
    field.fill = default_fill(field.type);
    if (dice_.one_in(2)) {
      field.fill = static_cast<double>(dice_.among({0, 111}));
      field.options.fill_value = field.fill;
    }
    if (format == Format::netcdf4) {
      draw_encoding(field);
    }
    scenario_.calls.emplace_back(call::Define{scenario_.fields.size()});
    scenario_.outcome.emplace_back(cells_ * (field.has_records ? records_[field.file] : 1), field.fill);
    scenario_.fields.push_back(field);
  }

  void add_call() {
    const std::size_t field = dice_.below(scenario_.fields.size());
    const std::size_t file = scenario_.fields[field].file;
    const std::size_t kind = dice_.below(24);
    if (kind < 10 || scenario_.outcome[field].empty()) {
      write(field);
    } else if (kind < 13) {
      read(field);
    } else if (kind < 15) {
      put(field);
    } else if (kind < 17) {
      get(field);
    } else if (kind < 18) {
      define();
    } else if (kind < 19) {
      scenario_.calls.emplace_back(call::Sync{file});
    } else if (kind < 20) {
      replace(file);
    } else if (kind < 22) {
      write(field);
      put(field);
    } else {
      reopen(field, kind < 23);
    }
  }

 private:
  void reopen(std::size_t field, bool reads_between) {
    const std::size_t file = scenario_.fields[field].file;
    if (reads_between) {
      scenario_.calls.emplace_back(
          call::Reopen{.file = file, .options = {.mode = Mode::read, .read_ahead = dice_.one_in(2)}});
      read(field);
      get(field);
    }
    scenario_.calls.emplace_back(call::Reopen{
        .file = file,
        .options = {.mode = Mode::append, .stripe_size = dice_.among<std::uint64_t>({0, 1, 512})}});
  }

  void replace(std::size_t file) {
    scenario_.calls.emplace_back(call::Replace{.file = file, .abandons = dice_.one_in(3)});
    records_[file] = 0;
    for (std::size_t f = 0; f < scenario_.fields.size(); ++f) {
      if (const Field& field = scenario_.fields[f]; field.file == file) {
        scenario_.calls.emplace_back(call::Define{f});
        scenario_.outcome[f].assign(field.has_records ? 0 : cells_, field.fill);
      }
    }
  }

  void draw_encoding(Field& field) {
    if (dice_.one_in(3)) {
      field.options.compression = deflate(1);
    }
    if (dice_.one_in(3)) {
      if (field.has_records) {
        field.options.chunks.push_back(dice_.among({1, 1, 3}));
      }
      for (const std::int64_t length : scenario_.shape) {
        field.options.chunks.push_back(dice_.between((length + 3) / 4, length));
      }
    }
  }

  // They fit both types.
  Numbers draw_values(std::size_t count, Type a, Type b) {
    const std::size_t bytes = std::min(size_of(a), size_of(b));
    Numbers values(count);
    for (double& value : values) {
      value = static_cast<double>(dice_.between(1, bytes == 1 ? 100 : bytes == 2 ? 30000 : 16000000));
    }
    return values;
  }

  void lengthen(std::size_t file, std::int64_t records) {
    records_[file] = std::max(records_[file], records);
    for (std::size_t f = 0; f < scenario_.fields.size(); ++f) {
      if (const Field& field = scenario_.fields[f]; field.file == file && field.has_records) {
        scenario_.outcome[f].resize(records_[file] * cells_, field.fill);
      }
    }
  }

  void write(std::size_t f) {
    const Field& field = scenario_.fields[f];
    call::Write write{.field = f, .map = dice_.below(scenario_.maps.size() - 1)};
    if (field.has_records) {
      write.record = dice_.between(0, records_[field.file] + 1);
      lengthen(field.file, *write.record + 1);
    }
    write.in_memory = dice_.one_in(2) ? field.type : draw_type(dice_, false);
    write.values = draw_values(cells_, field.type, write.in_memory);

    const auto record = scenario_.outcome[f].begin() + write.record.value_or(0) * cells_;
    std::fill_n(record, cells_, field.fill);
    for (const Indices& indices : scenario_.maps[write.map].indices) {
      for (const std::int64_t index : indices) {
        if (index >= 0) {
          record[index] = write.values[index];
        }
      }
    }
    scenario_.calls.emplace_back(std::move(write));
  }

  void read(std::size_t f) {
    call::Read read{.field = f, .map = dice_.below(scenario_.maps.size())};
    if (const Field& field = scenario_.fields[f]; field.has_records) {
      read.record = dice_.between(0, records_[field.file] - 1);
    }
    const auto record = scenario_.outcome[f].begin() + read.record.value_or(0) * cells_;
    read.expected.assign(record, record + cells_);
    scenario_.calls.emplace_back(std::move(read));
  }

  Extents shape_of(const Field& field, std::int64_t more_records) const {
    Extents shape = scenario_.shape;
    if (field.has_records) {
      shape.insert(shape.begin(), records_[field.file] + more_records);
    }
    return shape;
  }

  Slab draw_slab(const Extents& shape) {
    Slab slab;
    for (const std::int64_t length : shape) {
      slab.start.push_back(dice_.one_in(2) ? 0 : dice_.between(0, length - 1));
      slab.stride.push_back(dice_.among({1, 1, 2, 3}));
      const std::int64_t most = (length - 1 - slab.start.back()) / slab.stride.back() + 1;
      slab.count.push_back(dice_.one_in(2) ? most : dice_.between(1, most));
    }
    return slab;
  }

  void put(std::size_t f) {
    const Field& field = scenario_.fields[f];
    const Extents shape = shape_of(field, 1);
    const Slab slab = draw_slab(shape);
    const Indices cells = cells_of(slab, shape);
    if (field.has_records) {
      lengthen(field.file, cells.back() / cells_ + 1);
    }
    const Numbers values = draw_values(cells.size(), field.type, Type::float64);
    for (std::size_t i = 0; i < cells.size(); ++i) {
      scenario_.outcome[f][cells[i]] = values[i];
    }
    scenario_.calls.emplace_back(call::Put{
        .field = f,
        .slab = slab,
        .values = values,
        .rank = dice_.one_in(2) ? std::optional<int>(dice_.below(scenario_.job.ranks)) : std::nullopt});
  }

  void get(std::size_t f) {
    const Extents shape = shape_of(scenario_.fields[f], 0);
    call::Get get{.field = f, .slab = draw_slab(shape)};
    for (const std::int64_t cell : cells_of(get.slab, shape)) {
      get.expected.push_back(scenario_.outcome[f][cell]);
    }
    scenario_.calls.emplace_back(std::move(get));
  }

  Dice& dice_;
  Scenario& scenario_;
  std::int64_t cells_;
  std::vector<std::int64_t> records_;  // of each file
};

Extents draw_shape(Dice& dice) {
  Extents shape;
  auto room = dice.among<std::int64_t>({6, 200, 5000, 30000});
  for (std::int64_t left = dice.between(1, 4); left > 0; --left) {
    shape.push_back(left == 1 ? dice.between((room + 1) / 2, room)
                              : dice.between(1, std::min<std::int64_t>(room, 20)));
    room /= shape.back();
  }
  dice.shuffle(shape);
  return shape;
}

}  // namespace

Scenario draw_scenario(std::uint64_t seed) {
  Dice dice(seed);
  Scenario scenario;
  scenario.job.ranks = static_cast<int>(dice.between(1, 6));
  scenario.job.options.staging = dice.among<std::uint64_t>({4096, 5000, 65536, mebibyte});
  scenario.job.options.transport =
      dice.among({Transport::automatic, Transport::ipc, Transport::tcp, Transport::shm});
  scenario.shape = draw_shape(dice);
  for (int files = dice.among({1, 1, 2}); files > 0; --files) {
    scenario.files.push_back(
        {.format = dice.among({Format::cdf1, Format::cdf2, Format::cdf5, Format::netcdf4, Format::netcdf4}),
         .header_reserve = dice.among<std::uint64_t>({0, 4096}),
         .stripe_size = dice.among<std::uint64_t>({0, 1, 64, 1000, 4096, 65536}),
         .stripe_count = dice.among<std::uint32_t>({0, 0, 2, 5})});
  }
  for (std::int64_t left = dice.between(1, 3); left >= 0; --left) {
    scenario.maps.push_back(draw_map(dice, scenario.shape, scenario.job.ranks, left == 0));
  }

  Author author(dice, scenario);
  for (std::int64_t left = dice.between(1, 4); left > 0; --left) {
    author.define();
  }
  for (std::int64_t left = dice.between(1, 16); left > 0; --left) {
    author.add_call();
  }
  return scenario;
}

}  // namespace millrace::test
