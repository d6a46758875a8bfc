#include "launch/tools/bench/client.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <thread>

#include "clientlib/core/internal.hpp"
#include "launch/tools/bench/check.hpp"
#include "launch/tools/bench/raw.hpp"
#include "launch/tools/bench/values.hpp"
#include "proto/base/errors.hpp"

namespace millrace::launch {
namespace {

Instant now() {
  return std::chrono::steady_clock::now();
}

std::vector<RankPart> parts_of(const Workload& workload, int rank) {
  std::vector<RankPart> parts;
  for (const Distribution& distribution : workload.assignment.distributions) {
    parts.emplace_back(distribution, static_cast<std::uint32_t>(rank), workload.choice.clients);
  }
  return parts;
}

class BenchRank {
 public:
  BenchRank(const Workload& workload, const Service& service, const ConnectOptions& options,
            const ThreadedRanks& threaded_ranks, const PartialFileRemover& remover)
      : workload_(workload),
        schema_(workload.schema),
        service_(service),
        options_(options),
        threaded_ranks_(threaded_ranks),
        remover_(remover),
        parts_(parts_of(workload, options.rank)),
        values_(workload, parts_) {}

  RankResult run() {
    RankResult result{.value_bytes = values_.bytes()};
    result.setup = timed([&] { set_up(); });
    if (options_.rank == 0) {
      warm_up_write(followed(workload_.request.output).parent_path(), total_bytes(schema_));
    }
    result.writing = timed([&] { write_file(); });
    if (options_.rank == 0) {
      result.written = identity_of(followed(workload_.request.output));
    }
    result.blocked = result.writing.end - result.writing.begin - computing_;
    if (workload_.request.read) {
      allocate_read_buffer();
      result.reading = timed([&] { read_file(false); });
      timed([&] { read_file(true); });
    }
    io_->finish();
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    result.peak_rss_bytes = static_cast<std::uint64_t>(usage.ru_maxrss) * 1024;
    return result;
  }

 private:
  // The second barrier keeps a fast rank's next preparations from competing with a slow rank's timed work.
  Span timed(const std::function<void()>& work) {
    threaded_ranks_.barrier();
    Span span{.begin = now()};
    work();
    span.end = now();
    threaded_ranks_.barrier();
    return span;
  }

  void set_up() {
    io_ = connect(options_);
    for (std::size_t distribution = 0; distribution < parts_.size(); ++distribution) {
      std::optional<Decomposition>& decomposition = decompositions_.emplace_back();
      if (workload_.assignment.distributions[distribution].pattern != Pattern::whole) {
        decomposition = parts_[distribution].register_with(*io_, service_.decomposition_options());
      }
    }
  }

  void write_file() {
    CreateOptions creation = service_.create_options(schema_.format());
    creation.clobber = workload_.replaces_output;
    File file = io_->create(workload_.request.output, creation);
    file.check();
    if (options_.rank == 0) {
      remover_.claim();
    }
    detail::Internal::define_like(file, schema_);
    std::vector<Variable> variables = file.variables();
    for (std::uint64_t record = 0; record < workload_.request.frames; ++record) {
      compute();
      for_each_variable(record, [&](std::size_t variable) {
        if (const std::optional<Decomposition>& decomposition = decomposition_of(variable)) {
          variables[variable].write(*decomposition, values_.of(variable, record),
                                    record_number(variable, record));
        } else {
          variables[variable].put(values_.of(variable, record), slab(variable, record));
        }
      });
    }
    file.close();
  }

  void compute() {
    const Instant began = now();
    std::this_thread::sleep_for(workload_.request.compute);
    computing_ += now() - began;
  }

  void allocate_read_buffer() {
    std::size_t largest = 0;
    for (const RankPart& part : parts_) {
      largest = std::max(largest, part.size());
    }
    read_buffer_.resize(largest * sizeof(double));
  }

