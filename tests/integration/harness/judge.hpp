// What tests judge by: netCDF-C for files, and patterns for messages.
#pragma once

#include <gtest/gtest.h>
#include <netcdf.h>

#include <string>
#include <utility>
#include <vector>

#include "tests/integration/harness/ranks.hpp"

namespace millrace {

void PrintTo(Format format, std::ostream* out);
void PrintTo(Rearranger rearranger, std::ostream* out);
void PrintTo(Transport transport, std::ostream* out);

}  // namespace millrace

namespace millrace::test {

// Throws unless a netCDF-C call succeeded.
void nc(int status);

// A file as netCDF-C sees it. Names may be paths through groups; the variable "" holds the global attributes.
class Netcdf {
 public:
  explicit Netcdf(const Path& path, int mode = NC_NOWRITE);
  Netcdf(const Path& path, Format created_as);
  Netcdf(const Netcdf&) = delete;
  Netcdf& operator=(const Netcdf&) = delete;
  ~Netcdf();

  int id() const { return id_; }
  Format format() const;
  std::size_t length(const std::string& dimension) const;
  std::vector<std::string> variables() const;  // of the root group

  // The ids of a variable's group and of the variable.
  std::pair<int, int> find(const std::string& variable) const;
  Type type(const std::string& variable) const;
  std::vector<std::size_t> shape(const std::string& variable) const;

  Numbers numbers(const std::string& variable) const;
  Numbers numbers(const std::string& variable, const std::vector<std::size_t>& start,
                  const std::vector<std::size_t>& count) const;
  std::string bytes(const std::string& variable) const;
  std::vector<std::string> strings(const std::string& variable) const;

  std::vector<std::string> attribute_names(const std::string& variable) const;
  Value attribute(const std::string& variable, const std::string& name) const;

 private:
  int id_ = -1;
};

// Names the first difference. NaN equals NaN.
testing::AssertionResult same(const Numbers& actual, const Numbers& expected);

// The file is a History with exactly these records.
testing::AssertionResult holds_history(const Path& path, std::int64_t cells, std::int64_t records);

// The message matches every one of the extended regular expressions.
using Patterns = std::vector<std::string>;
testing::AssertionResult says(const std::string& message, const Patterns& patterns);
testing::AssertionResult is_error(const Failure& failure, ErrorCode code, const Patterns& patterns = {});
testing::AssertionResult throws(const std::function<void()>& call, ErrorCode code,
                                const Patterns& patterns = {});

// Every rank has the same error, word for word.
testing::AssertionResult all_fail(const std::vector<Failure>& failures, ErrorCode code,
                                  const Patterns& patterns = {});

// A test with a directory of its own, and a path in it.
class InScratch : public testing::Test {
 protected:
  Scratch scratch;
  Path path = scratch / "out.nc";
  Path partial = scratch / "out.nc.partial";
};

class ByFormat : public InScratch, public testing::WithParamInterface<Format> {
 protected:
  CreateOptions options{.format = GetParam()};
};

class ByRoute : public InScratch, public testing::WithParamInterface<std::tuple<Format, Rearranger>> {
 protected:
  CreateOptions options{.format = std::get<Format>(GetParam())};
  DecompositionOptions route{.rearranger = std::get<Rearranger>(GetParam())};
};

inline const std::vector<Format> every_format{Format::cdf1, Format::cdf2, Format::cdf5, Format::netcdf4};
inline const std::vector<Format> both_libraries{Format::cdf5, Format::netcdf4};
inline const std::vector<Rearranger> both_rearrangers{Rearranger::box, Rearranger::subset};

std::string route_name(const testing::TestParamInfo<std::tuple<Format, Rearranger>>& info);

#define FOR_FORMATS(suite, formats) \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::ValuesIn(formats), testing::PrintToStringParamName())

#define FOR_ROUTES(suite, formats)                                                                \
  INSTANTIATE_TEST_SUITE_P(                                                                       \
      , suite, testing::Combine(testing::ValuesIn(formats), testing::ValuesIn(both_rearrangers)), \
      route_name)

}  // namespace millrace::test
