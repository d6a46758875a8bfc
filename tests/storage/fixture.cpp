#include "tests/storage/fixture.hpp"
#include "server/storage/backend/mpi_io.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iostream>
#include <numeric>
#include <sstream>

#include "proto/base/errors.hpp"
#include "proto/base/spelling.hpp"

namespace millrace::test {
namespace {

std::string for_shell(const std::string& word) {
  std::string text = "'";
  for (const char letter : word) {
    text += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  }
  return text + "' ";
}

std::string output_of(const std::string& line) {
  FILE* pipe = ::popen((line + "2>&1").c_str(), "r");  // NOLINT(cert-env33-c)
  std::string output;
  std::string block(65536, '\0');
  while (const std::size_t got = std::fread(block.data(), 1, block.size(), pipe)) {
    output.append(block, 0, got);
  }
  if (::pclose(pipe) != 0) {
    proto::fail(ErrorCode::bad_file, line, "failed: ", output);
  }
  return output;
}

std::string_view bytes_of(const Values& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(std::int32_t)};
}

Values values_of(const std::string& bytes) {
  Values values(bytes.size() / sizeof(std::int32_t));
  std::copy(bytes.begin(), bytes.end(), reinterpret_cast<char*>(values.data()));
  return values;
}

std::vector<server::ValueRun> my_share(const CrashSafeFile& file, const server::Target& target,
                                       Values& values) {
  const server::Layout layout = file.layout(target.variable);
  const std::uint64_t record = target.record.value_or(0);
  const std::uint64_t start = layout.origin + record * layout.record_stride;
  const auto cut = [&](std::uint32_t rank) -> std::uint64_t {
    if (layout.only_writer) {
      return rank > *layout.only_writer ? values.size() : 0;
    }
    const std::uint64_t even = start + values.size() * rank / group().size() * 4;
    const std::uint64_t allowed = std::max(start, even - even % layout.period % layout.unit);
    return rank == group().size() ? values.size() : (allowed - start) / 4;
  };
  const std::uint64_t first = cut(group().rank());
  const std::uint64_t count = cut(group().rank() + 1) - first;
  if (count == 0) {
    return {};
  }
  return {{.variable = target.variable,
           .record = record,
           .first = first,
           .count = count,
           .data = reinterpret_cast<std::byte*>(&values[first])}};
}

}  // namespace

const server::AggregatorGroup& group() {
  static const server::AggregatorGroup world(MPI_COMM_WORLD);
  return world;
}

bool is_first() {
  return group().rank() == 0;
}

void on_first(const std::function<void()>& work) {
  group().together([] {});
  group().together([&] {
    if (is_first()) {
      work();
    }
  });
}

std::string run(const std::vector<std::string>& command) {
  std::string line;
  for (const std::string& word : command) {
    line += for_shell(word);
  }
  std::string output;
  on_first([&] { output = output_of(line); });
  group().broadcast(output);
  return output;
}

Values dumped(const std::filesystem::path& path, const std::string& variable) {
  const std::string text = run({"ncdump", "-v", variable, path});
  const std::string declared = variable + ":_FillValue = ";
  const std::size_t attribute = text.find("\t" + declared);
  const int blank =
      attribute == std::string::npos ? fill : std::stoi(text.substr(attribute + 1 + declared.size(), 16));
  const std::size_t equals = text.find('=', text.find("\ndata:"));
  if (equals == std::string::npos) {
    return {};
  }
  std::string list = text.substr(equals + 1, text.find(';', equals) - equals - 1);
  std::ranges::replace(list, ',', ' ');
  std::istringstream words(list);
  Values values;
  for (std::string word; words >> word;) {
    values.push_back(word == "_" ? blank : std::stoi(word));
  }
  return values;
}

std::string contents_of(const std::filesystem::path& path) {
  std::string bytes;
  on_first([&] { bytes = (std::ostringstream() << std::ifstream(path).rdbuf()).str(); });
  group().broadcast(bytes);
  return bytes;
}

void save(const std::filesystem::path& path, const std::string& bytes) {
  on_first([&] { std::ofstream(path) << bytes; });
}

Values counting(std::int32_t first, std::size_t count) {
  Values values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

Values joined(const std::vector<Values>& parts) {
  Values values;
  for (const Values& part : parts) {
    values.insert(values.end(), part.begin(), part.end());
  }
  return values;
}

DimensionId add_dimension(CrashSafeFile& file, const std::string& name, std::uint64_t length) {
  file.define(proto::Dimension{.name = name, .length = length, .unlimited = length == 0});
  return *file.schema().find_dimension(name);
}

VariableId add_variable(CrashSafeFile& file, const std::string& name, std::vector<DimensionId> dimensions,
                        Type type) {
  file.define(proto::Variable{.name = name, .type = type, .dimensions = std::move(dimensions)});
  return *file.schema().find_variable(name);
}

void set_text(CrashSafeFile& file, proto::Owner owner, const std::string& name, const std::string& text) {
  file.define(
      proto::SetAttribute{.owner = owner, .attribute = {.name = name, .type = Type::text, .bytes = text}});
}

void set_fill(CrashSafeFile& file, VariableId variable, std::int32_t value) {
  file.define(proto::SetAttribute{
      .owner = variable,
      .attribute = {.name = "_FillValue", .type = Type::int32, .bytes = std::string(bytes_of({value}))}});
}

VariableId add_series(CrashSafeFile& file, std::uint64_t length) {
  return add_variable(file, "v", {add_dimension(file, "time", 0), add_dimension(file, "x", length)});
}

server::Target write_unfinished(CrashSafeFile& file, VariableId variable, std::optional<std::uint64_t> record,
                                Values values) {
  server::Target target{
      .variable = variable, .record = record, .shape = file.schema().record_shape(variable)};
  file.prepare_write({&target, 1});
  file.write({&variable, 1}, my_share(file, target, values));
  return target;
}

void write(CrashSafeFile& file, VariableId variable, std::optional<std::uint64_t> record, Values values) {
  file.complete(write_unfinished(file, variable, record, std::move(values)));
}

Values read(CrashSafeFile& file, VariableId variable, std::optional<std::uint64_t> record) {
  const server::Target target{
      .variable = variable, .record = record, .shape = file.schema().record_shape(variable)};
  file.prepare_read(target);
  Values values(proto::element_count(target.shape));
  const auto mine = my_share(file, target, values);
  file.read({&variable, 1}, mine);
  MPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_INT32_T, MPI_BOR,
                group().comm());
  return values;
}