  void read_file(bool check) {
    File file = io_->open(workload_.request.output, service_.open_options());
    std::vector<Variable> variables;
    for (const proto::Variable& wanted : schema_.variables()) {
      variables.push_back(file.variable(wanted.name));
    }
    for (std::uint64_t record = 0; record < workload_.request.frames; ++record) {
      for_each_variable(record, [&](std::size_t variable) {
        if (check) {
          read_and_check(variables[variable], variable, record);
        } else {
          read(variables[variable], variable, record);
        }
      });
    }
    file.close();
  }

  void read(const Variable& source, std::size_t variable, std::uint64_t record) {
    const Input written = values_.of(variable, record);
    const Output room(written.type, read_buffer_.data(), written.count);
    if (const std::optional<Decomposition>& decomposition = decomposition_of(variable)) {
      source.read(*decomposition, room, record_number(variable, record));
    } else {
      source.get(room, slab(variable, record));
    }
  }

  void read_and_check(const Variable& source, std::size_t variable, std::uint64_t record) {
    const Input written = values_.of(variable, record);
    const RankPart& part = parts_[workload_.assignment.of_array[variable]];
    poison_buffer(part, size_of(written.type));
    read(source, variable, record);
    try {
      check_values(written, read_buffer_.data(), part, schema_.variables()[variable].encoding.keep_bits);
    } catch (const Error& error) {
      throw proto::within(proto::concat("'", workload_.request.output.string(), "', variable '",
                                        source.name(), "', record ", record, ", rank ", options_.rank),
                          error);
    }
  }

  // Sets every bit, which no written value does, so that the check catches a cell that the read missed.
  // Skipped slots are set to 0, as they were written.
  void poison_buffer(const RankPart& part, std::size_t width) {
    auto next = read_buffer_.begin();
    part.for_each_run([&](std::int64_t first, std::uint64_t count) {
      next = std::fill_n(next, count * width, first < 0 ? std::byte{0} : std::byte{0xFF});
    });
  }

  // Visits the variables that have this record and of which this rank holds a part.
  template <class Visit>
  void for_each_variable(std::uint64_t record, const Visit& visit) {
    for (std::size_t variable = 0; variable < schema_.variables().size(); ++variable) {
      const bool is_rank_0 = options_.rank == 0;
      if (!workload_.writes(variable, record) || !(is_rank_0 || decomposition_of(variable))) {
        continue;
      }
      visit(variable);
      if (is_rank_0) {
        threaded_ranks_.progress() += proto::element_count(workload_.distribution(variable).shape) *
                                      size_of(schema_.variables()[variable].type);
      }
    }
  }

  const std::optional<Decomposition>& decomposition_of(std::size_t variable) const {
    return decompositions_[workload_.assignment.of_array[variable]];
  }

  std::optional<std::int64_t> record_number(std::size_t variable, std::uint64_t record) const {
    return schema_.has_records(variable_id(variable)) ? std::optional<std::int64_t>(record) : std::nullopt;
  }

  Slab slab(std::size_t variable, std::uint64_t record) const {
    const proto::Shape shape = schema_.shape(variable_id(variable));
    Slab slab{.start = proto::Shape(shape.size(), 0), .count = shape};
    if (const std::optional<std::int64_t> first = record_number(variable, record)) {
      slab.start.front() = *first;
      slab.count.front() = 1;
    }
    return slab;
  }

  const Workload& workload_;
  const proto::Schema& schema_;
  const Service& service_;
  const ConnectOptions& options_;
  const ThreadedRanks& threaded_ranks_;
  const PartialFileRemover& remover_;
  std::vector<RankPart> parts_;
  RankValues values_;
  std::optional<Connection> io_;
  std::vector<std::optional<Decomposition>> decompositions_;
  std::vector<std::byte> read_buffer_;
  std::chrono::duration<double> computing_{};
};

}  // namespace

RankResult run_bench_rank(const Workload& workload, const Service& service, const ConnectOptions& options,
                          const ThreadedRanks& threaded_ranks, const PartialFileRemover& remover) {
  return BenchRank(workload, service, options, threaded_ranks, remover).run();
}

}  // namespace millrace::launch
