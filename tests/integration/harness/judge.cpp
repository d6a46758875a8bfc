#include "tests/integration/harness/judge.hpp"

#include <regex.h>

#include <array>
#include <cmath>
#include <numeric>

namespace millrace {

void PrintTo(Format format, std::ostream* out) {
  *out << std::array{"cdf1", "cdf2", "cdf5", "netcdf4"}.at(static_cast<std::size_t>(format));
}

void PrintTo(Rearranger rearranger, std::ostream* out) {
  *out << std::array{"auto", "box", "subset"}.at(static_cast<std::size_t>(rearranger));
}

void PrintTo(Transport transport, std::ostream* out) {
  *out << std::array{"auto", "ipc", "tcp", "shm"}.at(static_cast<std::size_t>(transport));
}

}  // namespace millrace

namespace millrace::test {
namespace {

using testing::AssertionFailure;
using testing::AssertionResult;
using testing::AssertionSuccess;
using Name = std::array<char, NC_MAX_NAME + 1>;

std::size_t product(const std::vector<std::size_t>& lengths) {
  return std::accumulate(lengths.begin(), lengths.end(), std::size_t{1}, std::multiplies());
}

// The group that a path leads to, and the last name on it.
std::pair<int, std::string> descend(int group, std::string path) {
  for (std::size_t slash = 0; (slash = path.find('/')) != std::string::npos; path.erase(0, slash + 1)) {
    nc(nc_inq_grp_ncid(group, path.substr(0, slash).c_str(), &group));
  }
  return {group, path};
}

std::vector<std::string> take_strings(std::vector<char*>& pointers) {
  std::vector<std::string> strings;
  strings.reserve(pointers.size());
  for (const char* pointer : pointers) {
    strings.emplace_back(pointer != nullptr ? pointer : "");
  }
  nc_free_string(pointers.size(), pointers.data());
  return strings;
}

bool matches(const std::string& text, const std::string& pattern) {
  regex_t compiled;
  if (regcomp(&compiled, pattern.c_str(), REG_EXTENDED | REG_NOSUB) != 0) {
    throw std::invalid_argument("a bad pattern: " + pattern);
  }
  const bool found = regexec(&compiled, text.c_str(), 0, nullptr, 0) == 0;
  regfree(&compiled);
  return found;
}

}  // namespace

void nc(int status) {
  if (status != NC_NOERR) {
    throw std::runtime_error(std::string("netCDF-C says: ") + nc_strerror(status));
  }
}

Netcdf::Netcdf(const Path& path, int mode) {
  nc(nc_open(path.c_str(), mode, &id_));
}

Netcdf::Netcdf(const Path& path, Format created_as) {
  constexpr std::array modes{0, NC_64BIT_OFFSET, NC_64BIT_DATA, NC_NETCDF4};
  nc(nc_create(path.c_str(), modes.at(static_cast<std::size_t>(created_as)), &id_));
}

Netcdf::~Netcdf() {
  EXPECT_EQ(nc_close(id_), NC_NOERR);
}

Format Netcdf::format() const {
  int format = 0;
  nc(nc_inq_format(id_, &format));
  switch (format) {
    case NC_FORMAT_CLASSIC:
      return Format::cdf1;
    case NC_FORMAT_64BIT_OFFSET:
      return Format::cdf2;
    case NC_FORMAT_64BIT_DATA:
      return Format::cdf5;
    default:
      return Format::netcdf4;
  }
}

std::size_t Netcdf::length(const std::string& dimension) const {
  const auto [group, name] = descend(id_, dimension);
  int id = 0;
  std::size_t length = 0;
  nc(nc_inq_dimid(group, name.c_str(), &id));
  nc(nc_inq_dimlen(group, id, &length));
  return length;
}

std::vector<std::string> Netcdf::variables() const {
  int count = 0;
  nc(nc_inq_nvars(id_, &count));
  std::vector<std::string> names;
  for (int id = 0; id < count; ++id) {
    Name name{};
    nc(nc_inq_varname(id_, id, name.data()));
    names.emplace_back(name.data());
  }
  return names;
}

std::pair<int, int> Netcdf::find(const std::string& variable) const {
  const auto [group, name] = descend(id_, variable);
  int id = NC_GLOBAL;
  if (!name.empty()) {
    nc(nc_inq_varid(group, name.c_str(), &id));
  }
  return {group, id};
}

Type Netcdf::type(const std::string& variable) const {
  const auto [group, id] = find(variable);
  nc_type type = 0;
  nc(nc_inq_vartype(group, id, &type));
  return static_cast<Type>(type);
}

std::vector<std::size_t> Netcdf::shape(const std::string& variable) const {
  const auto [group, id] = find(variable);
  int rank = 0;
  std::array<int, NC_MAX_VAR_DIMS> dimensions{};
  nc(nc_inq_var(group, id, nullptr, nullptr, &rank, dimensions.data(), nullptr));
  std::vector<std::size_t> lengths(rank);
  for (int d = 0; d < rank; ++d) {
    nc(nc_inq_dimlen(group, dimensions.at(d), &lengths[d]));
  }
  return lengths;
}

Numbers Netcdf::numbers(const std::string& variable) const {
  const auto lengths = shape(variable);
  return numbers(variable, std::vector<std::size_t>(lengths.size()), lengths);
}

Numbers Netcdf::numbers(const std::string& variable, const std::vector<std::size_t>& start,
                        const std::vector<std::size_t>& count) const {
  const auto [group, id] = find(variable);
  Numbers values(product(count));
  if (!values.empty()) {
    nc(nc_get_vara_double(group, id, start.data(), count.data(), values.data()));
  }
  return values;
}

std::string Netcdf::bytes(const std::string& variable) const {
  const auto [group, id] = find(variable);
  std::string values(product(shape(variable)) * size_of(type(variable)), '?');
  nc(nc_get_var(group, id, values.data()));
  return values;
}

std::vector<std::string> Netcdf::strings(const std::string& variable) const {
  const auto [group, id] = find(variable);
  std::vector<char*> pointers(product(shape(variable)));
  nc(nc_get_var_string(group, id, pointers.data()));
  return take_strings(pointers);
}

std::vector<std::string> Netcdf::attribute_names(const std::string& variable) const {
  const auto [group, id] = find(variable);
  int count = 0;
  nc(nc_inq_varnatts(group, id, &count));
  std::vector<std::string> names;
  for (int number = 0; number < count; ++number) {
    Name name{};
    nc(nc_inq_attname(group, id, number, name.data()));
    names.emplace_back(name.data());
  }
  return names;
}

Value Netcdf::attribute(const std::string& variable, const std::string& name) const {
  const auto [group, id] = find(variable);
  nc_type type = 0;
  std::size_t count = 0;
  nc(nc_inq_att(group, id, name.c_str(), &type, &count));
  if (type == NC_STRING) {
    std::vector<char*> pointers(count);
    nc(nc_get_att_string(group, id, name.c_str(), pointers.data()));
    return take_strings(pointers);
  }
  std::vector<std::uint64_t> room(count + 1);
  nc(nc_get_att(group, id, name.c_str(), room.data()));
  return Input(static_cast<Type>(type), room.data(), count);
}

AssertionResult same(const Numbers& actual, const Numbers& expected) {
  if (actual.size() != expected.size()) {
    return AssertionFailure() << actual.size() << " values, not " << expected.size();
  }
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (actual[i] != expected[i] && !(std::isnan(actual[i]) && std::isnan(expected[i]))) {
      return AssertionFailure() << "value " << i << " of " << actual.size() << " is " << actual[i] << ", not "
                                << expected[i];
    }
  }
  return AssertionSuccess();
}

