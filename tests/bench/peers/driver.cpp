// driver WORKLOAD_DIRECTORY OUTPUT [KEY=VALUE]...
// Writes the workload and reads it back, round after round, and prints "seconds MEASURE VALUE" with the
// slowest rank's times. These keys are the driver's own, and the others go to the library:
//   untimed=N, timed=N   the rounds of each kind; the untimed come first, and read in one order
//   compute=MS           a sleep before each record is written
//   orders=A,B           the orders in which to read; without any, nothing is read
//   rhythm=NAME          in place of the rounds, one run of a model: see rhythm.hpp
#include "driver.hpp"

#include <algorithm>
#include <chrono>
#include <iostream>
#include <optional>
#include <sstream>
#include <thread>

#include "rhythm.hpp"
#include "timing.hpp"

namespace peers {
namespace {

namespace fs = std::filesystem;

using Times = std::map<std::string, double>;  // seconds, by measure

struct Plan {
  int untimed = 0;
  int timed = 0;
  std::chrono::milliseconds compute{};
  std::vector<std::string> orders;
  std::optional<Rhythm> rhythm;
};

std::string take(Settings& settings, const std::string& key, const std::string& otherwise) {
  const auto entry = settings.extract(key);
  return entry ? entry.mapped() : otherwise;
}

Plan take_plan(Settings& settings) {
  Plan plan;
  plan.untimed = std::stoi(take(settings, "untimed", "1"));
  plan.timed = std::stoi(take(settings, "timed", "1"));
  plan.compute = std::chrono::milliseconds(std::stoi(take(settings, "compute", "0")));
  std::istringstream orders(take(settings, "orders", ""));
  for (std::string order; std::getline(orders, order, ',');) {
    plan.orders.push_back(order);
  }
  if (settings.contains("rhythm")) {
    plan.rhythm = rhythm_named(take(settings, "rhythm", ""));
  }
  return plan;
}

class Measurement {
 public:
  Measurement(Library& library, const fs::path& directory, std::string output)
      : library_(library),
        output_(std::move(output)),
        rank_(rank_in(library.ranks())),
        workload_(load_workload(directory, rank_)),
        values_(load_values(directory, rank_)) {}

  void run(const Plan& plan) {
    // Allocated later, this would take the memory that the library has warmed and freed.
    received_.resize(plan.orders.empty() ? 0 : values_.size());
    library_.decompose(workload_);
    for (int round = -plan.untimed; round < plan.timed; ++round) {
      Times times = write(plan.compute);
      for (const std::string& order : plan.orders) {
        if (round >= 0 || order == plan.orders.front()) {
          times[order] = read(order);
        }
      }
      if (round >= 0) {
        for (const auto& [measure, seconds] : times) {
          print_slowest(library_.ranks(), measure, seconds);
        }
      }
    }
    library_.finish();
  }

 private:
  // "write" is from create to close, "blocked" is that less the computing, and "inside" is the time in the
  // calls that hand over values.
  Times write(std::chrono::milliseconds compute) {
    const std::vector<Access> all = accesses(workload_);
    if (rank_ == 0) {
      fs::remove_all(output_);
    }
    double computing = 0;
    double inside = 0;
    const double elapsed = seconds_together([&] {
      library_.create(output_, workload_);
      auto next = all.begin();
      for (int record = 0; record < workload_.frames; ++record) {
        computing += seconds_of([&] { std::this_thread::sleep_for(compute); });
        inside += seconds_of([&] {
          for (; next != all.end() && next->record == record; ++next) {
            library_.write(workload_, next->field, record, values_.data() + next->offset);
          }
          library_.end_record();
        });
      }
      library_.close();
    });
    return {{"write", elapsed}, {"blocked", elapsed - computing}, {"inside", inside}};
  }

  // From open to close. The buffer starts as NaNs, so that a value that was not delivered is seen.
  double read(const std::string& order) {
    const std::vector<Access> all = accesses(workload_, order);
    std::ranges::fill(received_, '\xff');
    const double elapsed = seconds_together([&] {
      library_.open(output_, workload_);
      for (const Access& access : all) {
        library_.read(workload_, access.field, access.record, received_.data() + access.offset);
      }
      library_.close();
    });
    check_values(workload_, values_, received_);
    return elapsed;
  }

  // No rank's untimed work runs beside another's timed work.
  template <class Work>
  double seconds_together(const Work& work) {
    meet();
    const double elapsed = seconds_of(work);
    meet();
    return elapsed;
  }

  // MPI_Barrier spins, and would take the cores from those who are still at work.
  void meet() {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Ibarrier(library_.ranks(), &request);
    for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && done == 0;) {
      std::this_thread::sleep_for(std::chrono::microseconds(500));
    }
  }

  Library& library_;
  std::string output_;
  int rank_;
  Workload workload_;
  std::vector<char> values_;
  std::vector<char> received_;
};

void run_plan(Library& library, const Plan& plan, const fs::path& directory, const std::string& output) {
  if (plan.rhythm) {
    run_model(library, directory, output, *plan.rhythm, plan.compute);
  } else {
    Measurement(library, directory, output).run(plan);
  }
}

}  // namespace
}  // namespace peers

int main(int count, char** words) {
  MPI_Init(&count, &words);
  try {
    const std::vector<std::string> arguments(words, words + count);
    peers::Settings settings;
    for (std::size_t next = 3; next < arguments.size(); ++next) {
      const std::size_t equals = arguments[next].find('=');
      settings[arguments[next].substr(0, equals)] = arguments[next].substr(equals + 1);
    }
    const peers::Plan plan = peers::take_plan(settings);
    const auto library = peers::start(settings);
    if (library->ranks() != MPI_COMM_NULL) {
      peers::run_plan(*library, plan, arguments.at(1), arguments.at(2));
    }
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Finalize();
}
