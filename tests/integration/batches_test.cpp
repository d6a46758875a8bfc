// Many small variables in one batch, and staging that the aggregators have borrowed.
#include <latch>

#include "tests/integration/harness/judge.hpp"

namespace millrace::test {
namespace {

class Batches : public ByFormat {};
FOR_FORMATS(Batches, both_libraries);

TEST_P(Batches, SmallWritesAndPutsTakeEffectInTheOrderOfTheirCalls) {
  constexpr std::int64_t columns = 77;
  constexpr int fields = 120;
  options.stripe_size = 1000;
  const auto name_of = [](int field) { return "F" + std::to_string(field); };
  for (const Transport transport : {Transport::automatic, Transport::tcp}) {
    run_job(shared_server(3), {.ranks = 4, .options = {.transport = transport}}, [&](Connection& io) {
      const Indices cells = round_robin(columns, io);
      const Decomposition map = io.decomposition({columns}, cells);
      File file = io.create(path, options);
      const std::vector dimensions{file.add_dimension("time", unlimited),
                                   file.add_dimension("column", columns)};
      for (int field = 0; field < fields; ++field) {
        file.add_variable(name_of(field), field % 2 == 0 ? Type::float64 : Type::int32, dimensions);
      }
      for (int record = 0; record < 3; ++record) {
        for (int field = 0; field < fields; ++field) {
          Variable variable = file.variable(name_of(field));
          const auto write = [&](int as) { variable.write(map, values_at(cells, record, as), record); };
          const auto put = [&](int as) {
            variable.put_all(values_at(block(columns, 0, 1), record, as),
                             {.start = {record, 0}, .count = {1, columns}});
          };
          if (field % 5 < 2) {
            field % 5 == 0 ? write(field + 1) : put(field + 1);
          }
          field % 3 == 0 ? put(field) : write(field);
        }
      }
    });
    const Netcdf file(path);
    for (int field = 0; field < fields; ++field) {
      ASSERT_TRUE(same(file.numbers(name_of(field)), all_values(columns, 3, field))) << field;
    }
  }
}

// No step can run before the second rank writes, so only copying gives the first its staging back.
TEST_P(Batches, TheServersMemoryHoldsWhatARanksStagingCannot) {
  constexpr std::int64_t cells = 20000;
  constexpr int records = 30;
  std::latch first_is_through(1);
  run_job(shared_server(2), {.ranks = 2, .options = {.staging = 128U << 10}}, [&](Connection& io) {
    History history(io, path, options, cells);
    if (io.rank() == 1) {
      first_is_through.wait();
    }
    history.write_records(0, records);
    if (io.rank() == 0) {
      first_is_through.count_down();
    }
  });
  EXPECT_TRUE(holds_history(path, cells, records));
}

}  // namespace
}  // namespace millrace::test
