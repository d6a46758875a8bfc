// Classic files that another program changes in place while they are open for reading.
#include <barrier>
#include <fstream>

#include "tests/integration/harness/judge.hpp"

namespace millrace::test::outside {
namespace {

constexpr std::int64_t cells = 5000;

struct Way {
  bool read_ahead = false;
  bool gets = false;
};

class OutsideChanges : public InScratch {
 protected:
  // Each variable has two records.
  static void make(const Path& target, const std::vector<std::string>& names, Format format = Format::cdf5) {
    const Netcdf file(target, format);
    int time = 0;
    int cell = 0;
    nc(nc_def_dim(file.id(), "time", NC_UNLIMITED, &time));
    nc(nc_def_dim(file.id(), "cell", cells, &cell));
    for (const std::string& name : names) {
      nc(nc_def_var(file.id(), name.c_str(), NC_DOUBLE, 2, std::array{time, cell}.data(), nullptr));
    }
    nc(nc_enddef(file.id()));
    for (int id = 0; id < std::ssize(names); ++id) {
      put_record(file, id, 0);
      put_record(file, id, 1);
    }
  }

  static void put_record(const Netcdf& file, int id, std::size_t record) {
    nc(nc_put_vara_double(file.id(), id, std::array<std::size_t, 2>{record, 0}.data(),
                          std::array<std::size_t, 2>{1, cells}.data(), all_values(cells, 1, id).data()));
  }

  // As `cp` does.
  void overwrite(const std::vector<std::string>& names, Format format) const {
    make(scratch / "other.nc", names, format);
    std::ofstream(path) << std::ifstream(scratch / "other.nc").rdbuf();
  }

  // Two ranks read T before and after the change.
  std::vector<Failure> read_around(Way way, const std::function<void()>& change) const {
    make(path, {"T", "S"});
    std::barrier changing(2, [&]() noexcept { change(); });
    return attempt(shared_server(2), {.ranks = 2}, [&](Connection& io) {
      const Indices indices = block(cells, io);
      const Decomposition map = io.decomposition({cells}, indices);
      File file = io.open(path, {.read_ahead = way.read_ahead});
      const auto check = [&] {
        Numbers values(indices.size());
        if (way.gets) {
          file.variable("T").get(values, {.start = {1, indices.front()}, .count = {1, std::ssize(indices)}});
        } else {
          file.variable("T").read(map, values, 1);
        }
        EXPECT_TRUE(same(values, values_at(indices)));
      };
      check();
      changing.arrive_and_wait();
      check();
    });
  }

  const std::vector<Way> ways{{}, {.read_ahead = true}, {.gets = true}};
};

TEST_F(OutsideChanges, ThoseThatMoveNothingDoNoHarm) {
  const auto append_and_rename = [&] {
    const Netcdf file(path, NC_WRITE);
    nc(nc_rename_var(file.id(), 0, "U"));
    put_record(file, 0, 2);
  };
  for (const Way way : ways) {
    for (const Failure& failure : read_around(way, append_and_rename)) {
      EXPECT_FALSE(failure) << failure.value().what();
    }
  }
}

TEST_F(OutsideChanges, ValuesThatHaveMovedAreRefused) {
  const auto grow_header = [&] {
    const Netcdf file(path, NC_WRITE);
    const std::string history(9001, 'x');
    nc(nc_redef(file.id()));
    nc(nc_put_att_text(file.id(), NC_GLOBAL, "history", history.size(), history.c_str()));
    nc(nc_enddef(file.id()));
  };
  const std::vector<std::function<void()>> changes{grow_header,
                                                   [&] {
                                                     overwrite({"S", "T", "R"}, Format::cdf5);
                                                   },
                                                   [&] {
                                                     overwrite({"T", "S"}, Format::netcdf4);
                                                   }};
  for (const Way way : ways) {
    for (const std::function<void()>& change : changes) {
      const std::vector<Failure> failures = read_around(way, change);
      for (const Failure& failure : failures) {
        EXPECT_TRUE(is_error(failure, ErrorCode::bad_file, {"moved or replaced variable 'T' of .*out.nc"}));
      }
    }
  }
}

}  // namespace
}  // namespace millrace::test::outside
