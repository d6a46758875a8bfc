// What a stream file says. The server reads the file, and sends this to the ranks.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "millrace/types.hpp"
#include "proto/base/errors.hpp"
#include "proto/streams/period.hpp"

namespace millrace::proto {

enum class Operation : std::uint8_t { instant, mean, minimum, maximum, sum, variance };

std::string_view name_of(Operation operation);
Operation parse_operation(std::string_view text);

// One entry of `fields`, with the stream's defaults filled in.
struct StreamVariable {
  std::string name;
  std::string from;    // the model's field
  std::string weight;  // another of them, or empty
  Operation operation = Operation::mean;
  std::optional<Type> type;
  int keep_bits = 0;
  std::uint32_t line = 0;
};

// The indices [begin, end) of one dimension.
struct RegionRange {
  std::string dimension;
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  std::uint32_t line = 0;
};

struct StreamDefinition {
  std::string name;
  std::string file;
  Period every;
  std::optional<Period> split;
  bool anchored_at_start = false;
  bool initial = false;
  std::vector<StreamVariable> variables;
  Format format = Format::netcdf4;
  Compression compression;
  double min_valid = 0;
  std::string regrid;
  double min_area = 0;
  std::vector<RegionRange> region;

  // For messages: the stream file, and the lines of [[stream]] and of three of its keys.
  std::string source;
  std::uint32_t line = 0;
  std::uint32_t file_line = 0;
  std::uint32_t every_line = 0;
  std::uint32_t regrid_line = 0;

  bool once() const { return every.unit == Period::Unit::once; }

  std::string place(std::uint32_t at) const;  // "output.toml, line 7: stream 'monthly'"
  std::string as_user_of_path() const;        // for TakenPaths

  // Runs `work`, and puts the place before any Error that it throws.
  template <class Work>
  decltype(auto) at_line(std::uint32_t at, Work work) const {
    try {
      return work();
    } catch (const Error& error) {
      throw within(place(at), error);
    }
  }
};

// All that the stream stores, as text that does not depend on how the file is laid out or spelt. Checkpoints
// hold this text, so a key that is added later must appear in it only when it is not at its default.
std::string canonical_text(const StreamDefinition& stream);
std::string canonical_text(const Period& period);

}  // namespace millrace::proto