void put_bytes(CrashSafeFile& file, VariableId variable, const proto::Slab& slab, std::string_view bytes) {
  file.put_slabs(variable, {.bounds = slab, .parts = {{.slab = slab, .values = is_first() ? bytes : ""}}});
}

void put(CrashSafeFile& file, VariableId variable, const proto::Slab& slab, const Values& values) {
  put_bytes(file, variable, slab, bytes_of(values));
}

Values get(CrashSafeFile& file, VariableId variable, const proto::Slab& slab) {
  const std::vector<std::string> parts =
      file.get_slabs(variable, {.bounds = slab, .parts = {{.slab = slab}}});
  std::string bytes = parts.empty() ? "" : parts.front();
  group().broadcast(bytes);
  return values_of(bytes);
}

testing::AssertionResult fails(const std::function<void()>& work, ErrorCode code,
                               const std::vector<std::string>& words) {
  std::optional<Error> error;
  try {
    work();
  } catch (const Error& thrown) {
    error = thrown;
  }
  const std::string message = error ? error->what() : "no error";
  std::string first = message;
  group().broadcast(first);
  const auto is_said = [&](const std::string& word) { return message.find(word) != std::string::npos; };
  if (error && error->code() == code && message == first && std::ranges::all_of(words, is_said)) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "code " << (error ? static_cast<int>(error->code()) : 0) << ": "
                                     << message << "; rank 0 got: " << first;
}

StorageTest::StorageTest() {
  const char* distributed = std::getenv("MILLRACE_TEST_DIRECTORY");
  std::string name = (distributed != nullptr ? distributed : std::filesystem::temp_directory_path()) /
                     "millrace-storage-XXXXXX";
  on_first([&] { name = std::filesystem::canonical(::mkdtemp(name.data())); });
  group().broadcast(name);
  directory = name;
  path = directory / "out.nc";
  draft = directory / "out.nc.partial";
  restart({.stripe_size = 64});  // so that small arrays are cut between aggregators too
}

StorageTest::~StorageTest() {
  cannot_shut_down = cannot_shut_down || storage->cannot_shut_down();
  on_first([&] { std::filesystem::remove_all(directory); });
}

void StorageTest::restart(const server::StorageSettings& settings, std::uint64_t scratch_bytes) {
  storage = std::make_unique<server::Storage>(group(), settings, scratch_bytes);
}

std::unique_ptr<CrashSafeFile> StorageTest::create(const std::filesystem::path& where,
                                                   proto::FileOptions options) {
  options.format = GetParam();
  return storage->create(where, options);
}

std::unique_ptr<CrashSafeFile> StorageTest::open(const std::filesystem::path& where, Mode mode) {
  return storage->open(where, mode, {});
}

void StorageTest::make_series(const std::filesystem::path& where, const Values& record) {
  const auto file = create(where);
  write(*file, add_series(*file, record.size()), 0, record);
  file->close();
}

std::vector<std::string> StorageTest::listing() const {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(directory)) {
    names.push_back(entry.path().filename());
  }
  group().together([] {});  // before rank 0 changes the directory again
  std::ranges::sort(names);
  return names;
}

std::string format_name(const testing::TestParamInfo<Format>& info) {
  return std::string(proto::name_of(info.param));
}

}  // namespace millrace::test

// Every rank runs every test, as the aggregators of one server would.
int main(int argc, char** argv) {
  millrace::server::configure_mpi_io();
  MPI_Init(&argc, &argv);
  GTEST_FLAG_SET(brief, !millrace::test::is_first());
  testing::InitGoogleTest(&argc, argv);
  std::uint64_t failed = RUN_ALL_TESTS() == 0 ? 0 : 1;
  millrace::test::group().maximum({&failed, 1});
  if (millrace::test::is_first()) {
    std::cout << (failed == 0 ? "Every rank passed." : "Some rank failed.") << std::endl;
  }
  millrace::test::group().together([] {});
  if (millrace::test::StorageTest::cannot_shut_down) {
    std::fflush(nullptr);
    std::_Exit(static_cast<int>(failed));  // mpirun calls this a failure, so CTest goes by the line above
  }
  MPI_Finalize();
  return static_cast<int>(failed);
}
