#include "tests/integration/harness/ranks.hpp"

#include <algorithm>
#include <future>

namespace millrace::test {
namespace {

ConnectOptions completed(const Server& server, const Job& job) {
  ConnectOptions options = job.options;
  options.size = job.ranks;
  if (options.job.empty()) {
    options.job = fresh_job_id();
  }
  if (options.contact.empty()) {
    options.contact = server.contact();
  }
  options.while_waiting = [deadline = std::chrono::steady_clock::now() + patience,
                           own = job.options.while_waiting] {
    if (std::chrono::steady_clock::now() > deadline) {
      throw std::runtime_error("the job hangs");
    }
    if (own) {
      own();
    }
  };
  return options;
}

Variable define_history(File& file, std::int64_t cells) {
  const auto time = file.add_dimension("time", unlimited);
  const auto cell = file.add_dimension("cell", cells);
  return file.add_variable<float>("T", {time, cell});
}

}  // namespace

std::vector<Failure> attempt(const Server& server, const Job& job, const Model& model) {
  ConnectOptions options = completed(server, job);
  std::vector<std::future<Failure>> ranks;
  for (options.rank = 0; options.rank < job.ranks; ++options.rank) {
    if (options.rank != job.absent) {
      // The first stays on this thread, where it may use netCDF-C.
      const auto policy = ranks.empty() ? std::launch::deferred : std::launch::async;
      ranks.push_back(std::async(policy, failure_of, [options, &model] {
        Connection io = connect(options);
        model(io);
        io.finish();
      }));
    }
  }
  std::vector<Failure> failures(ranks.size());
  std::ranges::transform(ranks, failures.begin(), &std::future<Failure>::get);
  return failures;
}

void run_job(const Server& server, const Job& job, const Model& model) {
  std::string report;
  for (const Failure& failure : attempt(server, job, model)) {
    if (failure) {
      report += std::string("a rank failed: ") + failure->what() + "\n";
    }
  }
  if (!report.empty()) {
    const std::string log = server.log();
    throw std::runtime_error(report + "the server's log ends:\n" +
                             log.substr(log.size() - std::min<std::size_t>(log.size(), 1000)));
  }
}

Failure failure_of(const std::function<void()>& call) {
  try {
    call();
    return std::nullopt;
  } catch (const Error& error) {
    return error;
  }
}

Indices block(std::int64_t cells, int rank, int ranks) {
  Indices indices;
  for (std::int64_t index = cells * rank / ranks; index < cells * (rank + 1) / ranks; ++index) {
    indices.push_back(index);
  }
  return indices;
}

Indices round_robin(std::int64_t cells, int rank, int ranks) {
  Indices indices;
  for (std::int64_t index = rank; index < cells; index += ranks) {
    indices.push_back(index);
  }
  return indices;
}

Indices block(std::int64_t cells, const Connection& io) {
  return block(cells, io.rank(), io.size());
}

Indices round_robin(std::int64_t cells, const Connection& io) {
  return round_robin(cells, io.rank(), io.size());
}

double value_at(std::int64_t index, std::int64_t record, int variable) {
  return static_cast<double>(1 + (index + 7919 * record + std::int64_t{1009} * variable) % 1000003);
}

Numbers values_at(const Indices& indices, std::int64_t record, int variable) {
  Numbers values(indices.size());
  for (std::size_t i = 0; i < indices.size(); ++i) {
    values[i] = indices[i] < 0 ? -1 : value_at(indices[i], record, variable);
  }
  return values;
}

Numbers all_values(std::int64_t cells, std::int64_t records, int variable) {
  Numbers values(cells * records);
  for (std::int64_t i = 0; i < cells * records; ++i) {
    values[i] = value_at(i % cells, i / cells, variable);
  }
  return values;
}

History::History(Connection& io, const Path& path, const CreateOptions& options, std::int64_t cells)
    : file(io.create(path, options)),
      variable(define_history(file, cells)),
      indices(block(cells, io)),
      decomposition(io.decomposition({cells}, indices)) {}

History::History(Connection& io, File opened)
    : file(std::move(opened)),
      variable(file.variable("T")),
      indices(block(variable.shape().back(), io)),
      decomposition(io.decomposition({variable.shape().back()}, indices)) {}

void History::write(std::int64_t record) {
  variable.write(decomposition, values_at(indices, record), record);
}

void History::write_records(std::int64_t first, std::int64_t end) {
  for (std::int64_t record = first; record < end; ++record) {
    write(record);
  }
}

Numbers History::read(std::int64_t record) const {
  Numbers values(indices.size());
  variable.read(decomposition, values, record);
  return values;
}

}  // namespace millrace::test
