// A directory, a Storage, a small model of the rearranger, and netCDF-C's tools as the judge.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "server/storage/storage.hpp"

namespace millrace::test {

using proto::DimensionId;
using proto::VariableId;
using server::CrashSafeFile;
using Values = std::vector<std::int32_t>;

constexpr std::int32_t fill = -2147483647;

const server::AggregatorGroup& group();
bool is_first();

// Runs `work` on rank 0, while the others wait.
void on_first(const std::function<void()>& work);

// What a command printed, on every rank. Throws if it fails.
std::string run(const std::vector<std::string>& command);

// A variable as ncdump reads it.
Values dumped(const std::filesystem::path& path, const std::string& variable);
std::string contents_of(const std::filesystem::path& path);
void save(const std::filesystem::path& path, const std::string& bytes);

Values counting(std::int32_t first, std::size_t count);
Values joined(const std::vector<Values>& parts);

// A length of 0 is unlimited.
DimensionId add_dimension(CrashSafeFile& file, const std::string& name, std::uint64_t length);
VariableId add_variable(CrashSafeFile& file, const std::string& name, std::vector<DimensionId> dimensions,
                        Type type = Type::int32);
void set_text(CrashSafeFile& file, proto::Owner owner, const std::string& name, const std::string& text);
void set_fill(CrashSafeFile& file, VariableId variable, std::int32_t value);

// Defines int v(time, x), which is variable 0.
VariableId add_series(CrashSafeFile& file, std::uint64_t length);
constexpr VariableId v{0};

// Each aggregator takes a share of the record, cut where the layout allows. `values` may stop early.
server::Target write_unfinished(CrashSafeFile& file, VariableId variable, std::optional<std::uint64_t> record,
                                Values values);
void write(CrashSafeFile& file, VariableId variable, std::optional<std::uint64_t> record, Values values);
Values read(CrashSafeFile& file, VariableId variable, std::optional<std::uint64_t> record);

// Of bytes as they are.
void put_bytes(CrashSafeFile& file, VariableId variable, const proto::Slab& slab, std::string_view bytes);

void put(CrashSafeFile& file, VariableId variable, const proto::Slab& slab, const Values& values);
Values get(CrashSafeFile& file, VariableId variable, const proto::Slab& slab);

// Whether `work` throws an Error of that code with all those words, and the same one on every rank.
testing::AssertionResult fails(const std::function<void()>& work, ErrorCode code,
                               const std::vector<std::string>& words);

class StorageTest : public testing::TestWithParam<Format> {
 public:
  static inline bool cannot_shut_down = false;  // some test's storage was

  ~StorageTest() override;

 protected:
  StorageTest();

  void restart(const server::StorageSettings& settings, std::uint64_t scratch_bytes = 8U << 20);
  std::unique_ptr<CrashSafeFile> create(const std::filesystem::path& where, proto::FileOptions options = {});
  std::unique_ptr<CrashSafeFile> open(const std::filesystem::path& where, Mode mode);

  // Makes a closed file whose v(time, x) has this one record.
  void make_series(const std::filesystem::path& where, const Values& record);

  std::vector<std::string> listing() const;

  std::filesystem::path directory;
  std::filesystem::path path;
  std::filesystem::path draft;
  std::unique_ptr<server::Storage> storage;
};

std::string format_name(const testing::TestParamInfo<Format>& info);

inline const auto classic_formats = testing::Values(Format::cdf1, Format::cdf2, Format::cdf5);
inline const auto all_formats = testing::Values(Format::cdf1, Format::cdf2, Format::cdf5, Format::netcdf4);
inline const auto both_libraries = testing::Values(Format::cdf5, Format::netcdf4);

}  // namespace millrace::test
