// Distinct types for the ids of jobs, files, decompositions and the parts of a file.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace millrace::proto {

enum class JobId : std::uint64_t {};
enum class ModelId : std::uint64_t {};          // shared by all processes of one launch
enum class FileId : std::uint64_t {};           // the number of the call that created or opened it
enum class DecompositionId : std::uint64_t {};  // the number of the call that registered it
enum class WeightsId : std::uint64_t {};        // the number of the call that loaded them
enum class GroupId : std::uint32_t { root = 0 };
enum class DimensionId : std::uint32_t {};
enum class VariableId : std::uint32_t {};

// One record of one variable. A variable without records has the one record 0.
struct RecordId {
  VariableId variable{};
  std::uint64_t record = 0;

  auto operator<=>(const RecordId&) const = default;
};

template <class Id>
requires std::is_enum_v<Id>
constexpr std::size_t index_of(Id id) {
  return static_cast<std::size_t>(id);
}

}  // namespace millrace::proto
