// Jobs whose ranks are threads of the test, and the data that they write.
#pragma once

#include <cstdint>
#include <functional>
#include <millrace/millrace.hpp>
#include <optional>
#include <vector>

#include "tests/integration/harness/server.hpp"

namespace millrace::test {

struct Job {
  int ranks = 1;
  ConnectOptions options;     // its name and contact file are filled in if they are empty
  std::optional<int> absent;  // a rank that is left for a real process, or for nobody, to play
};

using Model = std::function<void(Connection&)>;
using Failure = std::optional<Error>;

// Every rank connects, runs the model and finishes. Gives what each threw, leaving out an absent rank.
// A job that hangs throws a std::runtime_error.
std::vector<Failure> attempt(const Server& server, const Job& job, const Model& model);

// The same, but any failure is thrown with the end of the server's log.
void run_job(const Server& server, const Job& job, const Model& model);

Failure failure_of(const std::function<void()>& call);

using Indices = std::vector<std::int64_t>;
using Numbers = std::vector<double>;

Indices block(std::int64_t cells, int rank, int ranks);
Indices round_robin(std::int64_t cells, int rank, int ranks);
Indices block(std::int64_t cells, const Connection& io);
Indices round_robin(std::int64_t cells, const Connection& io);

// Whole numbers that a float holds exactly, and that differ between neighbouring cells, records and
// variables.
double value_at(std::int64_t index, std::int64_t record = 0, int variable = 0);
Numbers values_at(const Indices& indices, std::int64_t record = 0, int variable = 0);
Numbers all_values(std::int64_t cells, std::int64_t records = 1, int variable = 0);

// The file that most tests need: float T(time, cell), in blocks.
class History {
 public:
  History(Connection& io, const Path& path, const CreateOptions& options, std::int64_t cells);
  History(Connection& io, File opened);

  void write(std::int64_t record);
  void write_records(std::int64_t first, std::int64_t end);
  Numbers read(std::int64_t record) const;

  File file;
  Variable variable;
  Indices indices;
  Decomposition decomposition;
};

}  // namespace millrace::test
