// millrace run --aggregators 2 -- scalars COUNT
// Prints the seconds in which one rank makes scalars.nc, a classic file of that many scalars.
#include <chrono>
#include <iostream>
#include <millrace/millrace.hpp>
#include <string>
#include <vector>

int main(int count, char** words) try {
  const int scalars = std::stoi(std::vector<std::string>(words, words + count).at(1));
  millrace::Connection io = millrace::connect();
  const auto began = std::chrono::steady_clock::now();
  millrace::File file = io.create("scalars.nc", {.format = millrace::Format::cdf5, .clobber = true});
  for (int number = 0; number < scalars; ++number) {
    file.add_variable<double>("v" + std::to_string(number), {});
  }
  for (millrace::Variable& variable : file.variables()) {
    variable.put_all(1.0);
  }
  file.close();
  std::cout << std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count() << '\n';
  io.finish();
} catch (const std::exception& error) {
  std::cerr << "scalars COUNT: " << error.what() << '\n';
  return 1;
}
