// Files that another program rewrites in place while they are open for reading.
#include <barrier>
#include <fstream>

#include "tests/integration/harness/judge.hpp"

namespace millrace::test::outside {
namespace {

constexpr std::int64_t cells = 5000;

class OutsideChanges : public ByFormat {
 protected:
  // A longer comment moves the values.
  void make(const Path& target, const std::string& name, std::size_t comment_length) const {
    const Netcdf file(target, options.format);
    int dimension = 0;
    int id = 0;
    nc(nc_def_dim(file.id(), "cell", cells, &dimension));
    nc(nc_def_var(file.id(), name.c_str(), NC_DOUBLE, 1, &dimension, &id));
    nc(nc_put_att_text(file.id(), NC_GLOBAL, "comment", comment_length,
                       std::string(comment_length, 'x').c_str()));
    nc(nc_enddef(file.id()));
    nc(nc_put_var_double(file.id(), id, all_values(cells).data()));
  }

  // Reads T, has the file overwritten as `cp` does, and reads T again.
  std::vector<Failure> overwrite_between(const OpenOptions& open, const std::string& new_name,
                                         bool gets) const {
    make(path, "T", 1);
    make(scratch / "other.nc", new_name, 9001);
    std::barrier copying(
        2, [&]() noexcept { std::ofstream(path) << std::ifstream(scratch / "other.nc").rdbuf(); });
    return attempt(shared_server(2), {.ranks = 2}, [&](Connection& io) {
      const Indices indices = block(cells, io);
      const Decomposition map = io.decomposition({cells}, indices);
      File file = io.open(path, open);
      const auto check = [&] {
        Numbers values(indices.size());
        if (gets) {
          file.variable("T").get(values, {.start = {indices.front()}, .count = {std::ssize(indices)}});
        } else {
          file.variable("T").read(map, values);
        }
        EXPECT_TRUE(same(values, values_at(indices)));
      };
      check();
      copying.arrive_and_wait();
      check();
    });
  }
};
FOR_FORMATS(OutsideChanges, both_libraries);

TEST_P(OutsideChanges, ValuesThatHaveMovedAreFound) {
  for (const bool read_ahead : {false, true}) {
    for (const bool gets : {false, true}) {
      for (const Failure& failure : overwrite_between({.read_ahead = read_ahead}, "T", gets)) {
        EXPECT_FALSE(failure) << failure.value().what();
      }
    }
  }
}

TEST_P(OutsideChanges, OtherDefinitionsAreRefused) {
  for (const bool read_ahead : {false, true}) {
    for (const bool gets : {false, true}) {
      EXPECT_TRUE(all_fail(overwrite_between({.read_ahead = read_ahead}, "S", gets), ErrorCode::bad_file,
                           {"out.nc", "were changed"}));
    }
  }
}

}  // namespace
}  // namespace millrace::test::outside
