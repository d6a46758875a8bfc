// Every rank runs every test, as the aggregators of one server would.

#include <gtest/gtest.h>

#include <cstdio>
#include <cstdlib>
#include <iostream>

#include "tests/storage/fixture.hpp"

int main(int argc, char** argv) {
  millrace::server::configure_mpi_io();
  MPI_Init(&argc, &argv);
  GTEST_FLAG_SET(brief, !millrace::test::is_first());
  testing::InitGoogleTest(&argc, argv);
  std::uint64_t failed = RUN_ALL_TESTS() == 0 ? 0 : 1;
  millrace::test::team().maximum({&failed, 1});
  if (millrace::test::is_first()) {
    std::cout << (failed == 0 ? "Every rank passed." : "Some rank failed.") << std::endl;
  }
  millrace::test::team().together([] {});
  if (millrace::test::StorageTest::wedged) {
    std::fflush(nullptr);
    std::_Exit(static_cast<int>(failed));  // mpirun calls this a failure, so CTest goes by the line above
  }
  MPI_Finalize();
  return static_cast<int>(failed);
}
