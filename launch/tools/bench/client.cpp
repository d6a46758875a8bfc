#include "launch/tools/bench/client.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <thread>

#include "launch/tools/bench/check.hpp"
#include "launch/tools/bench/raw.hpp"
#include "launch/tools/bench/values.hpp"
#include "proto/base/errors.hpp"

namespace millrace::launch {
namespace {

Instant now() {
  return std::chrono::steady_clock::now();
}

std::vector<RankPart> portions_of(const Workload& workload, int rank) {
  std::vector<RankPart> portions;
  for (const Distribution& spread : workload.assignment.spreads) {
    portions.emplace_back(spread, static_cast<std::uint32_t>(rank), workload.choice.clients);
  }
  return portions;
}

class BenchRank {
 public:
  BenchRank(const Workload& workload, const Service& service, const ConnectOptions& options,
            const ThreadedRanks& crew, const PartialFileRemover& remover)
      : workload_(workload),
        blueprint_(workload.blueprint),
        service_(service),
        options_(options),
        crew_(crew),
        leftovers_(remover),
        portions_(portions_of(workload, options.rank)),
        values_(workload, portions_) {}

  RankResult run() {
    RankResult result{.value_bytes = values_.bytes()};
    result.setup = timed([&] { set_up(); });
    if (options_.rank == 0) {
      rehearse_write(std::filesystem::absolute(workload_.request.output).parent_path(), blueprint_.bytes());
    }
    result.writing = timed([&] { write_file(); });
    result.blocked = result.writing.end - result.writing.begin - computing_;
    if (workload_.request.read) {
      make_room();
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
    crew_.barrier();
    Span span{.begin = now()};
    work();
    span.end = now();
    crew_.barrier();
    return span;
  }

  void set_up() {
    io_ = connect(options_);
    for (std::size_t spread = 0; spread < portions_.size(); ++spread) {
      std::optional<Decomposition>& decomposition = decompositions_.emplace_back();
      if (workload_.assignment.spreads[spread].pattern != Pattern::whole) {
        decomposition = portions_[spread].register_with(*io_, service_.decomposition_options());
      }
    }
  }

  void write_file() {
    File file = io_->create(workload_.request.output, service_.create_options(blueprint_.format));
    file.check();
    leftovers_.claim();
    std::vector<Variable> variables = define(file, blueprint_);
    for (std::uint64_t record = 0; record < workload_.request.frames; ++record) {
      compute();
      for_each_variable(record, [&](std::size_t variable) {
        if (const std::optional<Decomposition>& decomposition = decomposition_of(variable)) {
          variables[variable].write(*decomposition, values_.of(variable, record), number(variable, record));
        } else {
          variables[variable].put(values_.of(variable, record), slab(variable, record));
        }
      });
    }
    file.close();
    leftovers_.disclaim();
  }

  void compute() {
    const Instant began = now();
    std::this_thread::sleep_for(workload_.request.compute);
    computing_ += now() - began;
  }

  void make_room() {
    std::size_t largest = 0;
    for (const RankPart& portion : portions_) {
      largest = std::max(largest, portion.size());
    }
    room_.resize(largest * sizeof(double));
  }

  void read_file(bool check) {
    File file = io_->open(workload_.request.output, service_.open_options());
    std::vector<Variable> variables;
    for (const Blueprint::Variable& wanted : blueprint_.variables) {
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
    const Output room(written.type, room_.data(), written.count);
    if (const std::optional<Decomposition>& decomposition = decomposition_of(variable)) {
      source.read(*decomposition, room, number(variable, record));
    } else {
      source.get(room, slab(variable, record));
    }
  }

  void read_and_check(const Variable& source, std::size_t variable, std::uint64_t record) {
    const Input written = values_.of(variable, record);
    const RankPart& portion = portions_[workload_.assignment.of_array[variable]];
    spoil_room(portion, size_of(written.type));
    read(source, variable, record);
    try {
      check_values(written, room_.data(), portion, blueprint_.variables[variable].options.keep_bits);
    } catch (const Error& error) {
      throw proto::within(proto::concat("'", workload_.request.output.string(), "', variable '",
                                        source.name(), "', record ", record, ", rank ", options_.rank),
                          error);
    }
  }

  // No value is all ones, so a cell that a read misses is caught. Skipped slots must stay 0, as written.
  void spoil_room(const RankPart& portion, std::size_t width) {
    auto next = room_.begin();
    portion.for_each_run([&](std::int64_t first, std::uint64_t count) {
      next = std::fill_n(next, count * width, first < 0 ? std::byte{0} : std::byte{0xFF});
    });
  }

  // Those of this record that this rank has a part in.
  template <class Visit>
  void for_each_variable(std::uint64_t record, const Visit& visit) {
    for (std::size_t variable = 0; variable < blueprint_.variables.size(); ++variable) {
      const bool leads = options_.rank == 0;
      if (!workload_.writes(variable, record) || !(leads || decomposition_of(variable))) {
        continue;
      }
      visit(variable);
      if (leads) {
        crew_.progress() += proto::element_count(workload_.spread(variable).shape) *
                            size_of(blueprint_.variables[variable].type);
      }
    }
  }

  const std::optional<Decomposition>& decomposition_of(std::size_t variable) const {
    return decompositions_[workload_.assignment.of_array[variable]];
  }

  std::optional<std::int64_t> number(std::size_t variable, std::uint64_t record) const {
    return blueprint_.has_records(blueprint_.variables[variable]) ? std::optional<std::int64_t>(record)
                                                                  : std::nullopt;
  }

  Slab slab(std::size_t variable, std::uint64_t record) const {
    const proto::Shape shape = blueprint_.shape(blueprint_.variables[variable]);
    Slab slab{.start = proto::Shape(shape.size(), 0), .count = shape};
    if (const std::optional<std::int64_t> first = number(variable, record)) {
      slab.start.front() = *first;
      slab.count.front() = 1;
    }
    return slab;
  }

  const Workload& workload_;
  const Blueprint& blueprint_;
  const Service& service_;
  const ConnectOptions& options_;
  const ThreadedRanks& crew_;
  const PartialFileRemover& leftovers_;
  std::vector<RankPart> portions_;
  RankValues values_;
  std::optional<Connection> io_;
  std::vector<std::optional<Decomposition>> decompositions_;
  std::vector<std::byte> room_;
  std::chrono::duration<double> computing_{};
};

}  // namespace

RankResult run_bench_rank(const Workload& workload, const Service& service, const ConnectOptions& options,
                          const ThreadedRanks& crew, const PartialFileRemover& remover) {
  return BenchRank(workload, service, options, crew, remover).run();
}

}  // namespace millrace::launch
