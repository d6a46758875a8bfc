// What streams cost a model. Run it in an empty directory:
//   millrace run -- stream_costs                                    the cost of a send
//   millrace run -- stream_costs levels                             the cost of a send to other levels
//   millrace run -- stream_costs records                            the cost of many tiny records
//   millrace run -- mpirun -n 2 stream_costs WEIGHTS LEVELS CELLS   the cost of regridding
#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <millrace/millrace.hpp>
#include <string>
#include <thread>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;

constexpr double fill = 1e20;

template <class Work>
double seconds_of(Work work) {
  const Clock::time_point began = Clock::now();
  work();
  return std::chrono::duration<double>(Clock::now() - began).count();
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

struct Shape {
  int fields = 1;
  std::int64_t levels = 1;
  std::int64_t cells = 1;  // of all ranks
  int streams = 1;         // the fields are dealt out to these
};

// A model whose ranks each hold a block of columns.
template <class Real = double>
class Model {
 public:
  Model(millrace::Connection& io, const Shape& shape, const std::string& keys)
      : cells_(io.decomposition(
            {shape.levels, shape.cells},
            millrace::Box{.start = {0, shape.cells * io.rank() / io.size()},
                          .count = {shape.levels, shape.cells * (io.rank() + 1) / io.size() -
                                                      shape.cells * io.rank() / io.size()}})),
        out_(open(io, shape, keys)) {
    const millrace::Grid grid = out_.grid(cells_, {"lev", "ncol"});
    for (int field = 0; field < shape.fields; ++field) {
      fields_.push_back(out_.field("f" + std::to_string(field), grid, {fill}));
      values.emplace_back(cells_.local_size(), static_cast<Real>(280 + field));
    }
  }

  void advance() { out_.advance(1800); }

  void send() { send(0, fields_.size()); }

  void send(std::size_t first, std::size_t end) {
    for (std::size_t field = first; field < end; ++field) {
      fields_[field].send(values[field]);
    }
  }

  void close() {
    out_.close();
    cells_.free();
  }

  std::vector<std::vector<Real>> values;

 private:
  static millrace::Streams open(millrace::Connection& io, const Shape& shape, const std::string& keys) {
    if (io.rank() == 0) {
      std::ofstream file("bench.toml");
      for (int stream = 0; stream < shape.streams; ++stream) {
        file << "[[stream]]\nfile = 'bench" << stream << ".nc'\n" << keys << "\nfields = [";
        for (int field = stream; field < shape.fields; field += shape.streams) {
          file << "'f" << field << "', ";
        }
        file << "]\n";
      }
    }
    return io.streams("bench.toml", {.calendar = "noleap", .start = "0001-01-01"});
  }

  millrace::Decomposition cells_;
  millrace::Streams out_;
  std::vector<millrace::Field> fields_;
};

// Both take turns at each step, so that both find the same state of the caches.
template <class Real>
void compare_with_memcpy(millrace::Connection& io, const char* label, const Shape& shape, bool with_land) {
  constexpr int steps = 101;
  Model<Real> model(io, shape, "every = '101 steps'");
  const std::size_t count = model.values.front().size();
  for (std::size_t i = 0; with_land && i < count * shape.fields; ++i) {
    model.values[i / count][i % count] = i % 100 < 30 ? static_cast<Real>(fill) : 280;
  }
  const std::vector sources(shape.fields, std::vector<double>(count, 1));
  std::vector targets = sources;
  std::vector<double> sends;
  std::vector<double> copies;
  for (int step = 0; step < steps; ++step) {
    model.advance();
    sends.push_back(seconds_of([&] { model.send(); }));
    copies.push_back(seconds_of([&] {
      for (int field = 0; field < shape.fields; ++field) {
        std::memcpy(targets[field].data(), sources[field].data(), count * sizeof(double));
      }
    }));
  }
  model.close();
  std::printf("%4d x %8zu cells, %-18s send %9.2f us, memcpy %9.2f us: %.2f\n", shape.fields, count, label,
              1e6 * median(sends) / shape.fields, 1e6 * median(copies) / shape.fields,
              median(sends) / median(copies));
}

// The first field is the pressure on 72 hybrid levels, whose surface value moves by up to 1 hPa in a step. It
// goes to CMIP's 19 levels with the others, and its send includes the search.
void compare_levels_with_memcpy(millrace::Connection& io, std::int64_t columns, const std::string& method) {
  constexpr int steps = 41;
  constexpr int fields = 21;
  constexpr std::int64_t levels = 72;
  const std::string values =
      "[1e5, 92500, 85e3, 7e4, 6e4, 5e4, 4e4, 3e4, 25e3, 2e4, 15e3, 1e4, 7e3, 5e3, 3e3, 2e3, 1e3, 500, 100]";
  Model model(io, {.fields = fields, .levels = levels, .cells = columns},
              "every = '41 steps'\nlevels = { along = 'lev', by = 'f0', name = 'plev', method = '" + method +
                  "', values = " + values + " }");
  const std::vector sources(fields, std::vector<double>(levels * columns, 1));
  std::vector targets = sources;
  std::vector<double> searches;
  std::vector<double> sends;
  std::vector<double> copies;
  for (int step = 0; step < steps; ++step) {
    for (std::int64_t column = 0; column < columns; ++column) {
      const double surface = 97000 + 5000 * std::sin(0.05 * static_cast<double>(column) + 0.02 * step);
      for (std::int64_t level = 0; level < levels; ++level) {
        const double depth = (static_cast<double>(level) + 0.5) / levels;
        model.values[0][level * columns + column] = depth * depth * surface;
      }
    }
    model.advance();
    searches.push_back(seconds_of([&] { model.send(0, 1); }));
    sends.push_back(seconds_of([&] { model.send(1, fields); }) / (fields - 1));
    copies.push_back(seconds_of([&] {
                       for (int field = 0; field < fields; ++field) {
                         std::memcpy(targets[field].data(), sources[field].data(),
                                     sources[field].size() * sizeof(double));
                       }
                     }) /
                     fields);
  }
  model.close();
  std::printf("%6lld columns, %-6s: memcpy %8.1f us; the send with the search %.2f x, each other %.2f x\n",
              static_cast<long long>(columns), method.c_str(), 1e6 * median(copies),
              median(searches) / median(copies), median(sends) / median(copies));
}

void time_unwanted(millrace::Connection& io) {
  Model model(io, {.fields = 1000, .cells = 1000, .streams = 0}, "");
  std::vector<double> times;
  for (int step = 0; step < 1001; ++step) {
    model.advance();
    times.push_back(seconds_of([&] { model.send(); }));
  }
  model.close();
  std::printf("A field that no stream wants: %.0f ns\n", 1e6 * median(times));
}

// From the definitions to the close, with four daily means of 48 steps.
double time_whole_run(millrace::Connection& io, int fields, std::int64_t cells) {
  return seconds_of([&] {
    Model model(io, {.fields = fields, .cells = cells, .streams = 10}, "every = '1 day'");
    for (int step = 0; step < 4 * 48; ++step) {
      model.advance();
      model.send();
    }
    model.close();
  });
}

// The same run's steps alone, with the storing of the first three days.
double time_steps(millrace::Connection& io, int fields, std::int64_t cells) {
  Model model(io, {.fields = fields, .cells = cells, .streams = 10}, "every = '1 day'");
  const double seconds = seconds_of([&] {
    for (int step = 0; step < 4 * 48; ++step) {
      model.advance();
      model.send();
    }
  });
  model.close();
  return seconds;
}

void compare_counts_of_fields(millrace::Connection& io, const char* label, std::int64_t cells,
                              double (*time)(millrace::Connection&, int, std::int64_t)) {
  std::vector<double> few;
  std::vector<double> many;
  for (int trial = 0; trial < 5; ++trial) {
    few.push_back(time(io, 100, cells));
    many.push_back(time(io, 1000, cells));
  }
  std::printf("%s, 10 streams, %5lld cells: 100 fields %.4f s, 1000 fields %.4f s: %.1f\n", label,
              static_cast<long long>(cells), median(few), median(many), median(many) / median(few));
}

void measure_sends(millrace::Connection& io) {
  for (const Shape& shape : {Shape{.fields = 400, .cells = 1000}, Shape{.fields = 400, .cells = 10000},
                             Shape{.fields = 1, .cells = 10000}, Shape{.fields = 8, .cells = 1000000}}) {
    compare_with_memcpy<double>(io, "doubles", shape, false);
    compare_with_memcpy<double>(io, "doubles, 30% fill", shape, true);
    compare_with_memcpy<float>(io, "floats", shape, false);
  }
  time_unwanted(io);
  for (const std::int64_t cells : {100, 1000, 20000}) {
    compare_counts_of_fields(io, "steps alone", cells, time_steps);
    compare_counts_of_fields(io, "whole run  ", cells, time_whole_run);
  }
}

// Ten means of four steps, each step after 50 ms in which the model is idle.
double blocked_seconds(millrace::Connection& io, const Shape& shape, const std::string& keys) {
  Model model(io, shape, "every = '4 steps'\n" + keys);
  model.advance();
  const auto before = io.statistics().blocked;
  for (int step = 0; step < 40; ++step) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    model.send();
    model.advance();
  }
  const double seconds = (io.statistics().blocked - before).count();
  model.close();
  return seconds;
}

