// Fails read 1, 2, 3... and open 1, 2, 3... of a real server. None may hang it.
#include "tests/integration/harness/judge.hpp"

namespace millrace::test {
namespace {

class Sweep : public ByFormat {
 protected:
  static constexpr std::int64_t cells = 3000;

  void sweep(const std::string& fault, const Command& environment = {}) {
    const Path original = scratch / "original";
    run_job(shared_server(2), {.ranks = 1},
            [&](Connection& io) { History(io, original, options, cells).write(0); });
    int failures = 0;
    for (const int victim : {0, 1}) {
      for (std::size_t call = 0;; ++call) {
        SCOPED_TRACE(testing::Message() << "call " << call << " of aggregator " << victim);
        copy_file(original, path, std::filesystem::copy_options::overwrite_existing);
        if (!server_) {
          server_.emplace(2, Command{},
                          Command{"env", std::string("LD_PRELOAD=") + FAULTY_STORAGE} + environment);
        }
        const Path counter = scratch / (fault + "-" + std::to_string(server_->pid(victim)));
        write_file(counter, std::string(call, '.'));
        failures += fails_to_append() ? 1 : 0;
        if (remove(counter)) {
          break;
        }
      }
    }
    EXPECT_GT(failures, 0);
  }

 private:
  bool fails_to_append() {
    const auto failures = attempt(*server_, {.ranks = 2}, [&](Connection& io) {
      History history(io, io.open(path, {.mode = Mode::append}));
      const Failure failure = failure_of([&] {
        EXPECT_TRUE(same(history.read(0), values_at(history.indices)));
        history.write(1);
      });
      history.file.close();  // even after a failed read, so that the file is at rest when it is judged
      if (failure) {
        throw Error(*failure);
      }
    });
    if (!failures[0]) {
      EXPECT_FALSE(failures[1]);
      EXPECT_TRUE(holds_history(path, cells, 2));
      return false;
    }
    for (const Failure& failure : failures) {
      EXPECT_TRUE(is_error(failure, ErrorCode::storage, {path.string()}));
    }
    EXPECT_TRUE(same(Netcdf(path).numbers("T", {0, 0}, {1, cells}), all_values(cells)));
    return true;
  }

  std::optional<Server> server_;
};
FOR_FORMATS(Sweep, both_libraries);

TEST_P(Sweep, AFailingReadEndsInARightFileOrAnError) {
  sweep("fail-read");
}

TEST_P(Sweep, SoDoesAFailingOpenUnderOmpio) {
  sweep("fail-open", {"OMPI_MCA_io=ompio"});
}

}  // namespace
}  // namespace millrace::test