AssertionResult holds_history(const Path& path, std::int64_t cells, std::int64_t records) {
  return same(Netcdf(path).numbers("T"), all_values(cells, records)) << " in " << path;
}

AssertionResult says(const std::string& message, const Patterns& patterns) {
  for (const std::string& pattern : patterns) {
    if (!matches(message, pattern)) {
      return AssertionFailure() << "no /" << pattern << "/ in: " << message;
    }
  }
  return AssertionSuccess();
}

AssertionResult is_error(const Failure& failure, ErrorCode code, const Patterns& patterns) {
  if (!failure) {
    return AssertionFailure() << "there was no error";
  }
  if (failure->code() != code) {
    return AssertionFailure() << "code " << static_cast<int>(failure->code()) << ", not "
                              << static_cast<int>(code) << ": " << failure->what();
  }
  return says(failure->what(), patterns);
}

AssertionResult throws(const std::function<void()>& call, ErrorCode code, const Patterns& patterns) {
  return is_error(failure_of(call), code, patterns);
}

AssertionResult all_fail(const std::vector<Failure>& failures, ErrorCode code, const Patterns& patterns) {
  const auto message = [](const Failure& failure) { return std::string(failure ? failure->what() : ""); };
  for (std::size_t rank = 0; rank < failures.size(); ++rank) {
    if (auto result = is_error(failures[rank], code, patterns); !result) {
      return result << " (on rank " << rank << ")";
    }
    if (message(failures[rank]) != message(failures[0])) {
      return AssertionFailure() << "ranks differ: " << message(failures[0]) << " | "
                                << message(failures[rank]);
    }
  }
  return AssertionSuccess();
}

std::string route_name(const testing::TestParamInfo<std::tuple<Format, Rearranger>>& info) {
  return testing::PrintToString(std::get<Format>(info.param)) + "_" +
         testing::PrintToString(std::get<Rearranger>(info.param));
}

}  // namespace millrace::test