void compare_regridding(millrace::Connection& io, const std::string& weights, const Shape& shape) {
  std::vector<double> native;
  std::vector<double> regridded;
  for (int trial = 0; trial < 7; ++trial) {
    native.push_back(blocked_seconds(io, shape, ""));
    regridded.push_back(blocked_seconds(io, shape, "regrid = '" + weights + "'"));
  }
  std::printf("rank %d is blocked for %.4f s, and with regridding for %.4f s: %.2f\n", io.rank(),
              median(native), median(regridded), median(regridded) / median(native));
}

// Both end when the file is stored. The stream syncs each record, and the file API none.
void compare_tiny_records(millrace::Connection& io, int steps_per_record) {
  constexpr int records = 1000;
  constexpr std::int64_t cells = 100;
  const auto as_stream = [&] {
    Model model(io, {.cells = cells}, "every = '" + std::to_string(steps_per_record) + " steps'");
    for (int step = 0; step < records * steps_per_record; ++step) {
      model.advance();
      model.send();
    }
    model.close();
  };
  const auto as_file = [&](bool with_times) {
    auto map = io.decomposition({cells}, millrace::Box{.start = {0}, .count = {cells}});
    auto file = io.create("plain.nc");
    const millrace::Dimension time = file.add_dimension("time", millrace::unlimited);
    std::vector<millrace::Variable> times;
    if (with_times) {
      times = {file.add_variable<double>("time", {time}),
               file.add_variable<double>("time_bnds", {time, file.add_dimension("bnds", 2)})};
    }
    auto field = file.add_variable<float>("f0", {time, file.add_dimension("ncol", cells)});
    const std::vector<double> values(cells, 280);
    for (int record = 0; record < records; ++record) {
      if (with_times) {
        times[0].put_all(record + 0.5, {.start = {record}});
        times[1].put_all(std::array{record + 0.0, record + 1.0}, {.start = {record, 0}});
      }
      field.write(map, values, record);
    }
    file.close();
    map.free();
  };
  std::vector<double> streams;
  std::vector<double> files;
  std::vector<double> fields;
  for (int trial = 0; trial < 9; ++trial) {
    std::filesystem::remove("bench0.nc");
    streams.push_back(seconds_of(as_stream));
    files.push_back(seconds_of([&] { as_file(true); }));
    fields.push_back(seconds_of([&] { as_file(false); }));
  }
  std::printf(
      "%d records of %2d steps: %.4f s as a stream, %.1f x the same file through the file API, and %.1f x "
      "the field alone\n",
      records, steps_per_record, median(streams), median(streams) / median(files),
      median(streams) / median(fields));
}

}  // namespace

int main(int argc, char** argv) {
  auto io = millrace::connect();
  if (argc == 4) {
    const std::int64_t levels = std::stoll(argv[2]);
    compare_regridding(
        io, argv[1],
        {.fields = static_cast<int>(288 / levels), .levels = levels, .cells = std::stoll(argv[3])});
  } else if (argc == 2 && std::string(argv[1]) == "levels") {
    for (const std::int64_t columns : {200, 2000, 20000}) {
      compare_levels_with_memcpy(io, columns, "linear");
      compare_levels_with_memcpy(io, columns, "log");
    }
  } else if (argc == 2) {
    compare_tiny_records(io, 1);
    compare_tiny_records(io, 24);
  } else {
    measure_sends(io);
  }
  io.finish();
}
